//! Keeps a connection to the feed for as long as the state wants one.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use slicework_connector::{Context, Error, Reader, Result, Slice, Source};
use slicework_executor::{Backoff, catch_panic};
use tokio::time::{Instant, sleep, timeout};

use crate::Feed;
use crate::clock::{MARGIN, now};

/// A connection that lasted this long was sound, and the next is tried at once.
const SOUND_AFTER: Duration = Duration::from_secs(5);
const DRAIN_DEADLINE: Duration = Duration::from_secs(5);

/// What to listen to.
#[derive(Clone)]
pub(crate) struct Tap {
    pub source: Arc<dyn Source>,
    pub slice: Slice,
}

/// Why a connection, or an attempt at one, is over.
pub(crate) enum Ending {
    Closed,
    SpoolFull,
    Completed,
    Faulted(Error),
}

pub(crate) async fn run(feed: &Feed) -> Infallible {
    let mut backoff = Backoff::new();
    loop {
        let tap = feed.until(|state| state.start_listening(now(), feed.memory_bytes())).await;
        let started = Instant::now();
        let ending = catch_panic(converse(feed, tap)).await.and_then(|ended| ended).unwrap_or_else(Ending::Faulted);
        let faulted = matches!(ending, Ending::Faulted(_));
        feed.update(|state| state.stop_listening(ending, now()));
        if !faulted || started.elapsed() > SOUND_AFTER {
            backoff = Backoff::new();
        } else {
            backoff.pause().await;
        }
    }
}

async fn converse(feed: &Feed, mut tap: Arc<Tap>) -> Result<Ending> {
    let mut reader = tokio::select! {
        opened = open(feed, &tap) => opened?,
        () = feed.until(|state| state.role.is_none().then_some(())) => return Ok(Ending::Closed),
    };
    feed.update(|state| state.connected(now()));
    loop {
        let retuned = async {
            let next = feed.until(|state| state.tap.clone().filter(|next| !Arc::ptr_eq(next, &tap))).await;
            let opened = open(feed, &next).await;
            // The old connection is read on, until it must have reached the new one's first record.
            sleep(Duration::from_millis(MARGIN)).await;
            (next, opened)
        };
        let next = tokio::select! {
            biased;
            ending = feed.until(|state| state.should_close(now(), feed.memory_bytes())) => Err(ending),
            next = retuned => Ok(next),
            ending = pump(feed, &mut *reader) => return ending,
        };
        let _ = timeout(DRAIN_DEADLINE, drain(feed, &mut *reader)).await;
        match next {
            Ok((next, opened)) => (tap, reader) = (next, opened?),
            Err(ending) => return Ok(ending),
        }
        feed.update(|state| state.reconnected(now()));
    }
}

async fn open(feed: &Feed, tap: &Tap) -> Result<Box<dyn Reader>> {
    let context = Context {
        slice: 0,
        memory_bytes: feed.allowance.connector_bytes(),
        report: feed.report.clone(),
        preview: false,
    };
    let from = feed.lock().latest.clone();
    tap.source.open(&tap.slice, from, context).await
}

async fn pump(feed: &Feed, reader: &mut dyn Reader) -> Result<Ending> {
    loop {
        feed.until(|state| state.has_room(feed.memory_bytes()).then_some(())).await;
        let Some(batch) = reader.read(feed.allowance.batch_limit()).await? else { return Ok(Ending::Completed) };
        feed.update(|state| state.admit(batch, now()));
        // A source that always has more must not keep the spool from its disk.
        tokio::task::coop::consume_budget().await;
    }
}

async fn drain(feed: &Feed, reader: &mut dyn Reader) {
    while let Ok(Some(batch)) = reader.drain().await {
        feed.update(|state| state.admit(batch, now()));
    }
}
