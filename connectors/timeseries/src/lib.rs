//! Time series in Cassandra, in partitions that do not stay wide: the `timeseries` sink and source, and the
//! [`Reader`] behind the source, for applications.
//!
//! ```no_run
//! use slicework_connector::Limit;
//! use slicework_timeseries::{Connection, Query, ReadOptions, Reader};
//!
//! # async fn read() -> slicework_connector::Result<()> {
//! let reader = Reader::connect(&Connection::new(["localhost:9042"], "metrics"), ReadOptions::default()).await?;
//! let mut replay = reader.replay(Query::of(["sensor-7"]));
//! while let Some(events) = replay.next_page(Limit { records: 1000, bytes: 1 << 20 }).await? {
//!     events.iter().for_each(|event| println!("{} {:?}", event.time(), event.data));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Three rules keep it correct, and none rests on a clock:
//!
//! - **A time slice's layout never changes**, so a redelivered event lands on its own row.
//! - **A split moves on only by compare-and-swap**, and its copies are the same whoever makes them. So a worker may
//!   die, or have a rival, at any point.
//! - **A worker seals a partition before it reads it, and a writer looks for a seal after it has written.** So either
//!   the split has the event, or the writer sees the seal, and before it confirms, starts the split over and outdates
//!   the plans that readers have cached.

mod connection;
mod event;
mod keyspace;
mod layout;
mod lone_replica;
mod read;
mod sink;
mod source;
mod tables;
mod time;
mod worker;
mod workload;
mod writer;

pub use connection::Connection;
pub use event::{Event, Partition, Position};
pub use layout::{Layout, PartitionSize};
pub use read::{Counts, Query, ReadOptions, Reader, Replay, Routing, SplitFilter, Verdict};
pub use sink::TimeSeriesSinkConfig;
use slicework_connector::Registry;
pub use source::TimeSeriesSourceConfig;
pub use tables::splits::{Plan, Stage, Tally};
pub use tables::time_slices::TimeSlice;
pub use worker::{Policy, Worker};

/// Adds this crate's connectors.
pub fn register(registry: Registry) -> Registry {
    registry.source::<TimeSeriesSourceConfig>().sink::<TimeSeriesSinkConfig>()
}
