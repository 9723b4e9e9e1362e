//! Files that grow, rotate and appear while they are followed.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::symlink;

use rustix::process::Signal;
use slicework_harness::{Process, Sandbox, count_duplicates, wait_until};

use crate::{RUN, append, ingest, lines, rename, start_after, text};

/// Follows `path`, and waits until the first five lines, in `in/app.log`, have arrived.
fn follow(path: &str, more: &str) -> (Sandbox, Process) {
    let sandbox = ingest(&format!("path: '{path}', follow: true"), more);
    sandbox.write("in/app.log", text(0..5));
    let run = sandbox.start(RUN);
    sandbox.wait_for_lines("out", 5);
    (sandbox, run)
}

/// Makes several changes look like one.
fn while_frozen(run: &Process, change: impl FnOnce()) {
    run.signal(Signal::STOP);
    change();
    run.signal(Signal::CONT);
}

#[track_caller]
fn assert_ends_with_just(sandbox: &Sandbox, run: Process, numbers: Range<usize>) {
    sandbox.wait_for_lines("out", numbers.len());
    let finished = run.terminate().exits(0);
    assert!(!finished.stderr.contains("gap"), "{}", finished.stderr);
    assert_eq!(sandbox.lines("out"), lines(numbers));
}

#[test]
fn it_waits_for_a_first_file_and_says_so() {
    let sandbox = ingest("path: 'in/*/*.log', follow: true", "slices: 1");
    let run = sandbox.start(RUN);
    run.wait_for_log("no file matches in/*/*.log");
    sandbox.write("in/new/a.log", text(0..5));
    assert_ends_with_just(&sandbox, run, 0..5);
}

#[test]
fn a_half_written_line_is_held_until_it_is_whole_also_across_a_restart() {
    let (sandbox, run) = follow("in", "");
    let more = text(5..7);
    append(&sandbox, "in/app.log", &more[..150]);
    assert_ends_with_just(&sandbox, run, 0..6);
    let run = sandbox.start(RUN);
    run.wait_until_idle();
    append(&sandbox, "in/app.log", &more[150..]);
    assert_ends_with_just(&sandbox, run, 0..7);
}

#[test]
fn a_file_rotated_with_bytes_unread_is_finished_before_its_successor() {
    for (path, rotated) in
        [("in/app.log", "in/app.log.1"), ("in", "in/app.log.1"), ("in", "in/z.log"), ("in", "elsewhere")]
    {
        let (sandbox, run) = follow(path, "");
        while_frozen(&run, || {
            append(&sandbox, "in/app.log", text(5..10));
            rename(&sandbox, "in/app.log", rotated);
            sandbox.write("in/app.log", text(10..15));
        });
        assert_ends_with_just(&sandbox, run, 0..15);
    }
}

#[test]
fn a_rotated_file_is_followed_while_its_writer_lingers_and_its_last_line_needs_no_newline() {
    let (sandbox, run) = follow("in/app.log", "");
    rename(&sandbox, "in/app.log", "in/app.log.1");
    sandbox.write("in/app.log", text(5..6));
    sandbox.wait_for_lines("out", 6);
    append(&sandbox, "in/app.log.1", text(6..8).trim_end());
    assert_ends_with_just(&sandbox, run, 0..8);
}

#[test]
fn a_file_deleted_with_bytes_unread_is_finished() {
    let (sandbox, run) = follow("in", "");
    while_frozen(&run, || {
        append(&sandbox, "in/app.log", text(5..10));
        fs::remove_file(sandbox.path("in/app.log")).unwrap();
    });
    assert_ends_with_just(&sandbox, run, 0..10);
}

#[test]
fn a_file_rotated_behind_a_symlink_while_nothing_ran_is_finished() {
    let sandbox = ingest("path: current.log, follow: true", "");
    sandbox.write("in/0.log", text(0..5));
    symlink("in/0.log", sandbox.path("current.log")).unwrap();
    assert_ends_with_just(&sandbox, sandbox.start(RUN), 0..5);
    append(&sandbox, "in/0.log", text(5..10));
    rename(&sandbox, "in/0.log", "in/0.log.20270101");
    sandbox.write("in/0.log", text(10..15));
    assert_ends_with_just(&sandbox, sandbox.start(RUN), 0..15);
}

#[test]
fn a_file_truncated_and_rewritten_is_read_from_its_start_once_at_any_length() {
    let (sandbox, run) = follow("in", "");
    for numbers in [5..10, 10..12, 12..40] {
        while_frozen(&run, || sandbox.write("in/app.log", text(numbers.clone())));
        sandbox.wait_for_lines("out", numbers.end);
    }
    assert_ends_with_just(&sandbox, run, 0..40);
}

#[test]
fn copytruncate_loses_and_repeats_nothing_whether_or_not_the_glob_matches_the_copy() {
    for path in ["in/app.log*", "in/app.log"] {
        let (sandbox, run) = follow(path, "");
        for start in [5, 15, 25] {
            while_frozen(&run, || {
                append(&sandbox, "in/app.log", text(start..start + 5));
                let _ = fs::rename(sandbox.path("in/app.log.1"), sandbox.path("in/app.log.2"));
                fs::copy(sandbox.path("in/app.log"), sandbox.path("in/app.log.1")).unwrap();
                sandbox.write("in/app.log", text(start + 5..start + 10));
            });
            sandbox.wait_for_lines("out", start + 10);
        }
        assert_ends_with_just(&sandbox, run, 0..35);
    }
}

#[test]
fn a_copy_that_is_seen_before_its_log_is_truncated_is_not_read_again_by_any_slice() {
    let sandbox = ingest("path: in, follow: true", "slices: 4");
    let log = |n: usize| format!("in/app{n}.log");
    (0..8).for_each(|n| sandbox.write(&log(n), text(n..n + 1)));
    let run = sandbox.start(RUN);
    sandbox.wait_for_lines("out", 8);
    for n in 0..8 {
        fs::copy(sandbox.path(log(n)), sandbox.path(log(n) + ".1")).unwrap();
    }
    sandbox.write("in/seen.log", text(8..9));
    sandbox.wait_for_lines("out", 9);
    (0..8).for_each(|n| append(&sandbox, &log(n), text(n + 9..n + 10)));
    sandbox.wait_for_lines("out", 17);
    (0..8).for_each(|n| sandbox.write(&log(n), text(n + 17..n + 18)));
    sandbox.wait_for_lines("out", 25);
    run.terminate().exits(0);
    sandbox.write("ingest.yaml", crate::definition("path: in", "slices: 4"));
    sandbox.run(RUN).exits(0);
    assert_eq!(count_duplicates(&sandbox.lines("out"), lines(0..25)), 0);
}

#[test]
fn bytes_truncated_unread_are_reported_as_a_gap() {
    let sandbox = ingest("path: app.log, follow: true", "maxPerSecond: 200");
    sandbox.write("app.log", text(0..50_000));
    let run = sandbox.start(RUN);
    sandbox.wait_for_lines("out", 1);
    sandbox.write("app.log", "anew\n");
    run.wait_for_log("app.log was truncated with");
    wait_until("the new content", || sandbox.lines("out").pop().is_some_and(|line| line == "anew"));
}

#[test]
fn a_backlog_in_one_file_does_not_starve_another() {
    let sandbox = ingest("path: in, follow: true", "slices: 1\nmaxPerSecond: 500");
    sandbox.write("in/a.log", text(0..100_000));
    let _run = sandbox.start(RUN);
    sandbox.wait_for_lines("out", 1);
    sandbox.write("in/b.log", "quiet\n");
    wait_until("the quiet file's line", || sandbox.lines("out").contains(&"quiet".into()));
}

#[test]
fn a_damaged_file_is_named_while_the_others_flow_and_is_read_once_mended() {
    let (sandbox, run) = follow("in", "");
    sandbox.write("in/a.gz", b"\x1f\x8b\x08 is all that is right about this file");
    run.wait_for_log("waiting: in/a.gz");
    append(&sandbox, "in/app.log", text(5..10));
    sandbox.wait_for_lines("out", 10);
    sandbox.write("in/a.gz", crate::sink::gzip(text(10..15).as_bytes()));
    run.wait_for_log("running again");
    assert_ends_with_just(&sandbox, run, 0..15);
}

#[test]
fn far_more_files_than_descriptors_are_followed() {
    let sandbox = ingest("path: in, follow: true", "slices: 2");
    (0..1000).for_each(|n| sandbox.write(&format!("in/{n}.log"), text(n..n + 1)));
    let run = start_after(&sandbox, "ulimit -n 64");
    sandbox.wait_for_lines("out", 1000);
    (0..1000).for_each(|n| append(&sandbox, &format!("in/{n}.log"), text(n + 1000..n + 1001)));
    sandbox.wait_for_lines("out", 2000);
    run.terminate().exits(0);
    assert_eq!(count_duplicates(&sandbox.lines("out"), lines(0..2000)), 0);
}

#[test]
fn far_more_slices_than_descriptors_notice_new_files_and_lines() {
    let sandbox =
        Sandbox::with_ingest("name: f\nsource: {type: file, path: in, follow: true}\nsink: stdout\nslices: 300");
    let run = start_after(&sandbox, "ulimit -n 128");
    run.wait_for_log("no file matches in");
    (0..10).for_each(|n| sandbox.write(&format!("in/{n}.log"), text(n..n + 1)));
    wait_until("the new files", || run.stdout().lines().count() >= 10);
    (0..10).for_each(|n| append(&sandbox, &format!("in/{n}.log"), text(n + 10..n + 11)));
    wait_until("the new lines", || run.stdout().lines().count() >= 20);
    assert_eq!(count_duplicates(&run.terminate().exits(0).lines(), lines(0..20)), 0);
}

#[test]
fn a_log_that_is_first_seen_between_its_copy_and_its_truncation_arrives_once() {
    let sandbox = ingest("path: in, follow: true", "");
    sandbox.write("in/app.log", text(0..100));
    fs::copy(sandbox.path("in/app.log"), sandbox.path("in/app.log.1")).unwrap();
    let run = sandbox.start(RUN);
    sandbox.wait_for_lines("out", 100);
    sandbox.write("in/app.log", text(100..110));
    wait_until("the new lines", || sandbox.lines("out").contains(&lines(109..110)[0]));
    run.wait_until_idle();
    run.terminate().exits(0);
    assert_eq!(count_duplicates(&sandbox.lines("out"), lines(0..110)), 0);
}

#[test]
fn busy_logs_that_rotate_at_random_across_restarts_arrive_once() {
    for (seed, copies) in [(1, false), (2, true)] {
        let sandbox = ingest("path: in, follow: true", "slices: 3");
        let log = |n: usize| format!("in/app{n}.log");
        (0..3).for_each(|n| sandbox.write(&log(n), ""));
        let (mut random, mut run, mut count) = (fastrand::Rng::with_seed(seed), sandbox.start(RUN), 0);
        for step in 0..1500 {
            let (log, more) = (log(random.usize(0..3)), random.usize(1..60));
            append(&sandbox, &log, text(count..count + more));
            count += more;
            match random.u32(0..100) {
                0..4 => {
                    let rotate = if copies { |a, b| fs::copy(a, b).map(drop) } else { fs::rename };
                    rotate(sandbox.path(&log), sandbox.path(format!("{log}.{step}"))).unwrap();
                    sandbox.write(&log, "");
                }
                4..8 => wait_until("the reader", || sandbox.bytes_in("out") >= 99 * count as u64),
                8 if step > 100 => {
                    run.terminate();
                    run = sandbox.start(RUN);
                }
                _ => {}
            }
        }
        sandbox.wait_for_lines("out", count);
        run.wait_until_idle();
        run.terminate().exits(0);
        assert_eq!(count_duplicates(&sandbox.lines("out"), lines(0..count)), 0, "seed {seed}");
    }
}
