use std::time::Duration;

use serde_json::json;
use slicework_connector::config::Size;
use slicework_connector::{Batch, Context, Progress};
use slicework_timeseries::{Event, Partition, PartitionSize, Plan, Policy, Query, ReadOptions, Reader, Routing, Stage};

use crate::support::*;

const THRESHOLD: u64 = 100_000;

/// A partition of about 300 KB that a read has found wide, beside an ordinary one.
struct Wide {
    space: Space,
    events: Vec<Event>,
    partition: Partition,
    reader: Reader,
}

fn policy() -> Policy {
    Policy {
        partition_size: PartitionSize { min: Size(4000), max: Size(20_000) },
        max_children: 8,
        ..Policy::default()
    }
}

fn options(routing: Routing) -> ReadOptions {
    ReadOptions { routing, split_threshold: THRESHOLD, memory_bytes: 128 << 10, ..ReadOptions::default() }
}

impl Wide {
    async fn new(keyspace: &str) -> Self {
        let space = Space::named(keyspace);
        let bytes = |id| if id % 100 == 50 { 10_000 } else { 200 };
        let events = Vec::from_iter((0..1000).map(|id| event("hot", days_ago(5) + id / 7, id, bytes(id))));
        space.write(json!({}), &[&events[..], &[event("cold", days_ago(5), 0, 0)]].concat()).await;
        let reader = space.reader(options(Routing::On)).await;
        read(&reader, Query::of(["hot", "cold"])).await;
        let [partition] = <[_; 1]>::try_from(reader.wide_partitions().await.unwrap()).unwrap();
        Self { space, events, partition, reader }
    }

    async fn stage(&self) -> Stage {
        self.reader.stage(&self.partition).await.unwrap().unwrap()
    }

    async fn advance_to(&self, stage: &str) {
        let worker = self.space.worker(policy()).await;
        while self.stage().await.name() != stage {
            assert!(worker.step(&self.partition).await.unwrap(), "it ended at {:?}", self.stage().await);
        }
    }

    async fn plan(&self) -> Plan {
        match self.stage().await {
            Stage::Copying(plan, _) | Stage::Checking(plan, _) | Stage::Complete(plan) => plan,
            stage => panic!("no plan in {stage:?}"),
        }
    }

    /// Checks a read of all and one of a part, and says whether they went to the children.
    async fn is_read_from_children(&self) -> bool {
        self.reader.refresh().await.unwrap();
        let before = self.reader.counts();
        assert_same(&read(&self.reader, Query::of(["hot"])).await, &self.events);
        let part =
            Query { from: Some(self.events[70].time()), to: Some(self.events[280].time()), ..Query::of(["hot"]) };
        assert_same(&read(&self.reader, part).await, &self.events[70..280]);
        assert_eq!(self.reader.counts().fallbacks, before.fallbacks);
        self.reader.counts().routed > before.routed
    }

    /// A reader that has cached the plan of the complete split, and never refreshes.
    async fn reader_with_the_plan(&self) -> Reader {
        let reader = self.space.reader(ReadOptions { refresh: Duration::MAX, ..options(Routing::On) }).await;
        read(&reader, Query::of(["hot"])).await;
        assert_eq!(reader.counts().routed, 1);
        reader
    }

    fn children_table(&self) -> String {
        format!("split_events_{}", timestamp(days_ago(5)).strftime("%Y%m%d_000000"))
    }

    /// Runs `change`, whose `TABLE` and `ROW` stand for the copy of the event with `id`.
    async fn tamper(&self, id: usize, change: &str) {
        let (session, table) = (self.space.session().await, self.children_table());
        let find = format!("SELECT event_bucket FROM {table} WHERE id = '{id}' ALLOW FILTERING");
        let found = session.query_unpaged(find, ()).await.unwrap().into_rows_result().unwrap();
        let Plan { first_child, children, .. } = self.plan().await;
        let mut buckets = found.rows::<(i64,)>().unwrap().map(|row| row.unwrap().0);
        let child = buckets.find(|child| (first_child..first_child + children).contains(child)).unwrap();
        let (bucket, time, length) = (days_ago(5), self.events[id].position.time, id.to_string().len());
        let row = format!(
            "series = 'hot' AND time_bucket = {bucket} AND event_bucket = {child} \
             AND time = {time} AND id_length = {length} AND id = '{id}'"
        );
        session.query_unpaged(change.replace("TABLE", &table).replace("ROW", &row), ()).await.unwrap();
    }

    async fn verify_as_a_source(&self, preview: bool) -> Batch {
        let source = self.space.source(json!({"verify": true})).unwrap();
        let slices = source.plan(4, &[]).await.unwrap();
        let mut reader = source.open(&slices[0], Progress::default(), Context { preview, ..context() }).await.unwrap();
        let batch = reader.read(PAGE).await.unwrap().unwrap();
        assert!(reader.read(PAGE).await.unwrap().is_none());
        batch
    }
}

#[tokio::test]
async fn a_read_is_the_same_before_a_split_at_each_checkpoint_and_after_it() {
    let wide = Wide::new("identical").await;
    let (worker, mut stages) = (wide.space.worker(policy()).await, Vec::new());
    let mut across = wide.reader.replay(Query::of(["hot"]));
    let first_page = across.next_page(PAGE).await.unwrap().unwrap();
    loop {
        let stage = wide.stage().await.name();
        assert_eq!(wide.is_read_from_children().await, stage == "complete");
        stages.push(stage);
        if !worker.step(&wide.partition).await.unwrap() {
            break;
        }
    }
    assert!(stages.len() > 10, "{stages:?}");
    stages.dedup();
    assert_eq!(stages, ["wide", "planning", "copying", "checking", "complete"]);
    assert_eq!(wide.plan().await.children, 8);
    // A read that began before the split, carried on in the children and in the original.
    assert_same(&[first_page.clone(), read(&wide.reader, across.rest().clone()).await].concat(), &wide.events);
    assert_same(&[first_page, finish(&mut across).await].concat(), &wide.events);

    // Only a hit of the filter is looked up, and only once.
    let reader = wide.space.reader(ReadOptions { refresh: Duration::MAX, ..options(Routing::On) }).await;
    for (series, lookups) in [("cold", 0), ("hot", 1), ("hot", 1)] {
        read(&reader, Query::of([series])).await;
        assert_eq!(reader.counts().lookups, lookups);
    }
    let unrouted = wide.space.reader(options(Routing::Off)).await;
    assert_same(&read(&unrouted, Query::of(["hot"])).await, &wide.events);
    assert_eq!(unrouted.counts(), Default::default());
}

#[tokio::test]
async fn a_partition_is_not_reported_by_a_preview_nor_split_while_it_can_change() {
    let space = Space::named("mutable");
    space.write(json!({}), &[event("hot", now(), 0, 2 * THRESHOLD as usize)]).await;
    let (source, reader) = (
        space.source(json!({"series": "hot", "splitThreshold": THRESHOLD})).unwrap(),
        space.reader(options(Routing::On)).await,
    );
    for (preview, reported) in [(true, 0), (false, 1)] {
        let (slices, context) = (source.plan(1, &[]).await.unwrap(), Context { preview, ..context() });
        source.open(&slices[0], Progress::default(), context).await.unwrap().read(PAGE).await.unwrap();
        assert_eq!(reader.wide_partitions().await.unwrap().len(), reported);
    }
    space.worker(policy()).await.split_all().await.unwrap();
    assert_eq!(reader.stage(&reader.wide_partitions().await.unwrap()[0]).await.unwrap(), Some(Stage::Wide));
}

#[tokio::test]
async fn two_workers_that_are_killed_again_and_again_carry_one_split_through() {
    let wide = Wide::new("killed").await;
    let small_steps = Policy { partition_size: PartitionSize { min: Size(1000), max: Size(5000) }, ..policy() };
    let workers = [wide.space.worker(small_steps).await, wide.space.worker(small_steps).await];
    let reader = wide.space.reader(ReadOptions { refresh: Duration::from_millis(50), ..options(Routing::On) }).await;
    let (mut kills, mut attempts) = (0, Vec::new());
    // Read once a round, as the last write of a killed worker may land at any time.
    let mut before = wide.stage().await;
    while before.name() != "complete" {
        let what = format!("a checkpoint after {before:?}");
        let work = async |index: usize| loop {
            let _ = workers[index].split_all().await;
        };
        // Both are dropped in the middle of whatever follows a checkpoint.
        tokio::select! {
            _ = async { tokio::join!(work(0), work(1)) } => unreachable!(),
            () = until(&what, async || wide.stage().await != before) => kills += 1,
        }
        before = wide.stage().await;
        match &before {
            Stage::Copying(plan, _) | Stage::Checking(plan, _) | Stage::Complete(plan) => {
                attempts.push(plan.first_child)
            }
            Stage::Planning(_) => assert!(attempts.is_empty(), "it started over"),
            stage => panic!("{stage:?}"),
        }
    }
    attempts.dedup();
    assert!(kills >= 3 && attempts.len() == 1, "{kills} kills, and children from {attempts:?}");
    assert_eq!(wide.reader.verify(&wide.partition).await.unwrap().unwrap().compared, 1000);
    // It finds out by itself.
    let is_routed = async || {
        assert_same(&read(&reader, Query::of(["hot"])).await, &wide.events);
        reader.counts().routed > 0
    };
    until("the filter to be refreshed", is_routed).await;
}

#[tokio::test]
async fn a_corrupted_copy_is_never_routed_to() {
    let wide = Wide::new("corrupted").await;
    for (id, corruption) in [
        (7, "UPDATE TABLE SET data = 0x00 WHERE ROW"),
        (999, "DELETE FROM TABLE WHERE ROW"),
        (150, "DELETE large_data FROM TABLE WHERE ROW"),
    ] {
        wide.advance_to("checking").await;
        wide.tamper(id, corruption).await;
        wide.space.worker(policy()).await.split_all().await.unwrap();
        assert_eq!(wide.stage().await.name(), "failed", "{corruption}");
        assert!(!wide.is_read_from_children().await);
        // Without its row, the next read reports it afresh.
        wide.space.cql("TRUNCATE splits").await;
        assert!(!wide.is_read_from_children().await);
    }
    wide.advance_to("complete").await;
    assert!(wide.is_read_from_children().await);
}

#[tokio::test]
async fn later_damage_is_counted_in_shadow_and_withdrawn_by_the_offline_check() {
    let wide = Wide::new("damaged").await;
    wide.advance_to("complete").await;
    let shadow = wide.space.reader(options(Routing::Shadow)).await;
    assert_same(&read(&shadow, Query::of(["hot"])).await, &wide.events);
    assert_eq!((shadow.counts().shadowed, shadow.counts().differences), (1, 0));
    let sound = wide.verify_as_a_source(false).await;
    let record: serde_json::Value = serde_json::from_slice(sound.records.get(0).unwrap()).unwrap();
    assert_eq!((&record["stage"], &record["compared"], sound.flaws.len()), (&json!("complete"), &json!(1000), 0));

    // The original has what a child lacks.
    wide.tamper(150, "DELETE large_data FROM TABLE WHERE ROW").await;
    assert!(wide.is_read_from_children().await);
    wide.tamper(7, "UPDATE TABLE SET data = 0x00 WHERE ROW").await;
    wide.tamper(0, "DELETE FROM TABLE WHERE ROW").await;
    let extra = format!("'hot', {0}, {1}, {0} + 9999, 1, 'x'", days_ago(5), wide.plan().await.first_child);
    let columns = "series, time_bucket, event_bucket, time, id_length, id";
    wide.space.cql(&format!("INSERT INTO {} ({columns}) VALUES ({extra})", wide.children_table())).await;
    assert_same(&read(&shadow, Query::of(["hot"])).await, &wide.events);
    assert_eq!((shadow.counts().routed, shadow.counts().differences), (0, 4));

    let open_reader = wide.reader_with_the_plan().await;
    for (preview, stage) in [(true, "complete"), (false, "failed")] {
        let reason = &wide.verify_as_a_source(preview).await.flaws[0].reason;
        assert!(reason.contains("4 of 1001 events"), "{reason}");
        assert_eq!(wide.stage().await.name(), stage);
    }
    assert_same(&read(&open_reader, Query::of(["hot"])).await, &wide.events);
    assert!(!wide.is_read_from_children().await);
}

#[tokio::test]
async fn a_read_whose_children_fail_carries_on_in_the_original() {
    let wide = Wide::new("fallback").await;
    wide.advance_to("complete").await;
    wide.reader.refresh().await.unwrap();
    let mut replay = wide.reader.replay(Query::of(["hot"]));
    let first_page = replay.next_page(PAGE).await.unwrap().unwrap();
    wide.space.cql(&format!("DROP TABLE {}", wide.children_table())).await;
    assert_same(&[first_page, finish(&mut replay).await].concat(), &wide.events);
    assert_eq!((wide.reader.counts().routed, wide.reader.counts().fallbacks), (1, 1));
    assert_eq!(wide.verify_as_a_source(false).await.flaws.len(), 1);
}

#[tokio::test]
async fn a_late_event_at_any_stage_starts_the_split_over_and_is_not_lost() {
    let mut wide = Wide::new("late").await;
    // To this writer, as to one with a slow clock, the partition is still open.
    let mut writer = wide.space.writer(json!({})).await;
    for (nth, stage) in ["planning", "copying", "checking", "complete"].into_iter().enumerate() {
        wide.advance_to(stage).await;
        let late = event("hot", days_ago(5) + HOUR, nth, 0);
        assert_eq!(send(&mut *writer, std::slice::from_ref(&late)).await, []);
        wide.events.push(late);
        assert_eq!(wide.stage().await, Stage::Wide);
        assert!(!wide.is_read_from_children().await);
    }
    wide.advance_to("complete").await;
    assert!(wide.is_read_from_children().await);
}

#[tokio::test]
async fn a_reader_that_has_cached_a_plan_finds_a_late_event_as_soon_as_it_is_confirmed() {
    let mut wide = Wide::new("cached").await;
    let mut writer = wide.space.writer(json!({})).await;
    for (nth, is_redelivered) in [false, true].into_iter().enumerate() {
        wide.advance_to("complete").await;
        let reader = wide.reader_with_the_plan().await;
        if is_redelivered {
            // As a writer leaves it that is killed just after it has started the split over.
            let day = days_ago(5);
            let row = format!("time_slice = {day} AND series = 'hot' AND time_bucket = {day} AND event_bucket = 0");
            let start = r#"stage = 'wide', checkpoint = '"wide"'"#;
            wide.space.cql(&format!("UPDATE splits SET {start} WHERE {row} IF EXISTS")).await;
            assert_eq!(wide.stage().await, Stage::Wide);
        }
        let late = event("hot", days_ago(5) + HOUR, nth, 0);
        assert_eq!(send(&mut *writer, std::slice::from_ref(&late)).await, []);
        wide.events.push(late);
        assert_same(&read(&reader, Query::of(["hot"])).await, &wide.events);
    }
}

#[tokio::test]
async fn a_replay_of_too_many_series_for_a_page_of_each_child_reads_the_original() {
    let wide = Wide::new("crowded").await;
    wide.advance_to("complete").await;
    let reader = wide.reader_with_the_plan().await;
    assert_same(&read(&reader, Query::of(["hot", "a", "b", "c"])).await, &wide.events);
    assert_eq!(reader.counts().routed, 1);
}

#[tokio::test]
async fn a_split_between_two_runs_is_not_taken_for_late_events() {
    let (wide, hot, mut progress) = (Wide::new("between_runs").await, json!({"series": "hot"}), Progress::default());
    assert_eq!(crate::resuming::run(&wide.space, &hot, &mut progress, usize::MAX).await.len(), wide.events.len());
    wide.advance_to("complete").await;
    assert!(wide.is_read_from_children().await);
    assert!(crate::resuming::run(&wide.space, &hot, &mut progress, usize::MAX).await.is_empty());
}
