//! One host, and a sink that is down.

use slicework_harness::{Process, Sandbox};

use super::*;

fn padded(number: u64) -> String {
    format!(r#"{{"n":{number},"padding":"{:100}"}}"#, "")
}

fn run(sandbox: &Sandbox, feeds: &[Feed], flags: &str) -> Process {
    feeds.iter().for_each(|feed| sandbox.write(&format!("{}.json", feed.name), feed.definition().to_string()));
    let files = Vec::from_iter(feeds.iter().map(|feed| format!("{}.json", feed.name))).join(" ");
    let process = sandbox.start(&format!("run {files} {flags}"));
    feeds.iter().for_each(|feed| wait_until("a client", || feed.server.clients() == 1));
    process
}

fn spooled_bytes(sandbox: &Sandbox, feed: &Feed) -> u64 {
    let folders = sandbox.files(&format!(".slicework/spool/{}", feed.name));
    folders.iter().map(|folder| sandbox.bytes_in(folder.to_str().unwrap())).sum()
}

#[test]
fn a_minute_without_the_sink_loses_nothing_and_stays_within_the_budget() {
    let feeds = Feed::of_each_protocol(LiveOptions { record: padded, max_backlog_bytes: 1 << 20, ..<_>::default() });
    let sandbox = Sandbox::new();
    let process = run(&sandbox, &feeds, "--memory 32MiB");
    for feed in &feeds {
        feed.inbox.is_down.store(true, SeqCst);
        feed.server.start_sending();
    }
    wait_until("a minute of records", || feeds[2].server.sent() >= 600_000);
    for feed in &feeds {
        assert!(spooled_bytes(&sandbox, feed) > 64 << 20);
        feed.inbox.is_down.store(false, SeqCst);
    }
    for feed in &feeds {
        assert_eq!((feed.finish(), feed.inbox.is_in_order(), feed.server.connections()), (0, true, 1));
        wait_until("an empty spool", || spooled_bytes(&sandbox, feed) == 0);
    }
    let peak_mebibytes = process.proc_number("status", "VmHWM") >> 10;
    println!("peak: {peak_mebibytes} MiB");
    assert!(peak_mebibytes < 32 + 64, "{peak_mebibytes}");
}

#[test]
fn the_spool_survives_a_stop_and_a_kill_and_the_time_between_is_a_gap() {
    let (feeds, sandbox) = (Feed::of_each_protocol(LiveOptions { record: padded, ..<_>::default() }), Sandbox::new());
    feeds.iter().for_each(|feed| feed.inbox.is_down.store(true, SeqCst));
    for stop in [Process::terminate, Process::kill] {
        let process = run(&sandbox, &feeds, "");
        for feed in &feeds {
            let before = spooled_bytes(&sandbox, feed);
            feed.server.send_numbered(1);
            // A new file's header comes first, and a kill in between leaves the record in the gap.
            wait_until("the record in the spool", || spooled_bytes(&sandbox, feed) > before + padded(0).len() as u64);
        }
        stop(process);
        feeds.iter().for_each(|feed| wait_until("no client", || feed.server.clients() == 0));
    }
    let process = run(&sandbox, &feeds, "");
    for feed in &feeds {
        feed.server.send_numbered(1000);
        feed.inbox.is_down.store(false, SeqCst);
        assert_eq!((feed.finish(), feed.inbox.is_in_order()), (0, true));
    }
    process.terminate().exits(0).says("no host was listening");
}

#[test]
fn a_full_spool_is_a_gap_in_status_and_in_the_metrics() {
    let feed = Feed::new(Protocol::WebSocket, LiveOptions { record: padded, ..LiveOptions::default() });
    let cluster = Cluster::of_one("--spool 1MiB");
    feed.inbox.is_down.store(true, SeqCst);
    cluster.apply(&feed.definition().to_string()).exits(0);
    wait_until("a client", || feed.server.clients() == 1);
    feed.server.start_sending();
    wait_until("it to stop listening", || feed.server.clients() == 0);
    assert!(spooled_bytes(&cluster.sandbox, &feed) < 3 << 20);
    feed.inbox.is_down.store(false, SeqCst);
    cluster.wait_for_status(&feed.name, |status| gaps(status).iter().any(|cause| cause.contains("the spool is full")));
    assert_eq!(feed.inbox.distinct()[..5000], Vec::from_iter(0..5000));
    assert!(cluster.metrics().contains(r#"slicework_gaps_total{ingest="websocket"} 1"#));
}

#[test]
fn the_spool_of_a_deleted_ingest_goes_to_the_dead_letters() {
    let feed = Feed::new(Protocol::Reactive, LiveOptions::default());
    let cluster = Cluster::of_one("");
    feed.inbox.is_down.store(true, SeqCst);
    cluster.apply(&feed.definition().to_string()).exits(0);
    wait_until("a client", || feed.server.clients() == 1);
    feed.server.send_numbered(3000);
    cluster.wait_for_status("reactive", |status| slices(status)[0]["lag"] == 3000);
    cluster.ask("delete reactive").exits(0);
    wait_until("the dead letters", || cluster.sandbox.dead_letters("reactive").len() == 3000);
    assert_eq!(cluster.sandbox.dead_letters("reactive")[2999].data, br#"{"n":2999}"#);
    wait_until("the spool to go", || cluster.sandbox.files(".slicework/spool").is_empty());
}

#[test]
fn a_host_delivers_its_spool_although_the_feed_runs_elsewhere_now() {
    let feed = Feed::new(Protocol::Sse, LiveOptions::default());
    let mut cluster = Cluster::on_etcd(&["a"], "");
    feed.inbox.is_down.store(true, SeqCst);
    cluster.apply(&feed.definition().to_string()).exits(0);
    wait_until("a client", || feed.server.clients() == 1);
    feed.server.send_numbered(3000);
    cluster.wait_for_status("sse", |status| slices(status)[0]["lag"] == 3000);
    cluster.take("a").terminate().exits(0);

    let elsewhere = cluster.sandbox.start(&format!("{} --data-dir other", cluster.host_arguments("b")));
    cluster.adopt("b", elsewhere);
    wait_until("a client", || feed.server.clients() == 1);
    cluster.wait_for_status("sse", |status| gaps(status).iter().any(|cause| cause.contains("last owner's spool")));
    feed.inbox.is_down.store(false, SeqCst);
    cluster.start("a");
    assert_eq!(feed.finish(), 0);
    cluster.wait_for_status("sse", |status| slices(status)[0]["written"] == 3000);
}
