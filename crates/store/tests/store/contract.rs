//! Every rule in the documentation of `Store`, on every back end.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Instant;

use futures_util::future::join_all;
use slicework_store::{Change, Embedded, Entry, MAX_OPERATIONS, MAX_TRANSACTION_BYTES};

use crate::server::{Release, Server, client_under, start_alone};
use crate::*;

static OLDEST: LazyLock<Server> = LazyLock::new(|| start_alone(Release::Oldest, &[]));
static CURRENT: LazyLock<Server> = LazyLock::new(|| start_alone(Release::Current, &[]));

macro_rules! on_every_store {
    ($($rule:ident,)*) => {$(
        mod $rule {
            use super::*;

            #[tokio::test]
            async fn embedded() {
                let folder = tempfile::tempdir().unwrap();
                $rule(&Embedded::open(folder.path()).unwrap()).await;
            }

            #[tokio::test]
            async fn oldest_etcd() {
                $rule(&client_under(&OLDEST, stringify!($rule))).await;
            }

            #[tokio::test]
            async fn current_etcd() {
                $rule(&client_under(&CURRENT, stringify!($rule))).await;
            }
        }
    )*};
}

on_every_store! {
    an_entry_comes_back_as_it_was_put,
    a_list_holds_its_prefix_in_key_order,
    a_long_list_is_of_one_revision,
    one_failed_guard_stops_the_whole_transaction,
    one_of_many_rivals_wins,
    deleting_removes_only_what_it_names,
    a_transaction_may_reach_the_limits_but_not_pass_them,
    a_key_may_not_be_touched_twice,
    a_watch_gives_what_there_is_and_then_what_changes,
    a_watch_begun_amid_writes_misses_and_splits_no_transaction,
    large_lists_and_unread_watches_arrive_whole,
    a_lease_lasts_while_renewed_and_then_takes_its_keys,
    revoking_ends_a_lease_at_once,
}

async fn an_entry_comes_back_as_it_was_put(store: &dyn Store) {
    let mut last = 0;
    for (key, value) in [("", &b"root"[..]), ("a", b""), ("a", b"\0\xff"), ("é/\0 \n", b"odd")] {
        let revision = commit(store, change().put(key, value, None)).await;
        assert!(revision > std::mem::replace(&mut last, revision));
        let entry = Entry { key: key.into(), value: value.into(), revision, lease: None };
        assert_eq!(store.get(key).await.unwrap(), Some(entry));
    }
    assert_eq!(store.get("é").await.unwrap(), None);
}

async fn a_list_holds_its_prefix_in_key_order(store: &dyn Store) {
    for key in ["a/é", "a0", "a/b", "a", "a/", "a/\u{10ffff}", "a/B"] {
        put(store, key, "").await;
    }
    assert_eq!(keys(store, "a/").await, ["a/", "a/B", "a/b", "a/é", "a/\u{10ffff}"]);
    assert_eq!(keys(store, "").await.len(), 7);
    assert_eq!(keys(store, "b").await, [""; 0]);
}

async fn a_long_list_is_of_one_revision(store: &dyn Store) {
    for batch in 0..10 {
        let fill = |all: Transaction, index| all.put(format!("m/{batch}/{index}"), "", None);
        commit(store, (0..100).fold(change(), fill)).await;
    }
    let both_ends = |round: u8| change().put("a", [round], None).put("z", [round], None);
    commit(store, both_ends(0)).await;
    let writing = async {
        for round in 1..=50 {
            commit(store, both_ends(round)).await;
        }
    };
    let listing = until(async || {
        let entries = store.list("").await.unwrap();
        assert_eq!(entries.len(), 1002);
        assert_eq!(entries[0].value, entries[1001].value);
        *entries[0].value == [50]
    });
    tokio::join!(writing, listing);
}

async fn one_failed_guard_stops_the_whole_transaction(store: &dyn Store) {
    let stale = put(store, "a", "first").await;
    let current = put(store, "a", "second").await;
    let guarded = || change().guard("a", Some(current)).guard("b", None).delete("a").put("b", "", None);
    for (key, revision) in [("a", Some(stale)), ("a", None), ("c", Some(current)), ("c", Some(0))] {
        assert_eq!(store.commit(guarded().guard(key, revision)).await, Ok(None));
        assert_eq!(keys(store, "").await, ["a"]);
    }
    assert!(commit(store, change().guard("a", Some(current))).await >= current);
    commit(store, guarded()).await;
    assert_eq!(keys(store, "").await, ["b"]);
    commit(store, change().guard("a", None)).await;
}

async fn one_of_many_rivals_wins(store: &dyn Store) {
    let claim = |rival: u8| store.commit(change().guard("seat", None).put("seat", [rival], None));
    let outcomes = join_all((0..50).map(claim)).await;
    let won = |rival: &u8| outcomes[usize::from(*rival)].as_ref().unwrap().is_some();
    let winners: Vec<u8> = (0..50).filter(won).collect();
    assert_eq!(winners, store.get("seat").await.unwrap().unwrap().value);
}

async fn deleting_removes_only_what_it_names(store: &dyn Store) {
    for key in ["a", "ab", "b", "b/", "b/1", "b0"] {
        put(store, key, "").await;
    }
    commit(store, change().delete("a").delete("absent").delete_prefix("b/")).await;
    assert_eq!(keys(store, "").await, ["ab", "b", "b0"]);
}

async fn a_transaction_may_reach_the_limits_but_not_pass_them(store: &dyn Store) {
    let value = vec![0; MAX_TRANSACTION_BYTES / MAX_OPERATIONS - 2 * "000".len()];
    let add = |all: Transaction, key: String| all.guard(&key, None).put(key, &value[..], None);
    let largest = (0..MAX_OPERATIONS).map(|index| format!("{index:03}")).fold(change(), add);
    assert_refused(store.commit(largest.clone().guard("", None)).await, "takes 128");
    assert_refused(store.commit(largest.clone().delete("")).await, "takes 128");
    let too_long = change().put("k", vec![0; MAX_TRANSACTION_BYTES], None);
    assert_refused(store.commit(too_long).await, "bytes");
    commit(store, largest).await;
    assert_eq!(keys(store, "").await.len(), MAX_OPERATIONS);
}

async fn a_key_may_not_be_touched_twice(store: &dyn Store) {
    let first = || change().put("a/b", "", None);
    for twice in [first().put("a/b", "", None), first().delete("a/b"), first().delete_prefix("a")] {
        assert_refused(store.commit(twice).await, "twice");
    }
    assert_eq!(keys(store, "").await, [""; 0]);
}

async fn a_watch_gives_what_there_is_and_then_what_changes(store: &dyn Store) {
    let entry = |key: &str, revision| Change::Put(Entry { key: key.into(), value: "x".into(), revision, lease: None });
    let mut empty = store.watch("in/").await.unwrap();
    assert_eq!(next(&mut empty).await.unwrap().changes, []);
    let before = put(store, "in/a", "x").await;
    let mut watch = store.watch("in/").await.unwrap();
    put(store, "out", "x").await;
    let both = change().delete_prefix("in/a").put("in/b", "x", None).put("in0", "x", None);
    let revision = commit(store, both).await;

    let first = next(&mut watch).await.unwrap();
    assert!((before..revision).contains(&first.revision));
    assert_eq!(first.changes, [entry("in/a", before)]);
    let changes = vec![Change::Deleted("in/a".into()), entry("in/b", revision)];
    assert_eq!(next(&mut watch).await, Ok(Update { revision, changes }));
}

async fn a_watch_begun_amid_writes_misses_and_splits_no_transaction(store: &dyn Store) {
    let writing = async {
        for round in 1..=100 {
            let keys = change().put("a", [round], None).put(format!("n/{round}"), "", None);
            commit(store, keys.put("z", [round], None)).await;
        }
    };
    let watching = async |start: u8| {
        until(async || store.get(&format!("n/{start}")).await.unwrap().is_some()).await;
        let mut watch = store.watch("").await.unwrap();
        let (mut seen, mut seen_up_to) = (BTreeMap::new(), 0);
        while seen.len() < 102 {
            let Update { revision, changes } = next(&mut watch).await.unwrap();
            for change in changes {
                let Change::Put(entry) = change else { panic!("nothing was deleted") };
                assert!((seen_up_to + 1..=revision).contains(&entry.revision));
                seen.insert(entry.key, entry.value);
            }
            seen_up_to = revision;
            assert_eq!(seen["a"], seen["z"]);
            assert_eq!(seen.len(), usize::from(seen["a"][0]) + 2);
        }
    };
    tokio::join!(writing, join_all([1, 20, 50].map(watching)));
}

async fn large_lists_and_unread_watches_arrive_whole(store: &dyn Store) {
    const COUNT: usize = 34;
    let mut watch = watch_changes(store, "").await;
    // Long keys, so that deleting them all is one large update.
    let key = |index| format!("{index:02}{}", "k".repeat(700 << 10));
    for index in 0..COUNT {
        put(store, &key(index), "value").await;
    }
    assert!(keys(store, "").await.into_iter().eq((0..COUNT).map(key)));
    let revision = commit(store, change().delete_prefix("")).await;
    let mut changes = Vec::new();
    while changes.len() < 2 * COUNT {
        let update = next(&mut watch).await.unwrap();
        changes.extend(update.changes);
        assert_eq!(changes.len() > COUNT, update.revision == revision);
    }
    assert!(changes.drain(COUNT..).eq((0..COUNT).map(key).map(Change::Deleted)));
}

async fn a_lease_lasts_while_renewed_and_then_takes_its_keys(store: &dyn Store) {
    let ttl = Duration::from_millis(1500);
    let [lease, neglected] = [store.grant(ttl).await.unwrap(), store.grant(ttl).await.unwrap()];
    commit(store, change().put("a", "", Some(lease)).put("b", "", Some(neglected))).await;
    let mut watch = watch_changes(store, "").await;
    let mut renewed = Instant::now();
    until(async || {
        renewed = Instant::now();
        assert!(store.renew(lease).await.unwrap());
        keys(store, "").await == ["a"]
    })
    .await;
    assert_eq!(next(&mut watch).await.unwrap().changes, [Change::Deleted("b".into())]);
    assert_eq!(next(&mut watch).await.unwrap().changes, [Change::Deleted("a".into())]);
    assert!(renewed.elapsed() >= ttl);
    assert_eq!(store.renew(lease).await, Ok(false));
    assert_eq!(store.revoke(lease).await, Ok(()));
}

async fn revoking_ends_a_lease_at_once(store: &dyn Store) {
    let lease = store.grant(LONG_LEASE).await.unwrap();
    let other = store.grant(LONG_LEASE).await.unwrap();
    let hang = |all: Transaction, key| all.put(key, "", Some(lease));
    commit(store, ["a", "b", "freed", "moved"].into_iter().fold(change(), hang)).await;
    commit(store, change().put("freed", "", None).put("moved", "", Some(other))).await;
    assert_eq!(store.get("a").await.unwrap().unwrap().lease, Some(lease));
    let mut watch = watch_changes(store, "").await;

    store.revoke(lease).await.unwrap();
    assert_eq!(store.renew(lease).await, Ok(false));
    assert_eq!(store.revoke(lease).await, Ok(()));
    let late = change().put("early", "", None).put("late", "", Some(lease));
    assert_eq!(store.commit(late).await, Err(StoreError::LeaseEnded));
    assert_eq!(keys(store, "").await, ["freed", "moved"]);
    let gone = ["a", "b"].map(|key| Change::Deleted(key.into()));
    assert_eq!(next(&mut watch).await.unwrap().changes, gone);
}

/// Apart from the others, as compacting would disturb a shared etcd.
pub async fn compacting_keeps_the_present(store: &dyn Store) {
    let earlier = put(store, "a", "old").await;
    let revision = put(store, "a", "new").await;
    for up_to in [revision, revision, earlier] {
        assert_eq!(store.compact(up_to).await, Ok(()));
    }
    assert_eq!(value(store, "a").await.unwrap(), "new");
    let mut watch = watch_changes(store, "").await;
    let revision = commit(store, change().guard("a", Some(revision)).delete("a")).await;
    assert_eq!(next(&mut watch).await.unwrap().revision, revision);
}
