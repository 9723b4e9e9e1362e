//! Where definitions, progress and membership live: leased keys, watches and compare-and-swap.
//!
//! It knows nothing of what the keys mean.

mod embedded;
#[cfg(feature = "etcd")]
mod etcd;
mod limits;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
pub use embedded::Embedded;
#[cfg(feature = "etcd")]
pub use etcd::{Etcd, EtcdSettings};
use futures_util::stream::BoxStream;

/// The most guards, and the most operations, in one [`Transaction`]: etcd's default.
pub const MAX_OPERATIONS: usize = 128;
/// The most bytes of keys and values in one [`Transaction`], with room to spare under etcd's default.
pub const MAX_TRANSACTION_BYTES: usize = 1400 << 10;

/// A consistent map from text keys to bytes. Every call ends within a few seconds, if only in an error.
#[async_trait]
pub trait Store: Send + Sync {
    /// The entry at `key`.
    async fn get(&self, key: &str) -> Result<Option<Entry>>;

    /// Every entry whose key starts with `prefix`, at one revision, in key order.
    async fn list(&self, prefix: &str) -> Result<Vec<Entry>>;

    /// Applies all of `transaction`, durably, and returns its revision; or none of it, if a guard
    /// does not hold. After an error it may or may not have been applied.
    async fn commit(&self, transaction: Transaction) -> Result<Option<Revision>>;

    /// Follows the keys that start with `prefix`. The first update holds every entry there is, and
    /// each later one holds whole transactions. After an error, or the end, watch again.
    async fn watch(&self, prefix: &str) -> Result<BoxStream<'static, Result<Update>>>;

    /// A lease that ends `ttl` after its last renewal, and takes its keys with it.
    async fn grant(&self, ttl: Duration) -> Result<Lease>;

    /// Renews `lease`. `false`: it has ended.
    async fn renew(&self, lease: Lease) -> Result<bool>;

    /// Ends `lease` now, if it has not ended.
    async fn revoke(&self, lease: Lease) -> Result<()>;

    /// Frees the history before `revision`, where the store keeps any.
    async fn compact(&self, revision: Revision) -> Result<()>;
}

/// A count of the store's changes. It starts again when an embedded store is reopened.
pub type Revision = u64;

/// Keys that are put with a lease vanish when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lease(pub i64);

/// A key and its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The whole key.
    pub key: String,
    /// Its value, which an embedded store lends without a copy.
    pub value: Bytes,
    /// When it was last put.
    pub revision: Revision,
    /// The lease that it hangs on.
    pub lease: Option<Lease>,
}

/// Changes to watched keys, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    /// The watcher has now seen every change up to here.
    pub revision: Revision,
    /// What changed.
    pub changes: Vec<Change>,
}

/// A change to one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// It has this value.
    Put(Entry),
    /// It is gone.
    Deleted(String),
}

/// Operations that happen together, and only if every guard holds. No two may touch the same key.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    /// Each key must have been last put at that revision, or be absent for `None`.
    pub guards: Vec<(String, Option<Revision>)>,
    /// What to do.
    pub operations: Vec<Operation>,
}

/// One step of a [`Transaction`].
#[derive(Clone, Debug)]
pub enum Operation {
    /// Sets a key to a value, for as long as the lease lasts if there is one.
    Put(String, Vec<u8>, Option<Lease>),
    /// Removes a key.
    Delete(String),
    /// Removes every key that starts with this.
    DeletePrefix(String),
}

impl Transaction {
    /// Requires that `key` was last put at `revision`, or is absent for `None`.
    pub fn guard(mut self, key: impl Into<String>, revision: Option<Revision>) -> Self {
        self.guards.push((key.into(), revision));
        self
    }

    /// Sets `key`, for as long as `lease` lasts if there is one.
    pub fn put(mut self, key: impl Into<String>, value: impl Into<Vec<u8>>, lease: Option<Lease>) -> Self {
        self.operations.push(Operation::Put(key.into(), value.into(), lease));
        self
    }

    /// Removes `key`.
    pub fn delete(mut self, key: impl Into<String>) -> Self {
        self.operations.push(Operation::Delete(key.into()));
        self
    }

    /// Removes every key that starts with `prefix`.
    pub fn delete_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.operations.push(Operation::DeletePrefix(prefix.into()));
        self
    }
}

/// A store's result.
pub type Result<T> = std::result::Result<T, StoreError>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// It cannot be reached or written just now.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A key was put with a lease that has ended. Nothing was applied.
    #[error("the lease has ended")]
    LeaseEnded,
    /// Trying again cannot help: it is in use, or of a later format, or the credentials are wrong.
    #[error("{0}")]
    Refused(String),
}
