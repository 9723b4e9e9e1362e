//! The first stage: reads as fast as memory and the rate limit allow, and sets each batch shaping.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use slicework_connector::{Batch, Commit, Progress, Reader, Result};
use tokio_util::sync::CancellationToken;

use crate::Job;
use crate::attempt::{Downstream, Halt, Halted};
use crate::budget::Reservation;
use crate::cores::SHAPERS;
use crate::shape::{Input, Part};

/// A batch should take no longer to transform, so that a slice drains promptly and its cost can be followed.
const SHAPING_TIME: Duration = Duration::from_millis(50);

/// A batch on its way to the sink.
pub(crate) struct Shaping {
    pub input: Arc<Input>,
    /// Several batches shape at once. Awaiting them in turn keeps their order.
    pub first_part: BoxFuture<'static, Result<Part>>,
    pub reservation: Arc<Reservation>,
    pub progress: Progress,
    pub commit: Option<Commit>,
}

pub(crate) async fn run(
    job: &Job,
    reader: &mut dyn Reader,
    stop: &CancellationToken,
    next: &Downstream<Shaping>,
) -> Halted {
    while let Some(batch) = stop.run_until_cancelled(read_when_allowed(job, reader)).await {
        next.send(start_shaping(job, batch?.ok_or(Halt::Completed)?)).await?;
    }
    while let Some(batch) = reader.drain().await? {
        next.send(start_shaping(job, batch)).await?;
    }
    Err(Halt::Stopped)
}

async fn read_when_allowed(job: &Job, reader: &mut dyn Reader) -> Result<Option<Batch>> {
    job.allowance.room().await;
    let (mut limit, rate) = (job.allowance.batch_limit(), job.pipeline.rate.as_ref());
    if job.pipeline.shaper.transform.is_some() || !job.pipeline.shaper.expressions.is_empty() {
        limit.records = limit.records.min(job.monitor.batch_records.load(Relaxed));
    }
    if let Some(rate) = rate {
        rate.ready().await;
        limit.records = limit.records.min(rate.batch_records());
    }
    let _reading = job.monitor.reading.start();
    let batch = reader.read(limit).await?;
    rate.inspect(|rate| rate.spend(batch.as_ref().map_or(0, |batch| batch.records.len())));
    Ok(batch)
}

fn start_shaping(job: &Job, batch: Batch) -> Shaping {
    let Batch { records, origin, codec, flaws, progress, commit } = batch;
    let reservation = Arc::new(job.allowance.reserve(records.memory_bytes()));
    job.monitor.take_in(&records, job.allowance.used_bytes());
    let input = Arc::new(Input { records, origin, codec, flaws });
    let first_part = match job.pipeline.shaper.pass_untouched(&input) {
        Some(part) => ready(Ok(part)).boxed(),
        None => shape_from(job, &input, 0),
    };
    Shaping { input, first_part, reservation, progress, commit }
}

/// Starts shaping the records of `input` from `first` on.
pub(crate) fn shape_from(job: &Job, input: &Arc<Input>, first: usize) -> BoxFuture<'static, Result<Part>> {
    let (shaper, input, max_bytes) =
        (job.pipeline.shaper.clone(), input.clone(), 4 * job.allowance.batch_limit().bytes);
    // The output counts as the most that it can be, until the next stage takes it and counts what it is.
    let expected = job.allowance.reserve(max_bytes);
    let (monitor, shaping) = (job.monitor.clone(), job.monitor.shaping.start());
    let shape = move || {
        let (_shaping, started) = (shaping, Instant::now());
        shaper.shape(&input, first, max_bytes).inspect(|part| {
            let in_time = part.inputs.len() as f64 * SHAPING_TIME.div_duration_f64(started.elapsed());
            if !part.inputs.is_empty() {
                monitor.batch_records.store((in_time as usize).max(1), Relaxed);
            }
        })
    };
    SHAPERS.run(shape).inspect(move |_| drop(expected)).boxed()
}
