//! Saves the progress of every slice on this host, together and beside their work.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slicework_connector::{Gap, Report};
use slicework_executor::{Ledger, Monitor};
use slicework_store::{Operation, Store, StoreError, Transaction};

use crate::Secrets;
use crate::journal::{self, Page, Pen, Tally};

const GAPS_KEPT: usize = 20;

pub(crate) struct Scribe {
    pub store: Arc<dyn Store>,
    secrets: Secrets,
    /// By incarnation. A book stays until no slice holds it and all of it is saved.
    books: Mutex<BTreeMap<String, Arc<Book>>>,
    /// Pages that the store does not have yet, by key. Held while saving, so saves keep their order.
    unsaved: tokio::sync::Mutex<BTreeMap<String, Vec<u8>>>,
    trouble: Report,
}

/// What this host knows of one ingest's progress.
pub(crate) struct Book {
    pub ledger: Arc<Ledger>,
    incarnation: String,
    pen: Mutex<Pen>,
    accounts: Mutex<BTreeMap<usize, Account>>,
    requests: AtomicU64,
    /// How many requests had been made when the last reading of the store began, and its tallies.
    reading: tokio::sync::Mutex<(u64, BTreeMap<usize, Tally>)>,
}

/// One slice's latest run on this host.
struct Account {
    monitor: Arc<Monitor>,
    secrets: Secrets,
    before: Tally,
    written: Tally,
}

impl Scribe {
    pub fn new(store: Arc<dyn Store>, secrets: Secrets) -> Self {
        Self {
            store,
            secrets,
            books: Mutex::default(),
            unsaved: Default::default(),
            trouble: Report::new("saving progress"),
        }
    }

    /// Brings an ingest's ledger up to date with the store, and keeps the tally of a slice from now on.
    pub async fn open(&self, incarnation: &str, index: usize, monitor: &Arc<Monitor>) -> Result<Arc<Book>, StoreError> {
        let book = self.read(incarnation).await?;
        let stored = book.reading.lock().await.1.get(&index).cloned().unwrap_or_default();
        let mut accounts = lock(&book.accounts);
        let here = accounts.get(&index).map(Account::tally).filter(|here| here.is_after(&stored));
        accounts.insert(
            index,
            Account {
                monitor: monitor.clone(),
                secrets: self.secrets.clone(),
                before: here.unwrap_or(stored.clone()),
                written: stored,
            },
        );
        drop(accounts);
        Ok(book)
    }

    /// An ingest's book, with its ledger up to date.
    pub async fn read(&self, incarnation: &str) -> Result<Arc<Book>, StoreError> {
        let book = lock(&self.books).entry(incarnation.to_owned()).or_insert_with(|| Book::new(incarnation)).clone();
        let request = book.requests.fetch_add(1, SeqCst) + 1;
        let mut reading = book.reading.lock().await;
        // Slices that start together share one reading.
        if reading.0 < request {
            let requests = book.requests.load(SeqCst);
            let (progress, tallies) = book.read_and_fold(&*self.store).await?.into_parts();
            book.ledger.load(progress);
            *reading = (requests, tallies);
        }
        drop(reading);
        Ok(book)
    }

    /// The tallies of the slices that have run here, which may be ahead of the store's.
    pub fn tallies(&self, incarnation: &str) -> BTreeMap<usize, Tally> {
        let Some(book) = lock(&self.books).get(incarnation).cloned() else { return BTreeMap::new() };
        lock(&book.accounts).iter().map(|(index, account)| (*index, account.tally())).collect()
    }

    /// Saves every `interval`, for ever.
    pub async fn keep_saving(&self, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            // A failure is logged, and what it left unsaved goes with the next save.
            let _ = self.save().await;
        }
    }

    /// Saves all that has been committed so far.
    pub async fn save(&self) -> Result<(), StoreError> {
        let mut unsaved = self.unsaved.lock().await;
        if !unsaved.is_empty() {
            self.send(&mut unsaved).await?;
            // The write that failed may still land, so nothing newer may go under its keys.
            lock(&self.books).values().for_each(|book| lock(&book.pen).turn_page());
        }
        let books: Vec<_> =
            lock(&self.books).values().map(|book| (book.clone(), Arc::strong_count(book) == 2)).collect();
        for (book, _) in &books {
            unsaved.extend(book.changed_pages());
        }
        self.send(&mut unsaved).await?;
        self.trouble.flowing();
        for (book, was_idle) in books {
            if lock(&book.pen).wants_folding(book.ledger.units()) {
                book.read_and_fold(&*self.store).await?;
            }
            let mut books = lock(&self.books);
            if was_idle && Arc::strong_count(&book) == 2 && book.ledger.is_saved() {
                books.remove(&book.incarnation);
            }
        }
        Ok(())
    }

    async fn send(&self, unsaved: &mut BTreeMap<String, Vec<u8>>) -> Result<(), StoreError> {
        while !unsaved.is_empty() {
            let transaction = Transaction::default().fill(
                &mut unsaved.iter().map(|(key, value)| Operation::Put(key.clone(), value.clone(), None)).peekable(),
            );
            let count = transaction.operations.len();
            self.store.commit(transaction).await.inspect_err(|error| self.trouble.waiting(error.to_string()))?;
            (0..count).for_each(|_| drop(unsaved.pop_first()));
        }
        Ok(())
    }
}

impl Book {
    fn new(incarnation: &str) -> Arc<Self> {
        Arc::new(Self {
            ledger: Arc::default(),
            incarnation: incarnation.to_owned(),
            pen: Mutex::new(Pen::new(incarnation)),
            accounts: Mutex::default(),
            requests: AtomicU64::new(0),
            reading: Default::default(),
        })
    }

    async fn read_and_fold(&self, store: &dyn Store) -> Result<Page, StoreError> {
        let stored = journal::read_and_fold(store, &self.incarnation).await?;
        lock(&self.pen).has_read(&stored);
        Ok(stored)
    }

    fn changed_pages(&self) -> Vec<(String, Vec<u8>)> {
        let mut changes = Page::of(&self.ledger.take_unsaved());
        for (index, account) in lock(&self.accounts).iter_mut() {
            let tally = account.tally();
            if tally != account.written {
                account.written = tally.clone();
                changes.tallies.insert(*index, tally);
            }
        }
        if changes == Page::default() { Vec::new() } else { lock(&self.pen).write(changes) }
    }
}

impl Account {
    fn tally(&self) -> Tally {
        let mut tally = self.before.clone();
        tally.counts += self.monitor.counts();
        let scrub = |place| self.secrets.scrub_json(place);
        let scrubbed =
            |gap: Gap| Gap { from: scrub(gap.from), to: scrub(gap.to), cause: self.secrets.scrub(&gap.cause), ..gap };
        // A live feed's report outlives a run.
        let is_new = |gap: &Gap| self.before.gaps.iter().all(|known| known.noticed != gap.noticed);
        tally.gaps.extend(self.monitor.observe().gaps.into_iter().filter(is_new).map(scrubbed));
        tally.gaps.sort_by_key(|gap| gap.noticed);
        tally.gaps.drain(..tally.gaps.len().saturating_sub(GAPS_KEPT));
        tally
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use slicework_connector::{Mark, Progress};
    use slicework_store::Embedded;

    use super::*;

    #[tokio::test]
    async fn a_unit_that_is_forgotten_after_a_fold_leaves_the_store() {
        let store = Arc::new(Embedded::in_memory());
        // Enough runs, each with a page of its own, that some begin with a fold.
        for run in 0..40 {
            let scribe = Scribe::new(store.clone(), Secrets::default());
            let mut progress = Progress::default();
            progress.forget(format!("file {}", run - 1));
            progress.advance(format!("file {run}"), Mark::default());
            scribe.read("x").await.unwrap().ledger.record(progress);
            scribe.save().await.unwrap();
            let stored = journal::read(&*store, "x").await.unwrap();
            assert_eq!(Vec::from_iter(stored.marks.into_keys()), [format!("file {run}")]);
        }
    }
}
