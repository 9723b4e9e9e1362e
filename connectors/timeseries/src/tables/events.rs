//! A time slice's events, and the copies of its split partitions, in two tables of the same shape.
//!
//! Cassandra pages by rows, not bytes. So the data of a large event goes in a column that pages leave out, and is
//! fetched once its size is known. That bounds a page, whatever was written.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use scylla::value::MaybeUnset::{Set, Unset};
use slicework_connector::Result;

use crate::keyspace::{Keyspace, REQUESTS_AT_ONCE};
use crate::time::{Nanos, timestamp};
use crate::{Partition, Position};

pub(crate) const COLUMNS: &str = "series text, time_bucket bigint, event_bucket bigint, \
    time bigint, id_length int, id text, size int, data blob, large_data blob, \
    PRIMARY KEY ((series, time_bucket, event_bucket), time, id_length, id)";
const IN_PARTITION: &str = "series = ? AND time_bucket = ? AND event_bucket = ?";

/// The most bytes of id and data that a row of a page has.
pub(crate) const WIDEST_ROW: usize = 4 << 10;
const MUTATION_BYTES: usize = 64 << 10;
const MUTATION_ROWS: usize = 256;

/// A partition, or one of the children that it is split into.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub partition: Partition,
    /// The child's event bucket.
    pub child: Option<i64>,
}

pub(crate) struct Row {
    pub place: Arc<Place>,
    pub position: Position,
    /// Of its id and data.
    pub bytes: usize,
    /// When it was last written, by Cassandra's clock.
    pub written: Nanos,
    /// `None`: it is large, and not fetched yet.
    pub data: Option<Bytes>,
}

/// Events on their way to be written. Of two at one position, the later replaces the earlier.
#[derive(Default)]
pub(crate) struct Writes<'a>(BTreeMap<Place, BTreeMap<Position, Content<'a>>>);

/// An event's data, and when it was first written if this is a copy.
type Content<'a> = (&'a [u8], Option<Nanos>);

pub(crate) fn table(time_slice: Nanos) -> String {
    format!("events_{}", timestamp(time_slice).strftime("%Y%m%d_%H%M%S"))
}

pub(crate) fn children_table(time_slice: Nanos) -> String {
    format!("split_{}", table(time_slice))
}

impl Place {
    pub fn original(partition: Partition) -> Self {
        Self { partition, child: None }
    }

    fn table(&self, keyspace: &Keyspace) -> String {
        let name = if self.child.is_some() { children_table } else { table };
        format!("{keyspace}.{}", name(self.partition.time_slice))
    }

    fn key(&self) -> (&str, Nanos, i64) {
        (&self.partition.series, self.partition.time_bucket, self.child.unwrap_or(self.partition.event_bucket))
    }
}

impl<'a> Writes<'a> {
    pub fn add(&mut self, place: Place, position: Position, data: &'a [u8]) {
        self.0.entry(place).or_default().insert(position, (data, None));
    }

    /// A copy keeps its original's write time, by which a replay knows it.
    pub fn add_copy(&mut self, place: Place, row: &'a Row) {
        let content = (row.data.as_deref().unwrap_or_default(), Some(row.written));
        self.0.entry(place).or_default().insert(row.position.clone(), content);
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.0.keys().map(|place| &place.partition)
    }

    pub async fn send(&self, keyspace: &Keyspace) -> Result<()> {
        let mut mutations = Vec::new();
        for (place, events) in &self.0 {
            let mut events = events.iter().peekable();
            while events.peek().is_some() {
                let (mut rows, mut bytes) = (Vec::new(), 0);
                while let Some((position, content @ (data, _))) =
                    events.next_if(|_| bytes < MUTATION_BYTES && rows.len() < MUTATION_ROWS)
                {
                    bytes += place.partition.series.len() + position.id.len() + data.len();
                    rows.push((position, *content));
                }
                mutations.push((place, rows));
            }
        }
        let sent =
            stream::iter(mutations.into_iter().map(|(place, rows)| insert(keyspace, place, rows).boxed())).boxed();
        sent.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }
}

async fn insert(keyspace: &Keyspace, place: &Place, events: Vec<(&Position, Content<'_>)>) -> Result<()> {
    let insert = format!(
        "INSERT INTO {} (series, time_bucket, event_bucket, time, id_length, id, size, data, large_data) \
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) USING TIMESTAMP ?",
        place.table(keyspace)
    );
    let ((series, time_bucket, event_bucket), mut rows) = (place.key(), Vec::with_capacity(events.len()));
    for (position, (data, written)) in events {
        let (time, id_length, id) = position.columns();
        // A null would leave a tombstone.
        let (small, large) = if id.len() + data.len() <= WIDEST_ROW { (Set(data), Unset) } else { (Unset, Set(data)) };
        let micros = written.map_or(Unset, |written| Set(written / 1000));
        rows.push((series, time_bucket, event_bucket, time, id_length, id, data.len() as i32, small, large, micros));
    }
    keyspace.run_for_each(insert, rows).await
}

/// The first `limit` rows between two bounds, both left out.
pub(crate) async fn page(
    keyspace: &Keyspace,
    place: &Arc<Place>,
    after: &Position,
    before: Nanos,
    limit: usize,
) -> Result<Vec<Row>> {
    type Stored = (Nanos, String, Option<i32>, Option<i64>, Option<Bytes>);
    let query = format!(
        "SELECT time, id, size, WRITETIME(size), data FROM {} \
         WHERE {IN_PARTITION} AND (time, id_length, id) > (?, ?, ?) AND (time) < (?) LIMIT ?",
        place.table(keyspace)
    );
    let ((series, time_bucket, event_bucket), (time, id_length, id)) = (place.key(), after.columns());
    let values = (series, time_bucket, event_bucket, time, id_length, id, before, limit as i32);
    let rows: Vec<Stored> = keyspace.rows(query, values).await?;
    let row = |(time, id, size, written_micros, data): Stored| {
        // An event that was overwritten may have both columns. Its size says which is current.
        let bytes = id.len() + size.unwrap_or(0).max(0) as usize;
        let data = (bytes <= WIDEST_ROW).then(|| data.unwrap_or_default());
        let written = written_micros.unwrap_or(0).saturating_mul(1000);
        Row { place: place.clone(), position: Position { time, id }, bytes, written, data }
    };
    Ok(rows.into_iter().map(row).collect())
}

pub(crate) async fn large_data(keyspace: &Keyspace, place: &Place, position: &Position) -> Result<Option<Bytes>> {
    let table = place.table(keyspace);
    let query =
        format!("SELECT large_data FROM {table} WHERE {IN_PARTITION} AND time = ? AND id_length = ? AND id = ?");
    let ((series, time_bucket, event_bucket), (time, id_length, id)) = (place.key(), position.columns());
    let values = (series, time_bucket, event_bucket, time, id_length, id);
    Ok(keyspace.rows::<(Option<Bytes>,)>(query, values).await?.pop().and_then(|(data,)| data))
}

/// Some of a time slice's partitions. They come in the order of their tokens, which makes a fair sample.
pub(crate) async fn sample(keyspace: &Keyspace, time_slice: Nanos, count: i32) -> Result<Vec<Partition>> {
    let query =
        format!("SELECT DISTINCT series, time_bucket, event_bucket FROM {keyspace}.{} LIMIT ?", table(time_slice));
    let keys: Vec<(Arc<str>, Nanos, i64)> = keyspace.rows(query, (count,)).await?;
    let partition = |(series, time_bucket, event_bucket)| Partition { time_slice, series, time_bucket, event_bucket };
    Ok(keys.into_iter().map(partition).collect())
}

/// The time and the bytes of each event, without its data.
pub(crate) async fn sizes(keyspace: &Keyspace, place: &Place) -> Result<BoxStream<'static, Result<(Nanos, u64)>>> {
    let query = format!("SELECT time, id_length, size FROM {} WHERE {IN_PARTITION}", place.table(keyspace));
    let rows = keyspace.stream::<(Nanos, i32, i32)>(query, place.key()).await?;
    Ok(rows.map_ok(|(time, id_length, size)| (time, (id_length + size) as u64)).boxed())
}
