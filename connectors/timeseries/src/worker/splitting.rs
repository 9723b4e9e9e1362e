//! Splits a wide partition, a checkpoint at a time: plan, copy, check.
//!
//! Workers take no lock. Two may do the same step, and write the same rows; one records it, and the other moves on.

use std::future::ready;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use slicework_connector::{Limit, Result};

use super::Worker;
use crate::read::rows::{Damage, Rows, Scan, take_filled};
use crate::tables::events::{self, Row, Writes};
use crate::tables::{splits, time_slices};
use crate::time::{length, now};
use crate::{Partition, Plan, Position, Stage, Tally};

const MEMORY_BYTES: usize = 16 << 20;
const PAGE: Limit = Limit { records: 8192, bytes: 2 << 20 };
/// A step reads this many times the target size of a partition.
const STEP_IN_PARTITIONS: u64 = 4;
/// For writes in flight and slow clocks. One that is later still costs the split a new start, and nothing else.
const LONGEST_GRACE: Duration = Duration::from_secs(600);

/// The rows that one step reads.
struct Step<'a> {
    worker: &'a Worker,
    rows: Rows,
    bytes_left: u64,
    reached_end: bool,
}

impl Worker {
    /// Splits every wide partition that is immutable. One that fails does not hold up the rest.
    pub async fn split_all(&self) -> Result<()> {
        let unfinished = splits::all(&self.keyspace).await?.try_filter_map(|(partition, stage)| {
            ready(Ok((stage != splits::COMPLETE && stage != splits::FAILED).then_some(partition)))
        });
        let mut partitions: Vec<_> = unfinished.try_collect().await?;
        // So that workers seldom meet.
        fastrand::shuffle(&mut partitions);
        let mut outcome = Ok(());
        for partition in partitions {
            let split = self.split(&partition).await;
            outcome = outcome.and(split.map_err(|error| error.at(&partition)));
        }
        outcome
    }

    /// Takes a split to its next checkpoint. `false`: it is over, or not yet due, or another worker got there first.
    pub async fn step(&self, partition: &Partition) -> Result<bool> {
        let keyspace = &*self.keyspace;
        let Some(split) = splits::get(keyspace, partition).await? else { return Ok(false) };
        let slice = time_slices::get(keyspace, partition.time_slice).await?;
        if slice.dropped {
            return splits::forget(keyspace, slice.start).await.map(|()| false);
        }
        let next = match split.stage {
            Stage::Wide => {
                let (end, limit) = (slice.bucket_end(partition.time_bucket), self.policy.accept_limit);
                if now() - end < length(limit.saturating_add(LONGEST_GRACE.min(limit / 4))) {
                    return Ok(false);
                }
                time_slices::seal(keyspace, slice.start, end).await?;
                Stage::Planning(Tally::default())
            }
            Stage::Planning(tally) => self.plan(partition, tally).await?,
            Stage::Copying(plan, after) => self.copy(partition, plan, after).await?,
            Stage::Checking(plan, tally) => self.check(partition, plan, tally).await?,
            Stage::Complete(_) | Stage::Failed(_) => return Ok(false),
        };
        let advanced = splits::advance(keyspace, partition, split.revision, &next).await?;
        match next {
            Stage::Complete(Plan { original, children, .. }) if advanced => {
                tracing::info!("{}: split {partition}, of {} bytes, into {children}", keyspace.label, original.bytes);
            }
            Stage::Failed(how) if advanced => {
                tracing::error!("{}: the split of {partition} failed: {how}", keyspace.label)
            }
            _ => {}
        }
        Ok(advanced)
    }

    async fn split(&self, partition: &Partition) -> Result<()> {
        while self.step(partition).await? {}
        Ok(())
    }

    async fn plan(&self, partition: &Partition, mut tally: Tally) -> Result<Stage> {
        let step = self.step_through(self.scan(&tally.last).original(partition));
        if !step.add_to(&mut tally).await? {
            return Ok(Stage::Planning(tally));
        }
        self.keyspace.create_table(&events::children_table(partition.time_slice), events::COLUMNS).await?;
        let wanted = (tally.bytes as f64 / self.policy.partition_size.middle()).ceil() as i64;
        let children = wanted.min(self.policy.max_children.into()).max(2);
        Ok(Stage::Copying(
            Plan { original: tally, first_child: fastrand::i64(0..1 << 62), children },
            Position::default(),
        ))
    }

    async fn copy(&self, partition: &Partition, plan: Plan, mut after: Position) -> Result<Stage> {
        let mut step = self.step_through(self.scan(&after).original(partition));
        while let Some(page) = step.next_page().await? {
            let mut writes = Writes::default();
            page.iter().for_each(|row| writes.add_copy(plan.child_for(partition, &row.position), row));
            writes.send(&self.keyspace).await?;
            after = page[page.len() - 1].position.clone();
        }
        Ok(if step.reached_end { Stage::Checking(plan, Tally::default()) } else { Stage::Copying(plan, after) })
    }

    /// Reads the children just as a reader will.
    async fn check(&self, partition: &Partition, plan: Plan, mut tally: Tally) -> Result<Stage> {
        let step = self.step_through(self.scan(&tally.last).children(partition, &plan));
        Ok(match step.add_to(&mut tally).await? {
            false => Stage::Checking(plan, tally),
            true if tally == plan.original => Stage::Complete(plan),
            true => Stage::Failed(format!(
                "the copy has {} events with checksum {:x}, and the original {} with {:x}",
                tally.events, tally.checksum, plan.original.events, plan.original.checksum
            )),
        })
    }

    fn scan(&self, after: &Position) -> Scan {
        Scan::rest(&self.keyspace, after.clone(), MEMORY_BYTES)
    }

    fn step_through(&self, rows: Rows) -> Step<'_> {
        let bytes_left = self.policy.partition_size.max.0.saturating_mul(STEP_IN_PARTITIONS).max(1);
        Step { worker: self, rows: rows.fuse().boxed(), bytes_left, reached_end: false }
    }
}

impl Step<'_> {
    /// `None`: the step has read its share, or all that there is.
    async fn next_page(&mut self) -> Result<Option<Vec<Row>>> {
        if self.bytes_left == 0 {
            return Ok(None);
        }
        let limit = Limit { bytes: self.bytes_left.min(PAGE.bytes as u64) as usize, ..PAGE };
        let page = take_filled(&self.worker.keyspace, &mut self.rows, limit, Damage::Show).await?;
        self.bytes_left = self.bytes_left.saturating_sub(page.iter().map(|row| row.bytes as u64).sum());
        self.reached_end = page.is_empty();
        Ok((!self.reached_end).then_some(page))
    }

    /// Says whether that was all.
    async fn add_to(mut self, tally: &mut Tally) -> Result<bool> {
        while let Some(page) = self.next_page().await? {
            page.into_iter().for_each(|row| tally.add(row));
        }
        Ok(self.reached_end)
    }
}
