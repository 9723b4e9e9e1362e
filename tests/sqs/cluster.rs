//! Three hosts, one of which goes in the middle of a backlog.

use std::collections::BTreeSet;

use serde_json::json;
use slicework_harness::cluster::Cluster;
use slicework_harness::count_duplicates;
use slicework_harness::sqs::Queue;

use crate::{numbers, parse, to_files};

const MESSAGES: usize = 720;
const GROUPS: usize = 9;

/// Runs `disturb` on a host that has a slice, and returns the records in the order of their writing.
fn through(queue: &Queue, disturb: impl FnOnce(&mut Cluster, &str)) -> Vec<String> {
    let entry = |number: usize| {
        let group = queue.name.ends_with(".fifo").then(|| (number % GROUPS).to_string());
        json!({"MessageBody": number.to_string(), "MessageGroupId": group})
    };
    queue.send_entries((0..MESSAGES).map(entry));
    let mut cluster = Cluster::on_etcd(&["a", "b", "c"], "--capacity 1");
    // Slices write separate files. A group's next messages are shaped only after the last are durable, so time tells.
    let ingest = to_files(queue, "") + "slices: 3\ntransform: '[now, .]'\n";
    cluster.apply(&format!("{ingest}maxPerSecond: 20")).exits(0);
    let victim = cluster.wait_until_running("q").remove(0);
    cluster.wait_until_flowing("out", 3);
    disturb(&mut cluster, &victim);
    assert!(!cluster.wait_until_running("q").contains(&victim));
    assert!(queue.counts()[0] > 0, "the backlog is gone too soon");
    cluster.wait_until_flowing("out", 3);
    cluster.apply(&ingest).exits(0);
    queue.wait_until_empty();

    let mut written: Vec<_> = cluster.sandbox.lines("out").iter().map(parse).collect();
    written.sort_by(|a, b| a[0].as_f64().partial_cmp(&b[0].as_f64()).unwrap());
    written.iter().map(|record| record[1].to_string()).collect()
}

fn drain(cluster: &mut Cluster, host: &str) {
    cluster.ask(&format!("drain {host}")).exits(0);
}

fn kill(cluster: &mut Cluster, host: &str) {
    cluster.take(host).kill();
}

#[track_caller]
fn assert_each_group_first_came_in_order(written: &[String]) {
    let mut seen = BTreeSet::new();
    let firsts: Vec<usize> = written.iter().filter(|one| seen.insert(*one)).map(|one| one.parse().unwrap()).collect();
    for group in 0..GROUPS {
        let members: Vec<_> = firsts.iter().filter(|number| *number % GROUPS == group).collect();
        assert!(members.is_sorted(), "group {group} came as {members:?}");
    }
}

/// The visibility timeouts outlast the test, so whatever a drain left hidden would be missing.
#[test]
fn a_drain_loses_and_repeats_nothing() {
    assert_eq!(count_duplicates(&through(&Queue::standard(900), drain), numbers(0..MESSAGES)), 0);
}

#[test]
fn a_drain_keeps_the_order_of_each_group() {
    let written = through(&Queue::fifo(900), drain);
    assert_eq!(count_duplicates(&written, numbers(0..MESSAGES)), 0);
    assert_each_group_first_came_in_order(&written);
}

/// The tests of order rest on this, which LocalStack does only as we have mended it.
#[test]
fn the_emulator_gives_no_message_while_an_earlier_one_of_its_group_is_in_flight() {
    let queue = Queue::fifo(900);
    queue.send_entries(["0", "1"].map(|body| json!({"MessageBody": body, "MessageGroupId": "one"})));
    let held = queue.receive();
    queue.give_back(&held[1][1]);
    assert_eq!(queue.receive().first(), None);
    queue.give_back(&held[0][1]);
    assert_eq!(Vec::from_iter(queue.receive().into_iter().map(|[body, _]| body)), ["0", "1"]);
}

#[test]
fn a_killed_host_loses_nothing() {
    count_duplicates(&through(&Queue::standard(4), kill), numbers(0..MESSAGES));
}

#[test]
fn a_killed_host_keeps_the_order_of_each_group() {
    let written = through(&Queue::fifo(4), kill);
    count_duplicates(&written, numbers(0..MESSAGES));
    assert_each_group_first_came_in_order(&written);
}
