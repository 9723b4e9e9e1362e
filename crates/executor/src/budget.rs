//! One memory budget for a host, shared equally by its slices, so that a stalled one starves no other.
//!
//! Half of a slice's share is for batches in flight, and a quarter each for its reader's and its
//! writer's own buffers.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use slicework_connector::{Limit, Rejected};
use tokio::sync::Notify;

/// More than this in flight buys no speed, and falls out of the processor's cache.
const MAX_SHARE_BYTES: usize = 96 << 20;
/// The rest is for the process itself, and for what its allocator has freed and not yet given back.
const SHARED_QUARTERS: usize = 3;
const BATCH_BYTES: std::ops::RangeInclusive<usize> = 8 << 10..=1 << 20;
/// Caps a batch of tiny records, whose bookkeeping outweighs their bytes.
const BYTES_PER_RECORD_AT_LEAST: usize = 64;

/// The memory that all slices on a host draw from.
pub struct Budget {
    total_bytes: usize,
    slices: AtomicUsize,
}

/// One slice's share of a [`Budget`], for as long as it is held.
pub struct Allowance {
    budget: Arc<Budget>,
    usage: Arc<Usage>,
}

#[derive(Default)]
struct Usage {
    bytes: AtomicUsize,
    freed: Notify,
}

/// Bytes in use, until dropped.
pub(crate) struct Reservation {
    bytes: usize,
    usage: Arc<Usage>,
}

impl Budget {
    /// A budget of `total_bytes`.
    pub fn new(total_bytes: usize) -> Arc<Self> {
        Arc::new(Self { total_bytes, slices: AtomicUsize::new(0) })
    }

    /// The whole budget.
    pub fn total_bytes(&self) -> usize {
        self.total_bytes
    }

    /// Gives one more slice a share, which shrinks the others'.
    pub fn admit(self: &Arc<Self>) -> Allowance {
        self.slices.fetch_add(1, SeqCst);
        Allowance { budget: self.clone(), usage: Arc::default() }
    }
}

impl Allowance {
    /// All of the share, which changes as slices come and go.
    pub fn share_bytes(&self) -> usize {
        (self.budget.total_bytes / 4 * SHARED_QUARTERS / self.budget.slices.load(SeqCst)).min(MAX_SHARE_BYTES)
    }

    /// What one connector's own buffers may hold.
    pub fn connector_bytes(&self) -> usize {
        self.share_bytes() / 4
    }

    /// How large a batch may be.
    pub fn batch_limit(&self) -> Limit {
        let bytes = (self.share_bytes() / 16).clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end());
        Limit { bytes, records: bytes / BYTES_PER_RECORD_AT_LEAST }
    }

    /// Waits until another batch fits. One always does, so a slice cannot block itself.
    pub(crate) async fn room(&self) {
        while !self.has_room() {
            self.usage.freed.notified().await;
        }
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.usage.bytes.load(SeqCst)
    }

    pub(crate) fn has_room(&self) -> bool {
        self.used_bytes() <= self.room_bytes()
    }

    /// Reading waits while more than this is in use.
    pub(crate) fn room_bytes(&self) -> usize {
        (self.share_bytes() / 2).saturating_sub(self.batch_limit().bytes)
    }

    /// Counts memory that is already in use. Only reading waits for room.
    pub(crate) fn reserve(&self, bytes: usize) -> Reservation {
        self.usage.bytes.fetch_add(bytes, SeqCst);
        Reservation { bytes, usage: self.usage.clone() }
    }

    pub(crate) fn reserve_rejected(&self, rejected: &[Rejected]) -> Option<Arc<Reservation>> {
        const POSITION_BYTES: usize = 1 << 10;
        let size = |Rejected { data, reason, provenance, .. }: &Rejected| {
            let headers = provenance.headers.iter().flat_map(|(name, value)| value.iter().chain([name]));
            POSITION_BYTES + reason.len() + headers.chain(&provenance.key).chain([data]).map(Vec::len).sum::<usize>()
        };
        let bytes = rejected.iter().map(size).sum();
        (bytes > 0).then(|| Arc::new(self.reserve(bytes)))
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.budget.slices.fetch_sub(1, SeqCst);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.usage.bytes.fetch_sub(self.bytes, SeqCst);
        self.usage.freed.notify_one();
    }
}
