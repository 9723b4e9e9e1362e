use std::sync::{Mutex, MutexGuard, PoisonError};

use slicework_connector::Progress;

/// An ingest's progress on this host. Slices add to it, and the host saves it when it can, so a slow
/// store never blocks reading.
#[derive(Default)]
pub struct Ledger(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    all: Progress,
    unsaved: Progress,
}

impl Ledger {
    /// Adds progress that the store already has.
    pub fn load(&self, stored: Progress) {
        self.lock().all.merge(stored);
    }

    /// All that is known.
    pub fn progress(&self) -> Progress {
        self.lock().all.clone()
    }

    /// How many units are known.
    pub fn units(&self) -> usize {
        self.lock().all.len()
    }

    /// Hands over what has changed since the last call.
    pub fn take_unsaved(&self) -> Progress {
        std::mem::take(&mut self.lock().unsaved)
    }

    /// Whether nothing has changed since [`take_unsaved`](Self::take_unsaved).
    pub fn is_saved(&self) -> bool {
        self.lock().unsaved.is_empty()
    }

    /// Adds progress that is to be saved.
    pub fn record(&self, progress: Progress) {
        let mut pages = self.lock();
        for (unit, mark) in progress.changes() {
            match mark {
                Some(mark) => pages.all.advance(unit, mark.clone()),
                None => pages.all.remove(unit),
            }
        }
        pages.unsaved.merge(progress);
    }

    fn lock(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
