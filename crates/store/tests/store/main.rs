//! The rules of `Store` on every back end, and what each back end must survive.

mod access;
mod contract;
mod embedded;
mod faults;
mod server;
mod settings;
mod upkeep;

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use slicework_store::{Result, Revision, Store, StoreError, Transaction, Update};

type Watch = BoxStream<'static, Result<Update>>;

/// Only ends a test that would hang.
const GIVE_UP: Duration = Duration::from_secs(30);
const LONG_LEASE: Duration = Duration::from_secs(600);

fn change() -> Transaction {
    Transaction::default()
}

async fn commit(store: &dyn Store, transaction: Transaction) -> Revision {
    store.commit(transaction).await.unwrap().expect("its guards hold")
}

async fn put(store: &dyn Store, key: &str, value: &str) -> Revision {
    commit(store, change().put(key, value, None)).await
}

async fn value(store: &dyn Store, key: &str) -> Option<String> {
    store.get(key).await.unwrap().map(|entry| String::from_utf8(entry.value.into()).unwrap())
}

async fn keys(store: &dyn Store, prefix: &str) -> Vec<String> {
    store.list(prefix).await.unwrap().into_iter().map(|entry| entry.key).collect()
}

async fn next(watch: &mut Watch) -> Result<Update> {
    let item = tokio::time::timeout(GIVE_UP, watch.next()).await;
    item.expect("the watch went quiet").expect("the watch ended without an error")
}

/// A watch whose first update has been read.
async fn watch_changes(store: &dyn Store, prefix: &str) -> Watch {
    let mut watch = store.watch(prefix).await.unwrap();
    next(&mut watch).await.unwrap();
    watch
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(GIVE_UP, polling).await.expect("it never happened");
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) -> String {
    match outcome.err() {
        Some(StoreError::Refused(message)) if message.contains(words) => message,
        other => panic!("expected a refusal with {words:?}, got {other:?}"),
    }
}

#[track_caller]
fn assert_unavailable<T>(outcome: Result<T>, words: &str) {
    match outcome.err() {
        Some(StoreError::Unavailable(message)) if message.contains(words) => {}
        other => panic!("expected it to be unavailable with {words:?}, got {other:?}"),
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
