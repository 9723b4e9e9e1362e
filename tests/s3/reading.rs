//! Which objects the source reads, and how it fetches them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use slicework_harness::{count_duplicates, repository, wait_until};

use crate::bucket::{Bucket, is_download, is_listing, proxy, refusal};
use crate::{RUN, TO_FILES, ingest, records, text};

/// Leaves a reader extents of 96 KiB, or 120 KiB at the end of an object.
const RUN_SMALL: &str = "run ingest.yaml --memory 4MiB";

#[test]
fn every_format_and_compression_gives_what_the_file_source_does() {
    let bucket = Bucket::new();
    let from_files = ingest("{type: file, path: in}", TO_FILES, "");
    let samples = ["csv", "json", "jsonl.gz", "avro", "parquet"].map(|kind| format!("examples/formats/orders.{kind}"));
    let large = ["counted.parquet", "numbered.avro"].map(|name| format!("tests/formats/data/{name}"));
    let mut files: Vec<_> = (samples.iter().chain(&large))
        .map(|path| (path.rsplit('/').next().unwrap(), std::fs::read(repository().join(path)).unwrap()))
        .collect();
    files.push(("z.jsonl.zst", zstd::encode_all(&b"{\"z\": 1}\n"[..], 0).unwrap()));
    for (name, content) in files {
        from_files.write(&format!("in/{name}"), &content);
        bucket.put(name, content);
    }
    from_files.run(RUN).exits(0);
    let sandbox = ingest(&bucket.settings(""), TO_FILES, "");
    sandbox.run(RUN_SMALL).exits(0);
    assert!(sandbox.lines("out").len() > 17_000 && sandbox.lines("out") == from_files.lines("out"));
}

#[test]
fn a_paged_listing_gives_every_key_in_order_however_it_is_spelled() {
    let bucket = Bucket::new();
    let keys = ["a b", "a%20b", "a&<b>", "a+b", "a/b/c", "b?x=1#y", "c\u{1}", "d\r", "zé "];
    keys.iter().enumerate().for_each(|(index, key)| bucket.put(&format!("in/{key}"), index.to_string()));
    bucket.put("in/folder/", "");
    bucket.put("inner", "not under the prefix");
    let pages = Arc::new(AtomicUsize::new(0));
    let counted = pages.clone();
    let proxy = proxy(move |request| {
        let mut request = Some(request.clone()).filter(is_listing)?;
        counted.fetch_add(1, SeqCst);
        request.path += "&max-keys=2";
        Some(request.forward())
    });
    let sandbox = ingest(&bucket.settings_at(&proxy.endpoint(), "prefix: in/"), TO_FILES, "");
    sandbox.run(RUN).exits(0);
    assert_eq!(sandbox.lines("out"), crate::counted(keys.len()));
    assert_eq!(pages.load(SeqCst), 5);
}

#[test]
fn small_objects_are_fetched_many_at_once() {
    let bucket = Bucket::new();
    let all = records(0..40);
    all.iter().enumerate().for_each(|(index, record)| bucket.put(&format!("{index:02}"), record.clone()));
    let asked = AtomicUsize::new(0);
    let proxy = proxy(move |request| {
        if is_download(request) {
            asked.fetch_add(1, SeqCst);
            wait_until("all objects to be asked for, before any is given", || asked.load(SeqCst) >= 40);
        }
        None
    });
    let sandbox = ingest(&bucket.settings_at(&proxy.endpoint(), ""), TO_FILES, "");
    sandbox.run(RUN).exits(0);
    assert_eq!(sandbox.lines("out"), all);
}

#[test]
fn a_second_run_reads_only_new_and_replaced_objects() {
    let bucket = Bucket::new();
    ["b", "c", "d"].iter().for_each(|key| bucket.put(key, *key));
    let downloads = Arc::new(AtomicUsize::new(0));
    let counted = downloads.clone();
    let proxy = proxy(move |request| {
        counted.fetch_add(is_download(request).into(), SeqCst);
        None
    });
    let sandbox = ingest(&bucket.settings_at(&proxy.endpoint(), ""), TO_FILES, "");
    sandbox.run(RUN).exits(0);
    bucket.put("a", "new");
    bucket.put("c", "C");
    bucket.delete("d");
    assert!(!sandbox.run(RUN).exits(0).stderr.contains("gap"));
    // An object that was seen to be gone is a new one if it returns.
    bucket.put("d", "d");
    sandbox.run(RUN).exits(0);
    assert_eq!(sandbox.lines("out"), ["b", "c", "d", "new", "C", "d"]);
    assert_eq!(downloads.load(SeqCst), 6);
}

#[test]
fn following_finds_new_objects_and_never_reads_its_own_output() {
    let bucket = Bucket::new();
    let source = bucket.settings("follow: true, pollInterval: 100ms");
    let sandbox = ingest(&source, &bucket.settings("prefix: out, prefixByTime: '%Y', rollAge: 50ms"), "");
    let process = sandbox.start(RUN);
    process.wait_for_log(&format!("there is no object under s3://{}/", bucket.name));
    bucket.put("z", "first");
    process.wait_for_log("own output");
    bucket.put("out/zzz-of-somebody-else", "second");
    wait_until("the second object's record", || bucket.lines("out/2").len() >= 2);
    process.terminate().exits(0);
    assert_eq!(bucket.lines("out/2"), ["first", "second"]);
}

#[test]
fn an_unordered_object_is_cut_among_slices_and_the_cuts_hold() {
    let bucket = Bucket::new();
    let all = records(0..20_000);
    bucket.put("large.log", text(&all));
    let sandbox = ingest(&bucket.settings(""), TO_FILES, "ordered: false\nslices: 3");
    sandbox.run(RUN).exits(0);
    assert_eq!(sandbox.files("out").len(), 3);
    sandbox.write("ingest.yaml", format!("name: web\nsource: {}\nsink: {TO_FILES}\nslices: 2", bucket.settings("")));
    sandbox.run(RUN).exits(0);
    assert_eq!(count_duplicates(&sandbox.lines("out"), all), 0);
}

#[test]
fn a_large_object_is_fetched_once_in_ranges_and_resumed_where_it_stopped() {
    let bucket = Bucket::new();
    let all = records(0..40_000);
    bucket.put("large.log", text(&all));
    let bytes = Arc::new(AtomicUsize::new(0));
    let counted = bytes.clone();
    let proxy = proxy(move |request| {
        let reply = is_download(request).then(|| request.forward())?;
        assert!(request.headers.contains_key("if-match") && reply.body.len() <= 160 << 10);
        counted.fetch_add(reply.body.len(), SeqCst);
        Some(reply)
    });
    let source = bucket.settings_at(&proxy.endpoint(), "");
    let sandbox = ingest(&source, TO_FILES, "maxPerSecond: 10000");
    let process = sandbox.start(RUN_SMALL);
    sandbox.wait_for_lines("out", 15_000);
    process.terminate().exits(0);
    sandbox.run(RUN_SMALL).exits(0);
    assert!(sandbox.lines("out") == all);
    assert!(bytes.load(SeqCst) < 4_000_000 + (640 << 10), "{bytes:?} bytes were fetched");
}

#[test]
fn the_short_end_of_an_object_takes_no_request_of_its_own() {
    let (bucket, all) = (Bucket::new(), records(0..1100));
    bucket.put("a.log", text(&all));
    let proxy = proxy(|request| request.headers.contains_key("range").then(|| refusal(403, "InvalidObjectState")));
    let sandbox = ingest(&bucket.settings_at(&proxy.endpoint(), ""), TO_FILES, "");
    sandbox.run(RUN_SMALL).exits(0);
    assert!(sandbox.lines("out") == all);
}

#[test]
fn a_damaged_object_fails_the_run_by_name_after_the_others() {
    let bucket = Bucket::new();
    let packed = zstd::encode_all(text(&records(0..10_000)).as_bytes(), 0).unwrap();
    bucket.put("a.log.zst", &packed[..packed.len() - 9]);
    bucket.put("b.jsonl", "not JSON\n{}\n");
    let sandbox = ingest(&bucket.settings(""), TO_FILES, "");
    sandbox.run(RUN).exits(1).says(&format!("s3://{}/a.log.zst", bucket.name)).says("truncated");
    let delivered = sandbox.lines("out");
    let (last, whole) = delivered.split_last().unwrap();
    assert!(last == "{}" && whole.len() > 5000 && records(0..10_000).starts_with(whole));
    let position = &sandbox.dead_letters("web")[0].position;
    assert_eq!((&position["file"], &position["line"]), (&format!("s3://{}/b.jsonl", bucket.name).into(), &1.into()));
}

#[test]
fn a_prefix_that_matches_nothing_fails_the_run() {
    let bucket = Bucket::new();
    bucket.put("logs/a", "a");
    let sandbox = ingest(&bucket.settings("prefix: lgos/"), TO_FILES, "");
    sandbox.run(RUN).exits(1).says(&format!("there is no object under s3://{}/lgos/", bucket.name));
}
