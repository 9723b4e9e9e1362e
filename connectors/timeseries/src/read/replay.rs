//! One read: some series over a range of time, in order, a page at a time.

use std::collections::{BTreeMap, VecDeque};
use std::future::ready;
use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use slicework_connector::{Limit, Result};

use super::router::Router;
use super::rows::{Damage, Rows, Scan, merge, take_filled};
use crate::tables::events::Row;
use crate::tables::time_slices;
use crate::time::{END_OF_TIME, Nanos, nanos, timestamp};
use crate::{Event, Partition, Position, TimeSlice};

/// How many time buckets are asked for ahead of the one being read. Most are small, and many are empty.
const BUCKETS_AHEAD: usize = 8;

/// What to read.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The series, each with the last event that has been read of it already, if any.
    pub series: BTreeMap<String, Option<Position>>,
    /// The earliest time to read.
    pub from: Option<Timestamp>,
    /// The first time not to read.
    pub to: Option<Timestamp>,
}

/// A read in progress. After an error, or a call that was dropped, the next call carries on after the last page.
pub struct Replay {
    router: Arc<Router>,
    rest: Query,
    /// Leaves out events that are past this position, or were written before this time.
    only: Option<(Position, Nanos)>,
    rows: Option<Rows>,
    /// As they were when `rows` was opened.
    slices: Vec<TimeSlice>,
    expired: Option<Range<Timestamp>>,
}

impl Query {
    /// All of these series.
    pub fn of(series: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { series: series.into_iter().map(|name| (name.into(), None)).collect(), ..Self::default() }
    }

    /// Where a series starts. `None`: with whatever is oldest.
    fn start(&self, read: &Option<Position>) -> Option<Position> {
        self.from.map(|from| Position::just_before(nanos(from))).max(read.clone())
    }

    fn end(&self) -> i64 {
        self.to.map_or(END_OF_TIME, nanos)
    }
}

impl Replay {
    pub(super) fn new(router: Arc<Router>, query: Query, only: Option<(Position, Nanos)>) -> Self {
        Self { router, rest: query, only, rows: None, slices: Vec::new(), expired: None }
    }

    /// The next events, by time, then id, then series. `None`: there are no more.
    pub async fn next_page(&mut self, limit: Limit) -> Result<Option<Vec<Event>>> {
        let event = |row: Row| Event {
            series: row.place.partition.series.clone(),
            position: row.position,
            data: row.data.unwrap_or_default(),
        };
        Ok(self.next_rows(limit).await?.map(|rows| rows.into_iter().map(event).collect()))
    }

    /// Each has its data.
    pub(crate) async fn next_rows(&mut self, limit: Limit) -> Result<Option<Vec<Row>>> {
        loop {
            let mut rows = match self.rows.take() {
                Some(rows) => rows,
                None => self.open().await?,
            };
            let page = match take_filled(&self.router.keyspace, &mut rows, limit, Damage::Mend).await {
                Ok(page) => page,
                Err(error) => {
                    drop(rows);
                    if self.lost_a_slice().await {
                        continue;
                    }
                    return Err(error);
                }
            };
            self.rows = Some(rows);
            for run in page.chunk_by(|one, next| one.place.partition.series == next.place.partition.series) {
                if let Some((last, read)) = run.last().zip(self.rest.series.get_mut(&*run[0].place.partition.series)) {
                    *read = Some(last.position.clone());
                }
            }
            return Ok((!page.is_empty()).then_some(page));
        }
    }

    /// The query for what has not been returned yet. Keep it to carry on later, or elsewhere.
    pub fn rest(&self) -> &Query {
        &self.rest
    }

    /// The times that were asked for, and that retention dropped before they were read.
    pub fn expired(&self) -> Option<Range<Timestamp>> {
        self.expired.clone()
    }

    async fn open(&mut self) -> Result<Rows> {
        self.slices = time_slices::all(&self.router.keyspace).await?;
        self.note_expired();
        let series = self.rest.series.iter().map(|(name, read)| self.series(name.as_str().into(), read));
        let rows = merge(series.collect());
        Ok(match self.only.clone() {
            Some((last, since)) => {
                rows.try_filter(move |row| ready(row.position <= last && row.written >= since)).fuse().boxed()
            }
            None => rows.fuse().boxed(),
        })
    }

    fn series(&self, series: Arc<str>, read: &Option<Position>) -> Rows {
        let (router, after, before) = (self.router.clone(), self.rest.start(read).unwrap_or_default(), self.rest.end());
        let ahead = (BUCKETS_AHEAD / self.rest.series.len()).max(1);
        let memory_bytes = router.options.memory_bytes / self.rest.series.len();
        let (times, kept) =
            (after.time..before, Vec::from_iter(self.slices.iter().copied().filter(|one| !one.dropped)));
        let starts =
            kept.into_iter().flat_map(move |slice| slice.buckets(times.clone()).map(move |start| (slice, start)));
        let mut buckets = starts.map(move |(slice, time_bucket)| {
            // Half for the first pages of the buckets ahead, and half for two pages of the one being read.
            let share = memory_bytes / slice.layout.event_buckets as usize;
            let first_page_bytes = share / 2 / (ahead + 1);
            let scan = Scan { before, first_page_bytes, ..Scan::rest(&router.keyspace, after.clone(), share) };
            let partition =
                |event_bucket| Partition { time_slice: slice.start, series: series.clone(), time_bucket, event_bucket };
            let rows = |event_bucket| router.read(partition(event_bucket), slice.plans_revision, &scan);
            merge((0..slice.layout.event_buckets).map(rows).collect())
        });
        let mut started: VecDeque<_> = buckets.by_ref().take(ahead).collect();
        let in_turn = std::iter::from_fn(move || {
            started.extend(buckets.next());
            started.pop_front()
        });
        stream::iter(in_turn).flatten().boxed()
    }

    fn note_expired(&mut self) {
        let Some(start) = self.rest.series.values().filter_map(|read| self.rest.start(read)).min() else { return };
        for slice in self.slices.iter().filter(|slice| slice.dropped) {
            let (from, to) = (timestamp(slice.start.max(start.time)), timestamp(slice.end.min(self.rest.end())));
            if from < to {
                self.expired = Some(self.expired.as_ref().map_or(from, |known| known.start.min(from))..to);
            }
        }
    }

    /// Whether retention has dropped a table since the read was opened.
    async fn lost_a_slice(&mut self) -> bool {
        let dropped = |slices: &[TimeSlice]| slices.iter().filter(|slice| slice.dropped).count();
        time_slices::all(&self.router.keyspace).await.is_ok_and(|now| dropped(&now) > dropped(&self.slices))
    }
}
