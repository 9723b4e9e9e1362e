use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use slicework_harness::sqs::Queue;
use slicework_harness::{Process, Sandbox, count_duplicates, wait_until};
use slicework_services::Reply;

use crate::{definition, numbers, parse, proxy};

#[test]
fn messages_stay_hidden_and_undeleted_while_the_sink_outlasts_their_visibility_timeout() {
    let queue = Queue::standard(4);
    // More than a pipe holds.
    let bodies: Vec<_> = (0..10).map(|number| number.to_string().repeat(20_000)).collect();
    queue.send(&bodies);
    let extensions = Arc::new(AtomicUsize::new(0));
    let counted = extensions.clone();
    let proxy = proxy(move |request| {
        counted.fetch_add(usize::from(request.operation() == "ChangeMessageVisibilityBatch"), SeqCst);
        None
    });
    let to_stdout = definition(&queue, &proxy.endpoint(), "").replace("{type: file, path: out}", "stdout");
    let sandbox = Sandbox::with_ingest(&to_stdout);
    let (stdout, pipe) = std::io::pipe().unwrap();
    let run = Process::spawn_with_stdout(sandbox.command("run ingest.yaml"), Some(Stdio::from(pipe)));
    wait_until("two visibility timeouts to pass", || extensions.load(SeqCst) >= 6);
    assert_eq!(queue.counts(), [0, 10]);

    let lines = std::thread::spawn(|| BufReader::new(stdout).lines().collect::<Result<Vec<_>, _>>());
    queue.wait_until_empty();
    run.terminate().exits(0);
    assert_eq!(count_duplicates(&lines.join().unwrap().unwrap(), bodies), 0);
}

#[test]
fn entries_that_fail_in_a_successful_batch_are_deleted_again() {
    let queue = Queue::standard(900);
    queue.send(numbers(0..100));
    let proxy = proxy(|request| {
        let mut body = (request.operation() == "DeleteMessageBatch").then(|| parse(&request.body))?;
        let entries = body["Entries"].as_array_mut().filter(|entries| entries.len() > 1)?;
        let failed = json!([{"Id": entries.remove(1)["Id"], "Code": "InternalError", "SenderFault": false}]);
        let mut rest = request.clone();
        rest.body = body.to_string().into();
        let mut reply = parse(rest.forward().body);
        reply["Failed"] = failed;
        Some(Reply::new(200, reply.to_string()))
    });
    let sandbox = Sandbox::with_ingest(&definition(&queue, &proxy.endpoint(), ""));
    let run = sandbox.start("run ingest.yaml");
    queue.wait_until_empty();
    run.terminate().exits(0).says("InternalError");
    assert_eq!(count_duplicates(&sandbox.lines("out"), numbers(0..100)), 0);
}

#[test]
fn a_message_that_comes_twice_in_one_reply_and_a_stale_handle_stop_nothing() {
    let queue = Queue::standard(900);
    queue.send(numbers(0..3));
    let proxy = proxy(|request| {
        let mut reply = (request.operation() == "ReceiveMessage").then(|| request.forward())?;
        let mut body: Value = serde_json::from_slice(&reply.body).ok()?;
        if let Some(messages) = body["Messages"].as_array_mut().filter(|messages| !messages.is_empty()) {
            messages.insert(0, messages[0].clone());
            messages[0]["ReceiptHandle"] = "stale".into();
        }
        reply.body = body.to_string().into();
        Some(reply)
    });
    let sandbox = Sandbox::with_ingest(&definition(&queue, &proxy.endpoint(), ""));
    let run = sandbox.start("run ingest.yaml");
    queue.wait_until_empty();
    run.terminate().exits(0).says("ReceiptHandleIsInvalid");
    assert_eq!(sandbox.lines("out"), ["0", "0", "1", "2"]);
}

#[test]
fn while_deleting_is_denied_little_is_taken_and_nothing_is_written_twice() {
    let queue = Queue::standard(900);
    queue.send(numbers(0..800));
    let (denied, denials) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let (is_denied, counted) = (denied.clone(), denials.clone());
    let proxy = proxy(move |request| {
        (request.operation() == "DeleteMessageBatch" && is_denied.load(SeqCst)).then(|| {
            counted.fetch_add(1, SeqCst);
            Reply::error(403, "AccessDenied", "not authorized to perform: sqs:deletemessage")
        })
    });
    let sandbox = Sandbox::with_ingest(&definition(&queue, &proxy.endpoint(), ""));
    // The reader gets 768 KiB of it, and half of that holds 384 receipt handles.
    let run = sandbox.start("run ingest.yaml --memory 4MiB");
    run.wait_for_log("cannot delete messages from queue");
    run.wait_for_log("access is denied");
    sandbox.wait_for_lines("out", 384);
    let seen = denials.load(SeqCst);
    wait_until("more tries", || denials.load(SeqCst) > seen + 2);
    assert!(queue.counts()[1] < 384 + 30);

    denied.store(false, SeqCst);
    queue.wait_until_empty();
    assert_eq!(count_duplicates(&sandbox.lines("out"), numbers(0..800)), 0);
}

#[test]
fn throttling_and_a_lost_connection_lose_nothing() {
    let queue = Queue::standard(4);
    queue.send(numbers(0..300));
    let calls = AtomicUsize::new(0);
    let proxy = proxy(move |_| {
        calls.fetch_add(1, SeqCst).is_multiple_of(5).then(|| Reply::error(400, "RequestThrottled", "Slow down."))
    });
    let sandbox = Sandbox::with_ingest(&(definition(&queue, &proxy.endpoint(), "") + "maxPerSecond: 100"));
    let run = sandbox.start("run ingest.yaml");
    sandbox.wait_for_lines("out", 50);
    proxy.cut();
    run.wait_for_log("cannot reach the endpoint");
    proxy.mend();
    queue.wait_until_empty();
    count_duplicates(&sandbox.lines("out"), numbers(0..300));
}

/// The visibility timeout outlasts the test, so whatever the other polls left hidden would be missing.
#[test]
fn a_refused_poll_strands_no_message_of_the_polls_beside_it() {
    let queue = Queue::standard(900);
    queue.send(numbers(0..200));
    let (open, refused) = (AtomicUsize::new(0), AtomicBool::new(false));
    let proxy = proxy(move |request| {
        (request.operation() == "ReceiveMessage").then(|| {
            if open.load(SeqCst) > 0 && !refused.swap(true, SeqCst) {
                return Reply::error(403, "OverLimit", "Too many.");
            }
            open.fetch_add(1, SeqCst);
            let reply = request.forward();
            sleep(Duration::from_millis(300));
            open.fetch_sub(1, SeqCst);
            reply
        })
    });
    let sandbox = Sandbox::with_ingest(&definition(&queue, &proxy.endpoint(), ""));
    let run = sandbox.start("run ingest.yaml");
    queue.wait_until_empty();
    run.terminate().exits(0).says("OverLimit");
    assert_eq!(count_duplicates(&sandbox.lines("out"), numbers(0..200)), 0);
}

#[test]
fn messages_whose_reply_was_slow_are_extended_before_they_show_again() {
    const VISIBILITY: Duration = Duration::from_secs(18);
    let queue = Queue::standard(VISIBILITY.as_secs() as u32);
    queue.send(numbers(0..10));
    let (received, hidden_for) = (OnceLock::new(), Arc::new(OnceLock::new()));
    let noted = hidden_for.clone();
    let proxy = proxy(move |request| match request.operation() {
        "ReceiveMessage" if received.get().is_none() => {
            let reply = request.forward();
            received.get_or_init(Instant::now);
            sleep(VISIBILITY * 2 / 3);
            Some(reply)
        }
        "ChangeMessageVisibilityBatch" => {
            noted.get_or_init(|| received.get().map(Instant::elapsed));
            None
        }
        _ => None,
    });
    let sandbox = Sandbox::with_ingest(&(definition(&queue, &proxy.endpoint(), "") + "maxPerSecond: 1"));
    let _run = sandbox.start("run ingest.yaml");
    wait_until("an extension", || hidden_for.get().is_some());
    assert!(hidden_for.wait().is_some_and(|time| time < VISIBILITY), "{hidden_for:?}");
}
