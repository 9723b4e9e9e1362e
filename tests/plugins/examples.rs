//! `plugin test`, the example plugins, and the guide.

use std::process::Command;

use slicework_harness::{Process, Sandbox};

use crate::{RUN, checked_in, ingest, numbers, plug_in, write_program};

fn with_examples() -> Sandbox {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(checked_in("examples/plugins"), sandbox.path("plugins")).unwrap();
    sandbox
}

fn sql(sandbox: &Sandbox, script: &str) {
    let mut python = Command::new("python3");
    python.args(["-c", "import sqlite3, sys; sqlite3.connect('shop?.db').executescript(sys.argv[1])", script]);
    python.current_dir(sandbox.path(""));
    Process::spawn(python).wait().exits(0);
}

#[test]
fn the_example_source_is_short_and_conforms() {
    let sandbox = with_examples();
    sandbox.run("plugin test plugins/slicework-source-sqlite").exits(0).says("conforms");
    assert!(std::fs::read_to_string(sandbox.path("plugins/slicework-source-sqlite")).unwrap().lines().count() < 80);
}

#[test]
fn the_example_source_reads_a_table_and_then_only_its_new_rows() {
    let (sandbox, settings) = (with_examples(), r#"path: 'shop?.db', table: 'my "orders"'"#);
    sql(&sandbox, r#"CREATE TABLE [my "orders"] (item, seal); INSERT INTO [my "orders"] VALUES ('tea', x'00ff')"#);
    sandbox.write("ingest.yaml", ingest("sqlite", settings, ""));
    sandbox.run(RUN).exits(0);

    sandbox.write("ingest.yaml", ingest("sqlite", &format!("{settings}, follow: true"), ""));
    let following = sandbox.start(RUN);
    for (count, item) in [(2, "jam"), (3, "oil")] {
        sql(&sandbox, &format!(r#"INSERT INTO [my "orders"] VALUES ('{item}', NULL)"#));
        sandbox.wait_for_lines("out", count);
    }
    following.terminate().exits(0);
    let rows = [r#"{"item":"tea","seal":"00ff"}"#, r#"{"item":"jam","seal":null}"#, r#"{"item":"oil","seal":null}"#];
    assert_eq!(sandbox.lines("out"), rows);
}

#[test]
fn the_example_source_fails_rather_than_miss_a_row_whose_rowid_is_reused() {
    for (key, is_safe) in [("INTEGER PRIMARY KEY", false), ("INTEGER PRIMARY KEY AUTOINCREMENT", true)] {
        let sandbox = with_examples();
        sql(&sandbox, &format!("CREATE TABLE t (id {key}, item); INSERT INTO t (item) VALUES ('tea'), ('jam')"));
        sandbox.write("ingest.yaml", ingest("sqlite", "path: 'shop?.db', table: t", "slices: 1"));
        sandbox.run(RUN).exits(0);
        // The last row comes back as it was, so it alone would not tell.
        sql(&sandbox, "DELETE FROM t; INSERT INTO t (item) VALUES ('oil'), ('jam')");
        if !is_safe {
            sandbox.run(RUN).exits(1).says("rowids may be reused");
            sandbox.run(&format!("{RUN} --restart")).exits(0);
        }
        sandbox.run(RUN).exits(0);
        assert_eq!(sandbox.lines("out").iter().filter(|row| row.contains("oil")).count(), 1);
    }
}

#[test]
fn the_example_sink_conforms_and_holds_a_repeated_record_once() {
    let sandbox = with_examples();
    sandbox.run("plugin test plugins/slicework-sink-sqlite").exits(0).says("conforms");

    let sink = "{type: sqlite, path: copy.db, table: n}";
    sandbox.write("ingest.yaml", format!("{{name: n, source: {{type: number, count: 3}}, sink: {sink}}}"));
    sandbox.run(RUN).exits(0);
    sandbox.run(&format!("{RUN} --restart")).exits(0);
    sandbox.write("ingest.yaml", ingest("sqlite", "path: copy.db, table: n", "transform: .record | tonumber"));
    sandbox.run(RUN).exits(0);
    assert_eq!(sandbox.lines("out"), numbers(3));
}

#[test]
fn the_guide_leads_to_a_source_that_conforms() {
    let guide = std::fs::read_to_string(checked_in("docs/plugins.md")).unwrap();
    let block = |language: &str| guide.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let sandbox = Sandbox::with_ingest(block("yaml"));
    write_program(&sandbox, "plugins/slicework-source-days", block("python"));
    sandbox.run("plugin test plugins/slicework-source-days").exits(0);
    assert_eq!(sandbox.run(RUN).exits(0).stdout, block("json"));
}

#[test]
fn endless_sources_of_the_other_resume_kinds_conform() {
    let sandbox = Sandbox::new();
    plug_in(&sandbox, &["source-queue", "source-fleeting"]);
    sandbox.run("plugin test plugins/slicework-source-queue").exits(0);
    sandbox.run("plugin test plugins/slicework-source-fleeting").exits(0);
}

#[test]
fn plugin_test_says_which_promise_is_broken() {
    let sandbox = Sandbox::new();
    plug_in(&sandbox, &["source-forgetful", "source-greedy", "source-ancient", "sink-leaky"]);
    let test = |name: &str| sandbox.run(&format!("plugin test plugins/slicework-source-{name}"));
    test("forgetful").exits(1).says("failed: reopening after a commit gives the rest").says("is missing");
    test("greedy").exits(1).says("`maxBytes`");
    test("ancient").exits(1).says("this slicework speaks 1");
    test("absent").exits(2);
    sandbox.run("plugin test plugins/slicework-sink-leaky").exits(1).says("failed: confirmed records are there");
}
