//! The read path.

mod filter;
mod replay;
mod router;
pub(crate) mod rows;
mod verify;

use std::sync::Arc;
use std::time::Duration;

pub use filter::SplitFilter;
use futures_util::TryStreamExt;
pub use replay::{Query, Replay};
use router::Router;
pub use router::{Counts, Routing};
use slicework_connector::Result;
pub use verify::Verdict;

use crate::keyspace::Keyspace;
use crate::tables::{splits, time_slices};
use crate::time::Nanos;
use crate::{Connection, Partition, Position, Stage, TimeSlice};

/// Reads a keyspace that the `timeseries` sink writes. Make one and share it: clones are cheap.
#[derive(Clone)]
pub struct Reader(Arc<Router>);

/// How a [`Reader`] reads.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// What to do with partitions that have been split.
    pub routing: Routing,
    /// A read that takes more bytes than this from one partition has it split. Default: 32 MiB.
    pub split_threshold: u64,
    /// Change nothing in Cassandra: report no wide partition, and withdraw no split.
    pub read_only: bool,
    /// How often to learn of new splits. Default: 10 s.
    pub refresh: Duration,
    /// What each replay may fetch ahead. Default: 32 MiB.
    pub memory_bytes: usize,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            routing: Routing::On,
            split_threshold: 32 << 20,
            read_only: false,
            refresh: Duration::from_secs(10),
            memory_bytes: 32 << 20,
        }
    }
}

impl Reader {
    /// Connects, and learns which partitions are split. It needs a Tokio runtime.
    pub async fn connect(connection: &Connection, options: ReadOptions) -> Result<Self> {
        let interval = options.refresh;
        let router = Arc::new(Router::new(Keyspace::open(connection).await?, options));
        router.refresh().await?;
        // Weak, so that the task ends after the last reader or replay.
        let refreshed = Arc::downgrade(&router);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(interval).await;
                let Some(router) = refreshed.upgrade() else { break };
                if let Err(error) = router.refresh().await {
                    tracing::warn!("cannot list the splits: {error}");
                }
            }
        });
        Ok(Self(router))
    }

    /// A read of `query`, which starts when its first page is asked for.
    pub fn replay(&self, query: Query) -> Replay {
        Replay::new(self.0.clone(), query, None)
    }

    /// A read of the events of `query`, up to and with `last`, that were written at or after `since`.
    pub(crate) fn written_since(&self, query: Query, last: Position, since: Nanos) -> Replay {
        Replay::new(self.0.clone(), query, Some((last, since)))
    }

    /// The time by the clock that dates writes.
    pub(crate) async fn clock(&self) -> Result<Nanos> {
        self.0.keyspace.clock().await
    }

    /// What tells this keyspace from others of its name.
    pub(crate) async fn birth(&self) -> Result<i64> {
        self.0.keyspace.birth().await
    }

    /// Learns of new splits now.
    pub async fn refresh(&self) -> Result<()> {
        self.0.refresh().await
    }

    /// What it has done about splits so far.
    pub fn counts(&self) -> Counts {
        self.0.counts()
    }

    /// Every time slice that there has been, oldest first.
    pub async fn time_slices(&self) -> Result<Vec<TimeSlice>> {
        time_slices::all(&self.0.keyspace).await
    }

    /// Every partition that a read has found wide, split or not.
    pub async fn wide_partitions(&self) -> Result<Vec<Partition>> {
        splits::all(&self.0.keyspace).await?.map_ok(|(partition, _)| partition).try_collect().await
    }

    /// How far the split of a partition has got. `None`: there is none.
    pub async fn stage(&self, partition: &Partition) -> Result<Option<Stage>> {
        Ok(splits::get(&self.0.keyspace, partition).await?.map(|split| split.stage))
    }

    /// Compares a complete split with its original, and withdraws it if they differ. `None`: there is no split.
    pub async fn verify(&self, partition: &Partition) -> Result<Option<Verdict>> {
        verify::verify(&self.0.keyspace, partition, &self.0.options).await
    }
}
