//! Crashes, and servers that a standby does not suit.

use rustix::process::Signal;
use slicework_harness::live::{Second, numbered};

use super::*;

#[test]
fn a_killed_owner_loses_nothing_and_repeats_under_three_seconds() {
    let feeds = Feed::of_each_protocol(LiveOptions::default());
    let mut cluster = flowing(&feeds);
    feeds.iter().for_each(|feed| feed.wait_for_more(20_000));
    let (owner, _) = feeds[0].settled(&cluster);
    cluster.take(&owner).kill();
    for feed in &feeds {
        feed.settled(&cluster);
        let repeated = feed.finish();
        println!("{}: {repeated} repeated", feed.name);
        assert!(repeated <= 30_000, "{}: {repeated}", feed.name);
        assert_eq!(gaps(&feed.status(&cluster)), [""; 0]);
    }
}

#[test]
fn a_standby_has_all_that_a_killed_owner_could_not_deliver() {
    let feeds = Feed::of_each_protocol(LiveOptions::default());
    let mut cluster = flowing(&feeds);
    feeds.iter().for_each(|feed| feed.inbox.is_down.store(true, SeqCst));
    let sent = feeds[0].server.sent();
    wait_until("a backlog", || feeds[0].server.sent() > sent + 50_000);
    let (owner, _) = feeds[0].settled(&cluster);
    cluster.take(&owner).kill();
    for feed in &feeds {
        feed.inbox.is_down.store(false, SeqCst);
        let repeated = feed.finish();
        assert!(repeated <= 30_000, "{}: {repeated}", feed.name);
    }
}

#[test]
fn a_late_standby_keeps_real_records_that_lie_between_heartbeats() {
    let record = |number| if (2000..2010).contains(&number) { numbered(number) } else { "heartbeat".into() };
    let feeds = Feed::of_each_protocol(LiveOptions { rate: 200, record, ..LiveOptions::default() });
    let mut cluster = Cluster::on_etcd(&["a"], "");
    for feed in &feeds {
        cluster.apply(&feed.definition().to_string()).exits(0);
        wait_until("a client", || feed.server.clients() > 0);
        feed.server.send_numbered(2000);
        wait_until("the heartbeats", || feed.inbox.count() == 2000);
        feed.inbox.is_down.store(true, SeqCst);
    }
    cluster.start("b");
    feeds.iter().for_each(|feed| wait_until("a standby", || feed.server.clients() == 2));
    feeds.iter().for_each(|feed| feed.server.start_sending());
    wait_until("more heartbeats", || feeds[2].server.sent() > 2800);
    cluster.take("a").kill();
    for feed in &feeds {
        feed.inbox.is_down.store(false, SeqCst);
        wait_until("the real records", || feed.inbox.distinct() == Vec::from_iter(2000..2010));
    }
}

#[test]
fn a_standby_that_gets_other_records_delivers_its_share_and_stands_down() {
    let feeds = Feed::of_each_protocol(LiveOptions { round_robin: true, ..LiveOptions::default() });
    let cluster = listening(&feeds);
    feeds.iter().for_each(|feed| feed.server.start_sending());
    for feed in &feeds {
        let status = cluster.wait_for_status(&feed.name, |status| status["warnings"].to_string().contains("different"));
        assert_eq!(slices(&status)[0]["standbyOn"], Value::Null);
        wait_until("one client", || feed.server.clients() == 1);
    }
    feeds.iter().for_each(|feed| assert_eq!(feed.finish(), 0));
}

#[test]
fn a_standby_that_evicts_the_owner_stands_down_and_a_move_still_works() {
    let feeds = Feed::of_each_protocol(LiveOptions { second: Second::Evict, rate: 100, ..LiveOptions::default() });
    let cluster = listening(&feeds);
    for feed in &feeds {
        feed.server.start_sending();
        cluster.wait_for_status(&feed.name, |status| status["warnings"].to_string().contains("drops the first"));
    }
    cluster.ask("drain a").exits(0);
    for feed in &feeds {
        assert_ne!(cluster.wait_until_running(&feed.name), ["a"]);
        feed.wait_for_more(100);
    }
}

#[test]
fn a_standby_that_is_stopped_and_a_server_that_restarts_repeat_nothing() {
    let feeds = Feed::of_each_protocol(LiveOptions::default());
    let mut cluster = flowing(&feeds);
    let (_, standby) = feeds[0].settled(&cluster);
    cluster.take(&standby).terminate().exits(0);
    for feed in &feeds {
        feed.settled(&cluster);
        assert_eq!(feed.finish(), 0);
        feed.server.drop_clients();
    }
    for feed in &feeds {
        wait_until("both to reconnect", || feed.server.clients() == 2);
        feed.server.start_sending();
    }
    for feed in &feeds {
        feed.wait_for_more(40_000);
        assert_eq!((feed.finish(), gaps(&feed.status(&cluster)).len()), (0, 1));
    }
}

#[test]
fn an_owner_that_freezes_and_returns_loses_nothing_and_does_not_take_the_feed_back() {
    let feeds = Feed::of_each_protocol(LiveOptions { max_backlog_bytes: 64 << 10, ..LiveOptions::default() });
    let mut cluster = flowing(&feeds);
    let frozen = cluster.hosts.remove("a").unwrap();
    frozen.process.signal(Signal::STOP);
    let heirs = Vec::from_iter(feeds.iter().map(|feed| feed.settled(&cluster).0));
    frozen.process.signal(Signal::CONT);
    frozen.process.wait_for_log("reactive slice 0: stopped");
    for (feed, heir) in feeds.iter().zip(heirs) {
        feed.wait_for_more(10_000);
        assert_eq!(feed.settled(&cluster).0, heir);
        feed.finish();
    }
}

#[test]
fn an_outage_of_the_store_repeats_nothing() {
    let feeds = Feed::of_each_protocol(LiveOptions::default());
    let mut cluster = flowing(&feeds);
    cluster.etcd.as_mut().unwrap().stop();
    feeds[0].wait_for_more(60_000);
    cluster.etcd.as_mut().unwrap().restart().unwrap();
    feeds[0].wait_for_more(100_000);
    feeds.iter().for_each(|feed| assert_eq!((feed.finish(), feed.server.connections()), (0, 2)));
}

#[test]
fn a_standby_that_is_stopped_keeps_what_the_owner_has_not_delivered() {
    let feed = [Feed::new(Protocol::WebSocket, LiveOptions::default())];
    let (mut cluster, [feed]) = (flowing(&feed), &feed);
    let (owner, standby) = feed.settled(&cluster);
    feed.inbox.is_down.store(true, SeqCst);
    let sent = feed.server.sent();
    wait_until("a backlog", || feed.server.sent() > sent + 30_000);
    feed.server.stop_sending();
    // The owner keeps its files locked, as if its disk had gone with it.
    let frozen = cluster.take(&owner);
    let stopping = cluster.take(&standby);
    stopping.signal(Signal::TERM);
    frozen.signal(Signal::STOP);
    stopping.wait();
    feed.inbox.is_down.store(false, SeqCst);
    cluster.start_apart(&standby);
    feed.finish();
}

#[test]
fn a_move_to_a_standby_whose_connection_has_died_unnoticed_loses_nothing() {
    for is_quiet in [false, true] {
        let feeds = Feed::of_each_protocol(LiveOptions { rate: 500, ..LiveOptions::default() });
        let cluster = flowing(&feeds);
        for feed in &feeds {
            if is_quiet {
                feed.finish();
            }
            feed.server.silence_newest();
        }
        cluster.ask("drain a").exits(0);
        for feed in &feeds {
            assert_ne!(cluster.wait_until_running(&feed.name), ["a"]);
            feed.server.send_numbered(100);
            feed.finish();
            assert_eq!(gaps(&feed.status(&cluster)), [""; 0]);
        }
    }
}

#[test]
fn a_standby_that_falls_silent_connects_again_and_covers_a_later_crash() {
    let feeds = Feed::of_each_protocol(LiveOptions { rate: 500, ..LiveOptions::default() });
    let mut cluster = flowing(&feeds);
    feeds.iter().for_each(|feed| feed.wait_for_more(500));
    feeds.iter().for_each(|feed| feed.server.silence_newest());
    for feed in &feeds {
        wait_until("a new connection", || feed.server.clients() == 2);
        feed.wait_for_more(1000);
        feed.settled(&cluster);
    }
    cluster.take("a").kill();
    for feed in &feeds {
        feed.wait_for_more(2000);
        feed.finish();
    }
}
