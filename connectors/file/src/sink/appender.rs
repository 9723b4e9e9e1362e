//! The task that decides when a slice's loads are written and synced. It holds a thread only while they are.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slicework_connector::{Error, Result, Threads};
use tokio::sync::mpsc::{self, Sender};

use super::FileSink;
use super::chunk::Chunk;
use super::exchange::{Exchange, Load, Waiter};
use super::segment::Checkpoint;
use super::series::{Appended, Series};
use super::syncer::{self, QUEUED_REQUESTS, Request};

/// How long a chunk may fill before it is written as it is.
const LINGER: Duration = Duration::from_millis(10);
/// While records flow, one fsync covers this much time.
const SYNC_INTERVAL: Duration = Duration::from_millis(70);
/// Chunks are given back when none has filled for this long.
const BULK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Appender {
    /// Away while it is written to.
    series: Option<Series>,
    writing: Threads,
    syncing: Threads,
    chunk_bytes: usize,
    exchange: Arc<Exchange>,
    spare: Option<Chunk>,
    /// Written, but not yet passed to the syncer.
    waiters: Vec<Waiter>,
    last_sync: Option<Instant>,
    last_full: Option<Instant>,
}

impl Appender {
    pub fn new(sink: FileSink, slice: usize, newest_ms: i64, chunk_bytes: usize, exchange: Arc<Exchange>) -> Self {
        Self {
            writing: sink.writing.clone(),
            syncing: sink.syncing.clone(),
            series: Some(Series::new(sink, slice, newest_ms)),
            chunk_bytes,
            exchange,
            spare: None,
            waiters: Vec::new(),
            last_sync: None,
            last_full: None,
        }
    }

    pub fn start(self) {
        let (exchange, run) = (self.exchange.clone(), tokio::spawn(self.run()));
        tokio::spawn(async move {
            let panicked = |_| (Err(Error::transient("the file sink panicked")), Vec::new());
            let (outcome, waiters) = run.await.unwrap_or_else(panicked);
            exchange.end(outcome, waiters);
        });
    }

    /// Returns how it ended, and who has not heard yet.
    async fn run(mut self) -> (Result<()>, Vec<Waiter>) {
        let (syncer, requests) = mpsc::channel(QUEUED_REQUESTS);
        let (synced, appended) =
            tokio::join!(syncer::serve(requests, self.syncing.clone()), self.append_until_closed(syncer));
        let outcome = synced.and(appended);
        let (series, has_failed) = (self.series, outcome.is_err());
        // Before anyone hears of a failure, so that the retry finds the space free.
        self.writing.run(move || series.map(|series| series.close(has_failed))).await;
        (outcome, self.waiters)
    }

    async fn append_until_closed(&mut self, syncer: Sender<Request>) -> Result<()> {
        let mut is_quiet = true;
        while let Some(mut load) = self.take_load(is_quiet).await {
            is_quiet = load.is_empty();
            let mut waiters = mem::take(&mut load.waiters);
            let appended = self.append(load, &syncer).await;
            self.waiters.append(&mut waiters);
            let load = appended?;
            let is_due = self.last_sync.is_none_or(|last| last.elapsed() >= SYNC_INTERVAL);
            if !self.waiters.is_empty() && (is_due || is_quiet || load.is_urgent) {
                let checkpoint = self.series().checkpoint();
                self.sync(checkpoint, &syncer).await?;
            }
            self.recycle(load);
        }
        let checkpoint = self.series().checkpoint();
        self.sync(checkpoint, &syncer).await
    }

    /// Swaps the writer's chunk for the spare one. `None`: the writer has closed.
    async fn take_load(&mut self, is_quiet: bool) -> Option<Load> {
        let patience = match (is_quiet, self.last_full) {
            (false, _) => LINGER,
            (true, Some(_)) => BULK_TIMEOUT,
            (true, None) => self.series().rolls_in(),
        };
        self.exchange.wait(patience, is_quiet).await;
        let file_length = self.series().len();
        let mut state = self.exchange.lock();
        if state.is_closed {
            return None;
        }
        state.is_asleep = false;
        let load = mem::take(&mut state.load);
        state.load.chunk = self.spare.take().map(|mut spare| {
            spare.reset(file_length + load.len() as u64);
            spare
        });
        drop(state);
        if load.is_full {
            self.exchange.taken.notify_one();
        }
        Some(load)
    }

    /// Keeps the chunk for the next swap, on huge pages only while chunks fill up.
    fn recycle(&mut self, load: Load) {
        if load.is_full {
            self.last_full = Some(Instant::now());
        }
        if self.last_full.take_if(|last| last.elapsed() >= BULK_TIMEOUT).is_some() {
            let mut state = self.exchange.lock();
            state.load.chunk.take_if(|chunk| chunk.records().is_empty());
        }
        let is_bulk = self.last_full.is_some();
        self.spare = match load.chunk {
            Some(chunk) if chunk.is_bulk() == is_bulk => Some(chunk),
            _ => Chunk::new(self.chunk_bytes, is_bulk).ok(),
        };
    }

    /// Writes `load`, and returns it empty.
    async fn append(&mut self, mut load: Load, syncer: &Sender<Request>) -> Result<Load> {
        loop {
            let mut series = self.series.take().expect("it came back");
            let appended;
            (appended, self.series, load) =
                self.writing.run(move || (series.append(&mut load), Some(series), load)).await;
            match appended? {
                Appended::All => return Ok(load),
                Appended::Rolled(checkpoint) => self.sync(checkpoint, syncer).await?,
            }
        }
    }

    async fn sync(&mut self, checkpoint: Option<Checkpoint>, syncer: &Sender<Request>) -> Result<()> {
        if checkpoint.is_none() && self.waiters.is_empty() {
            return Ok(());
        }
        self.last_sync = Some(Instant::now());
        let place = syncer.reserve().await.map_err(|_| Error::transient("the file sink stopped syncing"))?;
        place.send((checkpoint, mem::take(&mut self.waiters)));
        Ok(())
    }

    fn series(&mut self) -> &mut Series {
        self.series.as_mut().expect("it came back")
    }
}
