//! Waits for fsync, so that writing does not.

use slicework_connector::{Result, Threads};
use tokio::sync::mpsc::Receiver;

use super::exchange::Waiter;
use super::segment::Checkpoint;

/// Writing does wait once this many requests do, which bounds the files that are open.
pub const QUEUED_REQUESTS: usize = 16;

/// The waiters are settled once the checkpoint and every earlier one are durable.
pub type Request = (Option<Checkpoint>, Vec<Waiter>);

/// Stops at the first failure: the kernel drops the pages, so a later success would prove nothing.
pub async fn serve(mut requests: Receiver<Request>, threads: Threads) -> Result<()> {
    let mut queued = Vec::new();
    while requests.recv_many(&mut queued, QUEUED_REQUESTS).await > 0 {
        let (mut checkpoints, mut waiters) = (Vec::<Checkpoint>::new(), Vec::new());
        for (checkpoint, more) in queued.drain(..) {
            if let Some(checkpoint) = checkpoint {
                checkpoints.pop_if(|earlier| checkpoint.covers(earlier));
                checkpoints.push(checkpoint);
            }
            waiters.extend(more);
        }
        let outcome = threads.run(|| checkpoints.into_iter().try_for_each(Checkpoint::make_durable)).await;
        waiters.into_iter().for_each(|waiter| waiter.settle(outcome.clone()));
        outcome?;
    }
    Ok(())
}
