//! The store of a single host: a map in memory, whose unleased keys are written through to disk.

mod disk;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use disk::Disk;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, poll_fn};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::{Change, Entry, Lease, Operation, Result, Revision, Store, StoreError, Transaction, Update};

/// A watcher that falls this far behind is ended, and watches again.
const MAX_UNREAD_UPDATES: usize = 1024;

/// A store inside this process.
#[derive(Clone, Default)]
pub struct Embedded(Arc<Inner>);

#[derive(Default)]
struct Inner {
    disk: Option<Disk>,
    /// Held from a change's guards to its end. Readers and renewals need only `state`, so they never
    /// wait for the disk.
    changing: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    revision: Revision,
    entries: BTreeMap<String, Entry>,
    last_lease: i64,
    leases: BTreeMap<Lease, Term>,
    watchers: Vec<(String, mpsc::Sender<Update>)>,
}

struct Term {
    ttl: Duration,
    ends: Instant,
}

impl Embedded {
    /// Opens or creates the store in `data_dir`, which no other process may then use.
    pub fn open(data_dir: &Path) -> Result<Self> {
        let (disk, stored) = Disk::open(data_dir)?;
        let entry = |(key, value): (String, Vec<u8>)| {
            (key.clone(), Entry { key, value: value.into(), revision: 1, lease: None })
        };
        let state = State { revision: 1, entries: stored.into_iter().map(entry).collect(), ..State::default() };
        Ok(Self(Arc::new(Inner { disk: Some(disk), changing: Mutex::default(), state: Mutex::new(state) })))
    }

    /// A store that keeps nothing on disk.
    pub fn in_memory() -> Self {
        Self::default()
    }

    /// Runs to its end even if the caller stops waiting, so memory and disk always agree.
    async fn change<T: Send + 'static>(&self, change: impl FnOnce(&Inner) -> Result<T> + Send + 'static) -> Result<T> {
        let inner = self.0.clone();
        let alone = move || {
            let _changing = lock(&inner.changing);
            change(&inner)
        };
        if self.0.disk.is_none() {
            return alone();
        }
        tokio::task::spawn_blocking(alone).await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

#[async_trait]
impl Store for Embedded {
    async fn get(&self, key: &str) -> Result<Option<Entry>> {
        Ok(lock(&self.0.state).entries.get(key).cloned())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        Ok(lock(&self.0.state).starting_with(prefix).cloned().collect())
    }

    async fn commit(&self, transaction: Transaction) -> Result<Option<Revision>> {
        transaction.check()?;
        self.change(|inner| {
            let Some(changes) = lock(&inner.state).changes_of(transaction)? else {
                return Ok(None);
            };
            let reaches_disk = lock(&inner.state).reaches_disk(&changes);
            if let Some(disk) = inner.disk.as_ref().filter(|_| reaches_disk) {
                disk.write(&changes)?;
            }
            Ok(Some(lock(&inner.state).apply(changes)))
        })
        .await
    }

    async fn watch(&self, prefix: &str) -> Result<BoxStream<'static, Result<Update>>> {
        let (sender, mut receiver) = mpsc::channel(MAX_UNREAD_UPDATES);
        let mut state = lock(&self.0.state);
        let changes = state.starting_with(prefix).cloned().map(Change::Put).collect();
        sender.try_send(Update { revision: state.revision, changes }).expect("a new channel has room");
        state.watchers.push((prefix.to_owned(), sender));
        Ok(poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed())
    }

    async fn grant(&self, ttl: Duration) -> Result<Lease> {
        let mut state = lock(&self.0.state);
        state.last_lease += 1;
        let lease = Lease(state.last_lease);
        state.leases.insert(lease, Term { ttl, ends: Instant::now() + ttl });
        let store = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            loop {
                let ends = lock(&store.upgrade()?.state).leases.get(&lease)?.ends;
                if ends <= Instant::now() {
                    return Self(store.upgrade()?).revoke(lease).await.ok();
                }
                sleep_until(ends).await;
            }
        });
        Ok(lease)
    }

    async fn renew(&self, lease: Lease) -> Result<bool> {
        let mut state = lock(&self.0.state);
        let now = Instant::now();
        // One that has run out may already be on its way to being revoked.
        let running = state.leases.get_mut(&lease).filter(|term| term.ends > now);
        Ok(running.map(|term| term.ends = now + term.ttl).is_some())
    }

    async fn revoke(&self, lease: Lease) -> Result<()> {
        self.change(move |inner| {
            let mut state = lock(&inner.state);
            state.leases.remove(&lease);
            let leased = state.entries.values().filter(|entry| entry.lease == Some(lease));
            let changes = leased.map(|entry| Change::Deleted(entry.key.clone())).collect();
            state.apply(changes);
            Ok(())
        })
        .await
    }

    async fn compact(&self, _revision: Revision) -> Result<()> {
        Ok(())
    }
}

impl State {
    fn starting_with(&self, prefix: &str) -> impl Iterator<Item = &Entry> {
        self.entries
            .range(prefix.to_owned()..)
            .map(|(_, entry)| entry)
            .take_while(move |entry| entry.key.starts_with(prefix))
    }

    fn changes_of(&self, transaction: Transaction) -> Result<Option<Vec<Change>>> {
        let revision_of = |key| self.entries.get(key).map(|entry: &Entry| entry.revision);
        if transaction.guards.iter().any(|(key, revision)| revision_of(key) != *revision) {
            return Ok(None);
        }
        let mut changes = Vec::new();
        for operation in transaction.operations {
            match operation {
                Operation::Put(_, _, Some(lease)) if !self.leases.contains_key(&lease) => {
                    return Err(StoreError::LeaseEnded);
                }
                Operation::Put(key, value, lease) => {
                    changes.push(Change::Put(Entry { key, value: value.into(), revision: self.revision + 1, lease }));
                }
                Operation::Delete(key) => {
                    changes.extend(self.entries.contains_key(&key).then_some(Change::Deleted(key)))
                }
                Operation::DeletePrefix(prefix) => {
                    changes.extend(self.starting_with(&prefix).map(|entry| Change::Deleted(entry.key.clone())));
                }
            }
        }
        Ok(Some(changes))
    }

    /// Whether any of the keys is unleased, before or after.
    fn reaches_disk(&self, changes: &[Change]) -> bool {
        changes.iter().any(|change| match change {
            Change::Put(Entry { lease: None, .. }) => true,
            Change::Put(Entry { key, .. }) | Change::Deleted(key) => {
                self.entries.get(key).is_some_and(|before| before.lease.is_none())
            }
        })
    }

    fn apply(&mut self, changes: Vec<Change>) -> Revision {
        self.revision += Revision::from(!changes.is_empty());
        let revision = self.revision;
        self.watchers.retain(|(prefix, watcher)| {
            let watched = |change: &&Change| {
                let (Change::Put(Entry { key, .. }) | Change::Deleted(key)) = change;
                key.starts_with(prefix)
            };
            let changes: Vec<_> = changes.iter().filter(watched).cloned().collect();
            if changes.is_empty() {
                !watcher.is_closed()
            } else {
                watcher.try_send(Update { revision, changes }).is_ok()
            }
        });
        for change in changes {
            match change {
                Change::Put(entry) => self.entries.insert(entry.key.clone(), entry),
                Change::Deleted(key) => self.entries.remove(&key),
            };
        }
        revision
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
