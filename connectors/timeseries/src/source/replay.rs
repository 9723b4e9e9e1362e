//! A replay as batches, with a mark of progress for each series.
//!
//! A resumed replay first carries on, so that a move or a retry does not wait. Then it looks back for late events.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slicework_connector::format::Codec;
use slicework_connector::{Batch, ColumnBuilder, Error, Limit, Mark, Origin, Progress, Report, Result, async_trait};

use super::recent::{READABLE_WITHIN, Recent};
use crate::tables::events::Row;
use crate::time::timestamp;
use crate::{Counts, Position, Query, Reader, Replay};

const CURSOR_VERSION: u32 = 1;

pub(super) struct ReplayReader {
    reader: Reader,
    /// `None`: it has reached the end.
    onward: Option<Replay>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    keyspace: Arc<str>,
    birth: i64,
    series: BTreeMap<Arc<str>, Standing>,
    looks_back: Vec<LookBack>,
    codec: Option<Arc<dyn Codec>>,
    report: Report,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    version: u32,
    after: Position,
    recent: Option<Recent>,
    /// That of the keyspace that was read.
    birth: Option<i64>,
}

/// How far one series has been read, by earlier owners too.
struct Standing {
    count: u64,
    after: Position,
    recent: Recent,
    /// What this reader has seen. It replaces `recent` once that is the whole series.
    seen: Recent,
}

/// The part of a series that lay behind its cursor when the reader opened.
struct LookBack {
    series: Arc<str>,
    last: Position,
    recent: Recent,
    /// Its recent events, once they are known to include some that were not read.
    again: Option<Replay>,
}

struct Places {
    keyspace: Arc<str>,
    events: Vec<(Arc<str>, Position)>,
}

impl ReplayReader {
    pub async fn open(
        reader: Reader,
        keyspace: Arc<str>,
        mut query: Query,
        progress: &Progress,
        codec: Option<Arc<dyn Codec>>,
        report: Report,
    ) -> Result<Self> {
        // Before any read, so that every read finds all that was written by then.
        let settled = reader.clock().await? - READABLE_WITHIN;
        let birth = reader.birth().await?;
        let (mut series, mut looks_back) = (BTreeMap::new(), Vec::new());
        for (name, start) in &mut query.series {
            let (name, none) = (Arc::<str>::from(name.as_str()), Recent::none_since(settled));
            let unread = |count| Standing { count, after: Position::default(), recent: none, seen: none };
            let Some(mark) = progress.get(&name) else {
                series.insert(name, unread(0));
                continue;
            };
            let Ok(Cursor { version: CURSOR_VERSION, after, recent, birth: theirs }) =
                serde_json::from_str(&mark.cursor)
            else {
                return Err(Error::fatal(format!("the progress of {name:?} is from a later release of slicework")));
            };
            if theirs.is_some_and(|theirs| theirs != birth) {
                report.note(format_args!("{name:?} is read afresh: its progress is of another keyspace of this name"));
                series.insert(name, unread(mark.count));
                continue;
            }
            let recent = recent.unwrap_or(Recent::counted(mark.count));
            let seen = Recent::none_since(settled.max(recent.since));
            *start = Some(after.clone());
            looks_back.push(LookBack { series: name.clone(), last: after.clone(), recent, again: None });
            series.insert(name, Standing { count: mark.count, after, recent, seen });
        }
        let (from, to) = (query.from, query.to);
        let onward = Some(reader.replay(query));
        Ok(Self { onward, reader, from, to, keyspace, birth, series, looks_back, codec, report })
    }

    fn advance(&mut self, rows: Vec<Row>) -> Batch {
        let mut last = BTreeMap::new();
        for row in &rows {
            let series: &str = &row.place.partition.series;
            self.standing(series).recent.add(row);
            last.insert(series, &row.position);
        }
        let mut batch = self.batch(&rows);
        for (series, after) in last {
            self.standing(series).after = after.clone();
            batch.progress.advance(series, self.mark(series));
        }
        batch
    }

    /// A batch of late events, or the one that ends the look back at a series and so may move its cursor.
    async fn look_back(&mut self, limit: Limit) -> Result<Option<Batch>> {
        let Some(mut back) = self.looks_back.pop() else { return Ok(None) };
        let mut again = match back.again.take() {
            Some(again) => again,
            None => {
                let (mut found, mut seen) = (Recent::none_since(back.recent.since), self.standing(&back.series).seen);
                let mut check = self.recent_events(&back, None);
                while let Some(rows) = check.next_rows(limit).await? {
                    for row in &rows {
                        found.add(row);
                        seen.add(row);
                    }
                }
                if back.recent.accounts_for(&found) {
                    self.standing(&back.series).recent = seen;
                    return Ok(Some(self.marking(&back.series)));
                }
                self.recent_events(&back, self.to)
            }
        };
        if let Some(rows) = again.next_rows(limit).await? {
            self.looks_back.push(LookBack { again: Some(again), ..back });
            return Ok(Some(self.batch(&rows)));
        }
        // If `to` has been moved back, late events past it are still owed.
        if self.to.is_none_or(|to| timestamp(back.last.time) < to) {
            let standing = self.standing(&back.series);
            standing.recent = standing.seen;
        }
        Ok(Some(self.marking(&back.series)))
    }

    fn recent_events(&self, back: &LookBack, to: Option<Timestamp>) -> Replay {
        let end = timestamp(back.last.time + 1);
        let query = Query { from: self.from, to: Some(end.min(to.unwrap_or(end))), ..Query::of([&*back.series]) };
        self.reader.written_since(query, back.last.clone(), back.recent.since)
    }

    /// It has no progress.
    fn batch(&mut self, rows: &[Row]) -> Batch {
        let mut records = ColumnBuilder::with_capacity(rows.len(), rows.iter().map(|row| row.bytes).sum());
        for row in rows {
            records.push(row.data.as_deref().unwrap_or_default());
            let standing = self.standing(&row.place.partition.series);
            standing.count += 1;
            standing.seen.add(row);
        }
        let events = rows.iter().map(|row| (row.place.partition.series.clone(), row.position.clone())).collect();
        let places = Arc::new(Places { keyspace: self.keyspace.clone(), events });
        Batch { codec: self.codec.clone(), ..Batch::new(records.finish(), places) }
    }

    fn marking(&mut self, series: &str) -> Batch {
        let mut batch = Batch::empty();
        batch.progress.advance(series, self.mark(series));
        batch
    }

    fn mark(&self, series: &str) -> Mark {
        let Standing { count, after, recent, .. } = &self.series[series];
        let (after, recent, birth) = (after.clone(), Some(*recent), Some(self.birth));
        Mark { count: *count, cursor: json!(Cursor { version: CURSOR_VERSION, after, recent, birth }).to_string() }
    }

    fn standing(&mut self, series: &str) -> &mut Standing {
        self.series.get_mut(series).expect("only the query's series are read")
    }
}

#[async_trait]
impl slicework_connector::Reader for ReplayReader {
    async fn read(&mut self, limit: Limit) -> Result<Option<Batch>> {
        if let Some(onward) = &mut self.onward {
            let rows = onward.next_rows(limit).await?;
            if let Some(times) = onward.expired() {
                let cause = "retention dropped these times, with any events that they had";
                self.report.gap(times.start.to_string(), times.end.to_string(), cause);
            }
            match rows {
                Some(rows) => return Ok(Some(self.advance(rows))),
                None => self.onward = None,
            }
        }
        self.look_back(limit).await
    }
}

/// Here, as a preview or a stop leaves the read unfinished.
impl Drop for ReplayReader {
    fn drop(&mut self) {
        let Counts { shadowed, differences, .. } = self.reader.counts();
        let summary = format!("read {shadowed} split partitions both ways, and {differences} events differed");
        if differences > 0 {
            self.report.warn(format_args!("{summary}; a run with `verify: true` withdraws the splits at fault"));
        } else if shadowed > 0 {
            self.report.note(summary);
        }
    }
}

impl Origin for Places {
    fn position(&self, index: usize) -> Value {
        let (series, Position { time, id }) = &self.events[index];
        json!({"series": series, "time": timestamp(*time), "eventId": id})
    }

    fn id(&self, index: usize) -> Option<String> {
        let (series, Position { time, id }) = &self.events[index];
        // The length says where the series ends, whatever it holds.
        Some(format!("{}:{}:{series}:{time}:{id}", self.keyspace, series.len()))
    }

    fn key(&self, index: usize) -> Option<&[u8]> {
        Some(self.events[index].0.as_bytes())
    }

    fn timestamp_ms(&self, index: usize) -> Option<i64> {
        Some(timestamp(self.events[index].1.time).as_millisecond())
    }
}
