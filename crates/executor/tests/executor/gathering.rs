//! A sink that gathers is flushed before it holds up reading, and no sooner.

use std::sync::Arc;
use std::time::Duration;

use slicework_connector::{Context, Output, Receipt, Result, Resume, Sink, Writer, async_trait};
use slicework_executor::{Outcome, Shaper};
use slicework_transform::Transform;
use tokio::time::{sleep, timeout};

use crate::rig::{FakeSink, Fault, Rig, numbers};

const PATIENCE: Duration = Duration::from_secs(600);

/// Copies each output and drops it, as a sink of objects does.
#[derive(Clone)]
struct Copying(FakeSink);

#[async_trait]
impl Sink for Copying {
    async fn open(&self, _: Context) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Writer for Copying {
    async fn write(&mut self, output: Output) -> Result<Receipt> {
        self.0.fail([Fault::HoldUntilFlush]);
        self.0.write(Output::new(output.records.clone(), false)).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.0.flush().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_is_flushed_before_its_unconfirmed_batches_fill_the_memory() {
    for resume in [Resume::Source, Resume::Runtime, Resume::Nothing] {
        let rig = Rig::new(50_000, resume);
        let run = rig.start_with(Arc::new(Copying(rig.sink.clone())), Shaper::default());
        assert_eq!(timeout(PATIENCE, run).await.unwrap().unwrap(), Outcome::Completed);
        assert!(rig.sink.durable() == numbers(0..50_000));
        assert!((10..200).contains(&rig.sink.flushes()), "{resume:?}: {}", rig.sink.flushes());
    }
}

/// Shaping runs on other threads, which simulated time does not wait for.
#[tokio::test]
async fn filtered_batches_behind_one_gathered_record_do_not_stop_the_reading() {
    let rig = Rig::new(50_000, Resume::Source);
    let shaper =
        Shaper { transform: Some(Transform::compile(r#"select(. == "00000000")"#).unwrap()), ..Shaper::default() };
    let run = rig.start_with(Arc::new(Copying(rig.sink.clone())), shaper);
    assert_eq!(timeout(Duration::from_secs(60), run).await.unwrap().unwrap(), Outcome::Completed);
    assert_eq!((rig.sink.durable().len(), rig.source.commits().last()), (1, Some(&50_000)));
}

#[tokio::test(start_paused = true)]
async fn tiny_batches_gather_by_the_ten_thousand_while_there_is_memory() {
    for resume in [Resume::Source, Resume::Nothing] {
        let mut rig = Rig::new(u64::MAX, resume);
        (rig.memory_bytes, rig.per_second) = (128 << 20, Some(10_000.0));
        let run = rig.start_with(Arc::new(Copying(rig.sink.clone())), Shaper::default());
        sleep(Duration::from_secs(23)).await;
        assert!(rig.sink.held() > 20_000 && rig.sink.flushes() == 0, "{resume:?}: {}", rig.sink.held());
        run.abort();
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_keeps_up_is_flushed_only_at_the_end() {
    let mut rig = Rig::new(5000, Resume::Nothing);
    rig.per_second = Some(100.0);
    assert_eq!(rig.start().await.unwrap(), Outcome::Completed);
    assert_eq!((rig.sink.durable().len(), rig.sink.flushes()), (5000, 1));
}
