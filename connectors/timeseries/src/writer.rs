//! Writes one slice's records as events.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use slicework_connector::config::Size;
use slicework_connector::{Column, Output, Receipt, Result, Writer, async_trait};
use tokio::task::JoinSet;

use crate::keyspace::Keyspace;
use crate::lone_replica::LoneReplica;
use crate::tables::events::{self, Place, Writes};
use crate::tables::{splits, time_slices};
use crate::time::{self, END_OF_TIME, Nanos, timestamp};
use crate::{Layout, Position, TimeSlice};

pub(crate) const LONGEST_SERIES: usize = 1 << 10;
const LONGEST_ID: usize = 2 << 10;
/// Half of the largest mutation that Cassandra takes by default.
const LARGEST_EVENT: Size = Size(8 << 20);

/// What the writers of one sink share.
pub(crate) struct Destination {
    pub keyspace: Arc<Keyspace>,
    pub first_layout: Layout,
    pub accept_limit: Nanos,
    pub future_limit: Nanos,
    /// It ends with the last writer.
    pub _worker: JoinSet<()>,
}

pub(crate) struct EventWriter {
    destination: Arc<Destination>,
    /// By their starts. A write to one that has since been dropped fails, and the next writer looks again.
    slices: HashMap<Nanos, TimeSlice>,
    lone_replica: Option<Arc<LoneReplica>>,
}

#[async_trait]
impl Writer for EventWriter {
    async fn write(&mut self, output: Output) -> Result<Receipt> {
        let (mut writes, mut rejected, now) = (Writes::default(), Vec::new(), time::now());
        for index in 0..output.records.len() {
            match self.destination.admit(&output, index, now) {
                Ok((series, position, data)) => match self.slice_at(position.time).await? {
                    slice if slice.dropped => {
                        let reason = format!("retention has dropped the time slice of {}", timestamp(position.time));
                        rejected.push(output.reject(index, reason));
                    }
                    slice => writes.add(Place::original(slice.partition_of(series.into(), &position)), position, data),
                },
                Err(reason) => rejected.push(output.reject(index, reason)),
            }
        }
        writes.send(&self.destination.keyspace).await?;
        self.make_readable(&writes).await?;
        Ok(match self.lone_replica.clone() {
            Some(replica) => replica.confirm(self.destination.keyspace.clone(), rejected),
            None => Receipt::durable(rejected),
        })
    }
}

impl EventWriter {
    pub async fn open(destination: Arc<Destination>) -> Result<Self> {
        Ok(Self { lone_replica: LoneReplica::of(&destination.keyspace).await?, destination, slices: HashMap::new() })
    }

    async fn slice_at(&mut self, time: Nanos) -> Result<TimeSlice> {
        let Destination { keyspace, first_layout, .. } = &*self.destination;
        let start = time - time % keyspace.slice_length();
        if let Some(slice) = self.slices.get(&start) {
            return Ok(*slice);
        }
        let slice = time_slices::get_or_create(keyspace, start, *first_layout).await?;
        self.slices.insert(start, slice);
        Ok(slice)
    }

    /// Sees to it that reads will find what was written. The slices are read after the write, so that a split that is
    /// sealed later than that finds the events by itself.
    async fn make_readable(&self, writes: &Writes<'_>) -> Result<()> {
        let keyspace = &*self.destination.keyspace;
        let partitions = Vec::from_iter(writes.partitions());
        for of_slice in partitions.chunk_by(|one, next| one.time_slice == next.time_slice).collect::<Vec<_>>() {
            let slice = time_slices::get(keyspace, of_slice[0].time_slice).await?;
            // The layout differs if somebody has dropped the keyspace, and another sink has made it again.
            if slice.dropped || slice.layout != self.slices[&slice.start].layout {
                return Err(keyspace.fault(format_args!("{} has been dropped", events::table(slice.start))));
            }
            // A slow clock, a long delay or a raised `acceptLimit` can put an event in a partition taken for immutable.
            let sealed = of_slice.iter().filter(|partition| partition.time_bucket < slice.sealed_before);
            let restarts = Vec::from_iter(sealed.map(|partition| splits::start_over(keyspace, partition)));
            // Also if it was at its start already, as the writer that put it there may have died before this.
            if try_join_all(restarts).await?.contains(&true) {
                time_slices::outdate_plans(keyspace, slice.start).await?;
            }
        }
        Ok(())
    }
}

impl Destination {
    /// A record's series, position and data, or why it is refused.
    fn admit<'a>(&self, output: &'a Output, index: usize, now: Nanos) -> Result<(&'a str, Position, &'a [u8]), String> {
        let series = text("series", &output.computed[0], index, LONGEST_SERIES)?;
        let given = time::parse(text("time", &output.computed[1], index, 100)?);
        let given = given.map_err(|cause| format!("the sink's `time`: {cause}"))?;
        let ids = output.keys.as_ref().unwrap_or_else(|| &output.computed[2]);
        let id = text("eventId", ids, index, LONGEST_ID)?;
        let (time, data) = (time::nanos(given), output.records.get(index).unwrap_or_default());
        if !(0..END_OF_TIME).contains(&time) {
            return Err(format!("its time, {given}, is not from 1970 to 2199"));
        }
        if now - time > self.accept_limit {
            return Err(format!("its time, {given}, is further back than `acceptLimit`"));
        }
        if time - now > self.future_limit {
            return Err(format!("its time, {given}, is further ahead than `futureLimit`"));
        }
        if data.len() as u64 > LARGEST_EVENT.0 {
            return Err(format!("it has {} bytes, past the limit of {LARGEST_EVENT} for an event", data.len()));
        }
        Ok((series, Position { time, id: id.to_owned() }, data))
    }
}

fn text<'a>(field: &str, column: &'a Column, index: usize, longest: usize) -> Result<&'a str, String> {
    match column.get(index).unwrap_or_default() {
        [] => Err(format!("the sink's `{field}` is null or empty")),
        value if value.len() > longest => {
            Err(format!("the sink's `{field}` has {} bytes, past the limit of {longest}", value.len()))
        }
        value => str::from_utf8(value).map_err(|_| format!("the sink's `{field}` is not UTF-8")),
    }
}
