use rustix::process::Signal;
use serde_json::Value;
use slicework_harness::cluster::{Cluster, Feed, slices};
use slicework_harness::kafka::Topic;
use slicework_harness::wait_until;

use crate::{from_file, from_kafka, lines_of_numbers, numbers};

const RECORDS: usize = 200_000;

/// Three hosts that each run some of a Kafka ingest, a file ingest and a number ingest.
struct Busy {
    cluster: Cluster,
    feed: Feed,
}

impl Busy {
    fn start() -> Self {
        // So small a capacity spreads the slices, and is also less than they really need.
        let (topic, cluster) = (Topic::new(4), Cluster::on_etcd(&["a", "b", "c"], "--capacity 3 --rebalance off"));
        cluster.sandbox.write("in.txt", lines_of_numbers(RECORDS));
        for definition in
            [from_kafka(&topic), from_file("maxPerSecond: 1000"), numbers(RECORDS, "slices: 2\nmaxPerSecond: 1000")]
        {
            cluster.apply(&definition).exits(0);
        }
        let busy = Self { cluster, feed: Feed::start(&topic) };
        busy.wait_until_all_flow();
        busy
    }

    fn wait_until_all_flow(&self) -> Vec<Vec<String>> {
        let owners = ["k", "f", "n"].map(|ingest| self.cluster.wait_until_running(ingest));
        for (folder, slices) in [("from-kafka", 4), ("from-file", 1), ("numbers", 2)] {
            self.cluster.wait_until_flowing(folder, slices);
        }
        owners.into()
    }

    /// Lets every record through, checks that none is missing, and counts the duplicates.
    fn finish(self) -> usize {
        let (cluster, fed) = (self.cluster, self.feed.stop());
        cluster.apply(&from_file("")).exits(0);
        cluster.apply(&numbers(RECORDS, "")).exits(0);
        for ingest in ["f", "n"] {
            let status = cluster.wait_for_status(ingest, |status| status["state"] == "completed");
            assert_eq!(
                slices(&status).iter().map(|slice| slice["read"].as_u64().unwrap()).sum::<u64>(),
                RECORDS as u64,
                "{status}"
            );
        }
        [("from-kafka", fed), ("from-file", RECORDS), ("numbers", RECORDS)]
            .iter()
            .map(|(folder, count)| cluster.wait_for_numbers(folder, *count))
            .sum()
    }
}

#[test]
fn killing_the_leader_and_then_each_other_host_loses_nothing() {
    let mut busy = Busy::start();
    let leader = busy.cluster.leader();
    for victim in [leader.as_str()].into_iter().chain(["a", "b", "c"].into_iter().filter(|name| *name != leader)) {
        busy.cluster.take(victim).kill();
        busy.wait_until_all_flow();
        assert!(
            busy.cluster
                .hosts
                .values()
                .any(|host| host.process.stderr().contains(&format!("{victim} has stopped listening")))
        );
        busy.cluster.start(victim);
    }
    busy.finish();
}

#[test]
fn drains_and_a_rolling_restart_make_no_duplicate() {
    let mut busy = Busy::start();
    for name in ["a", "b", "c"] {
        busy.cluster.ask(&format!("drain {name}")).exits(0).says("drained");
        let reply = busy.cluster.json("hosts");
        assert!(
            reply["hosts"]
                .as_array()
                .unwrap()
                .iter()
                .any(|host| host["name"] == name && host["slices"] == 0 && host["cordoned"] == true)
        );
        busy.wait_until_all_flow();
        busy.cluster.ask(&format!("uncordon {name}")).exits(0);
    }
    for name in ["a", "b", "c"] {
        busy.cluster.take(name).terminate().exits(0);
        busy.cluster.start(name);
        busy.wait_until_all_flow();
    }
    assert_eq!(busy.finish(), 0);
}

#[test]
fn a_host_frozen_past_its_lease_loses_nothing_moves_no_progress_back_and_gives_way() {
    let mut busy = Busy::start();
    let victim = busy.cluster.wait_until_running("n").remove(0);
    let frozen = busy.cluster.hosts.remove(&victim).unwrap();
    frozen.process.signal(Signal::STOP);
    busy.wait_until_all_flow();
    let read = |cluster: &Cluster| slices(&cluster.json("status n"))[0]["read"].as_u64().unwrap();
    let mut highest = read(&busy.cluster) + 500;
    wait_until("the new owner to get ahead", || read(&busy.cluster) > highest);

    frozen.process.signal(Signal::CONT);
    wait_until("the stale owner to stop", || {
        let now = read(&busy.cluster);
        assert!(now >= std::mem::replace(&mut highest, now), "progress went back");
        frozen.process.stderr().contains("n slice 0: stopped")
    });
    assert!(frozen.process.stderr().contains("its lease has ended"));
    busy.cluster.hosts.insert(victim, frozen);
    busy.wait_until_all_flow();
    busy.finish();
}

#[test]
fn without_etcd_records_flow_status_says_why_and_on_its_return_nothing_moves() {
    let mut busy = Busy::start();
    let owners = busy.wait_until_all_flow();
    busy.cluster.etcd.as_mut().unwrap().stop();
    // A minute, by the ingest's own rate limit.
    let enough = busy.cluster.sandbox.lines("from-file").len() + 60_000;
    busy.cluster.wait_for_status("k", |status| status["warnings"].to_string().contains("the store is unavailable"));
    busy.cluster.apply(&numbers(1, "")).exits(1).says("the store is unavailable");
    busy.cluster.sandbox.wait_for_lines("from-file", enough);
    busy.cluster.wait_until_flowing("from-kafka", 4);

    busy.cluster.etcd.as_mut().unwrap().restart().unwrap();
    // Whether the slices fit depends on how fast this machine is.
    let is_about_load = |warning: &Value| warning.as_str().unwrap().starts_with("the hosts are over capacity");
    busy.cluster.wait_for_status("k", |status| status["warnings"].as_array().unwrap().iter().all(is_about_load));
    // Another ingest starts only once the leader places again.
    busy.cluster.apply("name: probe\nsource: {type: number, count: 1}\nsink: discard").exits(0);
    busy.cluster.wait_for_status("probe", |status| status["state"] == "completed");
    assert_eq!(busy.wait_until_all_flow(), owners);
    assert!(busy.cluster.hosts.values().all(|host| !host.process.stderr().contains(": stopped")));
    assert_eq!(busy.finish(), 0);
}
