//! Where a writer leaves records for its appender.

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use slicework_connector::{Confirmation, Error, Rejected};
use tokio::sync::Notify;

use super::chunk::Chunk;

#[derive(Default)]
pub struct Exchange {
    state: Mutex<State>,
    /// Wakes the appender.
    pub work: Notify,
    /// Wakes the writer: the load was taken, or the appender has ended.
    pub taken: Notify,
}

#[derive(Default)]
pub struct State {
    pub load: Load,
    /// The appender will not look again until it is woken. While records flow it looks by itself.
    pub is_asleep: bool,
    /// The writer wants nothing more written.
    pub is_closed: bool,
    /// How the appender ended.
    pub outcome: Option<Result<(), Error>>,
}

/// What the appender takes in one go.
#[derive(Default)]
pub struct Load {
    pub chunk: Option<Chunk>,
    /// A record too large for any chunk. It comes after the chunk's.
    pub oversized: Bytes,
    pub has_raw: bool,
    /// The outputs that end in this load.
    pub waiters: Vec<Waiter>,
    /// The writer waits for room.
    pub is_full: bool,
    /// It is to be made durable at once.
    pub is_urgent: bool,
}

/// An accepted output that is not yet durable.
pub struct Waiter {
    pub confirmation: Confirmation,
    pub rejected: Vec<Rejected>,
    /// Keeps an oversized record, which was not copied, in the memory budget.
    pub _reservation: Option<Box<dyn Any + Send + Sync>>,
}

impl Exchange {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits up to `patience` for a load that cannot wait. If `may_sleep`, any load will do.
    pub async fn wait(&self, patience: Duration, may_sleep: bool) {
        {
            let mut state = self.lock();
            state.is_asleep = may_sleep && state.load.is_empty();
        }
        let can_wait = || {
            let state = self.lock();
            let is_woken = may_sleep && !state.is_asleep;
            !(is_woken || state.is_closed || state.load.is_full || state.load.is_urgent)
        };
        let woken = async {
            while can_wait() {
                self.work.notified().await;
            }
        };
        let _ = tokio::time::timeout(patience, woken).await;
    }

    /// Tells the writer how the appender ended. A failure also reaches `waiters`, and those not yet taken.
    pub fn end(&self, outcome: Result<(), Error>, waiters: Vec<Waiter>) {
        let mut state = self.lock();
        let untaken = std::mem::take(&mut state.load).waiters;
        if outcome.is_err() {
            waiters.into_iter().chain(untaken).for_each(|waiter| waiter.settle(outcome.clone()));
        }
        state.outcome = Some(outcome);
        self.taken.notify_one();
    }
}

impl Load {
    pub fn len(&self) -> usize {
        self.chunk.as_ref().map_or(0, |chunk| chunk.records().len()) + self.oversized.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0 && self.waiters.is_empty()
    }
}

impl Waiter {
    pub fn settle(self, outcome: Result<(), Error>) {
        self.confirmation.settle(outcome.map(|()| self.rejected));
    }
}
