use slicework_harness::kafka::Topic;

use super::*;

const RECORDS: usize = 200_000;

fn spreads_over_three_hosts(cluster: &Cluster, definition: Value) {
    let (name, started) = (definition["name"].as_str().unwrap().to_owned(), std::time::Instant::now());
    cluster.apply(&definition.to_string()).exits(0);
    let status = cluster.wait_for_status(&name, |status| hosts_of(status).len() == 3 && status["splits"] != json!([]));
    println!("{name}: {} slices on three hosts after {:.0?}", slices(&status).len(), started.elapsed());
    let parent = &status["splits"][0]["parent"];
    assert!(slices(&status).iter().all(|slice| slice["index"] != *parent), "{status}");
    assert!(cluster.ask(&format!("status {name}")).exits(0).stdout.contains(&format!("slice {parent} split into")));
    finish(cluster, definition, RECORDS);
}

fn three_small_hosts(flags: &str) -> Cluster {
    Cluster::on_etcd(&["a", "b", "c"], &format!("--capacity 4 {flags}"))
}

fn backlog(partitions: i32) -> Topic {
    let topic = Topic::new(partitions);
    topic.produce((0..RECORDS).map(|number| number.to_string()));
    topic
}

fn bounded(topic: &Topic) -> Value {
    json!({"type": "kafka", "brokers": topic.brokers, "topics": topic.name, "until": "end"})
}

#[test]
fn one_kafka_slice_with_a_costly_transform_spreads_by_itself() {
    let topic = backlog(8);
    let mut unlimited = costly("topic", bounded(&topic));
    unlimited.as_object_mut().unwrap().remove("maxPerSecond");
    spreads_over_three_hosts(&Cluster::on_etcd(&["a", "b", "c"], "--capacity 30"), unlimited);
}

#[test]
fn one_unordered_file_spreads_by_itself() {
    let cluster = three_small_hosts("");
    cluster.sandbox.write("numbers.jsonl", String::from_iter((0..RECORDS).map(|number| format!("{number}\n"))));
    let mut definition = costly("lines", json!({"type": "file", "path": "numbers.jsonl"}));
    definition["ordered"] = false.into();
    spreads_over_three_hosts(&cluster, definition);
}

#[test]
fn one_hot_partition_is_named_and_runs_on_also_where_a_variable_says_auto() {
    let (cluster, topic) = (three_small_hosts("--allow-env SLICES"), backlog(1));
    let mut definition = costly("hot", bounded(&topic));
    definition["slices"] = "${SLICES:-auto}".into();
    cluster.apply(&definition.to_string()).exits(0);
    let status = cluster.wait_for_status("hot", |status| warns(status, "slice 0 is too wide, and cannot split"));
    assert!(warns(&status, &topic.name) && slices(&status)[0]["state"] == "running", "{status}");
    finish(&cluster, definition, RECORDS);
}

#[test]
fn observing_says_what_would_split_and_off_says_nothing() {
    let mut cluster = Cluster::on_etcd(&[], "--capacity 4");
    for (name, mode) in [("off", "off"), ("watching", "observe")] {
        cluster.adopt(name, cluster.sandbox.start(&format!("{} --rebalance {mode}", cluster.host_arguments(name))));
        cluster.apply(&costly(name, json!("number")).to_string()).exits(0);
        assert_eq!(cluster.wait_until_running(name), [name]);
        cluster.ask("cordon off").exits(0);
    }
    let watched = cluster.wait_for_status("watching", |status| warns(status, "slice 0 would split in"));
    let left_alone = cluster.json("status off");
    assert_eq!([slices(&watched).len(), slices(&left_alone).len()], [1, 1]);
    assert!(!warns(&left_alone, "would"));
}
