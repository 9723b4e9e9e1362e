//! A host inside this process.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use slicework::connector::Needs;
use slicework::embed::{Delivery, Host, Inbox};
use slicework_harness::Sandbox;

use crate::numbers;

async fn start(sandbox: &Sandbox) -> (Host, Inbox) {
    let mut registry = slicework::built_in();
    let inbox = Inbox::register(&mut registry, "database", Needs::default());
    let data_dir = sandbox.path(".slicework");
    let flags = ["--name", "inside", "--listen", "127.0.0.1:0", "--data-dir", data_dir.to_str().unwrap()];
    (Host::start(registry, flags).await.unwrap(), inbox)
}

async fn next(inbox: &mut Inbox) -> Option<Delivery> {
    tokio::time::timeout(Duration::from_secs(90), inbox.next()).await.expect("a delivery, or the end")
}

fn records(delivery: &Delivery) -> Vec<String> {
    delivery.output.records.iter().map(|record| String::from_utf8(record.unwrap().into()).unwrap()).collect()
}

/// Stops `host` once `stored` has `count` records, and confirms all that comes until it has stopped.
async fn store(host: Host, mut inbox: Inbox, stored: &mut Vec<String>, count: usize) {
    let enough = tokio::sync::Notify::new();
    let confirm = async {
        while let Some(delivery) = next(&mut inbox).await {
            stored.extend(records(&delivery));
            delivery.confirm();
            if stored.len() >= count {
                enough.notify_one();
            }
        }
    };
    tokio::join!(host.run_until(enough.notified()), confirm).0.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_embedded_host_stops_and_starts_again_without_loss_or_repeat() {
    let (sandbox, mut stored) = (Sandbox::new(), Vec::new());
    let (host, inbox) = start(&sandbox).await;
    host.apply("{name: n, source: {type: number, count: 2000}, sink: database, maxPerSecond: 1000}").await.unwrap();
    // As the web page would, it stays connected through the stop.
    let mut client = TcpStream::connect(host.url().trim_start_matches("http://")).unwrap();
    client.write_all(b"GET /healthz HTTP/1.1\r\nhost: inside\r\n\r\n").unwrap();
    client.read_exact(&mut [0]).unwrap();
    store(host, inbox, &mut stored, 100).await;
    let (host, inbox) = start(&sandbox).await;
    store(host, inbox, &mut stored, 2000).await;
    assert_eq!(stored, numbers(2000));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delivery_that_is_dropped_comes_again_and_a_refused_record_is_dead_lettered() {
    let sandbox = Sandbox::new();
    let (host, mut inbox) = start(&sandbox).await;
    host.apply("{name: n, source: {type: number, count: 3}, sink: database}").await.unwrap();
    drop(next(&mut inbox).await);
    let again = next(&mut inbox).await.unwrap();
    assert_eq!((&*again.ingest, again.slice, records(&again)), ("n", 0, numbers(3)));
    again.confirmation.settle(Ok(vec![again.output.reject(1, "it is odd")]));
    host.run_until(async {}).await.unwrap();
    assert_eq!(sandbox.dead_letters("n").iter().map(|letter| &letter.data[..]).collect::<Vec<_>>(), [b"1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_embedding_program_is_told_of_its_mistakes() {
    let unknown_flag = Host::start(slicework::built_in(), ["--lisen", "x"]).await.err().unwrap();
    assert!(unknown_flag.to_string().contains("--listen"), "{unknown_flag}");
    let sandbox = Sandbox::new();
    let (host, _inbox) = start(&sandbox).await;
    let mistake = host.apply("name: n\nsource: number\nsink: databse").await.unwrap_err().to_string();
    assert_eq!(mistake, "line 3: sink: unknown type `databse`; did you mean `database`?");
    host.run_until(async {}).await.unwrap();
}
