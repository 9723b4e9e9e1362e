//! What a cursor knows of the events behind it, so that one that arrives there later is noticed.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::tables::events::Row;
use crate::time::{Nanos, SECOND};

/// A write is dated before it can be read. This is well over the driver's 30 s for a request, as nodes' clocks differ.
pub(super) const READABLE_WITHIN: Nanos = 120 * SECOND;

/// Every event behind the cursor that was written before `since` has been read. This sums up the others that have.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Recent {
    pub since: Nanos,
    count: u64,
    /// `None`: they were only counted.
    digest: Option<u64>,
}

impl Recent {
    pub fn none_since(since: Nanos) -> Self {
        Self { since, count: 0, digest: Some(0) }
    }

    /// For a cursor from before there was this summary.
    pub fn counted(count: u64) -> Self {
        Self { since: 0, count, digest: None }
    }

    /// In any order.
    pub fn add(&mut self, row: &Row) {
        if row.written >= self.since {
            let event = xxh3_64_with_seed(row.position.id.as_bytes(), row.position.time as u64);
            let write = xxh3_64_with_seed(&row.written.to_le_bytes(), event);
            self.count += 1;
            self.digest = self.digest.map(|digest| digest.wrapping_add(write));
        }
    }

    pub fn accounts_for(&self, found: &Self) -> bool {
        self.count == found.count && (self.digest.is_none() || self.digest == found.digest)
    }
}
