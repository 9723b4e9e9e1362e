use serde_json::{Value, json};
use slicework_connector::{Mark, Progress};
use slicework_timeseries::Event;

use crate::support::*;

const WHOLE: usize = usize::MAX;

/// Opens the source, and commits up to so many batches.
pub async fn run(space: &Space, settings: &Value, progress: &mut Progress, batches: usize) -> Vec<Vec<u8>> {
    let source = space.source(settings.clone()).unwrap();
    let slices = source.plan(1, &[]).await.unwrap();
    let mut reader = source.open(&slices[0], progress.clone(), context()).await.unwrap();
    let mut records = Vec::new();
    for _ in 0..batches {
        let Some(batch) = reader.read(PAGE).await.unwrap() else { break };
        records.extend(batch.records.iter().flatten().map(<[u8]>::to_vec));
        progress.merge(batch.progress);
    }
    records
}

fn data(events: &[Event]) -> Vec<Vec<u8>> {
    events.iter().map(|event| event.data.to_vec()).collect()
}

fn events() -> Vec<Event> {
    Vec::from_iter((0..200).map(|id| event("s", days_ago(2) + id * SECOND, id, 0)))
}

/// The event `x`, at nearly the time of the first of [`events`].
async fn write_an_hour_ago(space: &Space) {
    let day = days_ago(2);
    space.write(json!({}), &[event("other", day, 0, 0)]).await;
    let insert = format!(
        "INSERT INTO events_{} (series, time_bucket, event_bucket, time, id_length, id, size, data) \
         VALUES ('s', {day}, 0, {}, 1, 'x', 1, 0x78) USING TIMESTAMP {}",
        timestamp(day).strftime("%Y%m%d_000000"),
        day + 1,
        (now() - HOUR) / 1000
    );
    space.cql(&insert).await;
}

#[tokio::test]
async fn an_event_that_arrives_behind_the_cursor_comes_with_the_next_run() {
    let (space, all, mut progress) = (Space::named("behind"), json!({"series": "s"}), Progress::default());
    let late = [event("s", days_ago(2) + 1, "during", 0), event("s", days_ago(9), "since", 5000)];
    space.write(json!({}), &events()).await;
    let mut read = run(&space, &all, &mut progress, 1).await;
    space.write(json!({}), &late[..1]).await;
    read.extend(run(&space, &all, &mut progress, WHOLE).await);
    assert!(data(&events()).iter().chain(&data(&late[..1])).all(|record| read.contains(record)));
    assert!(run(&space, &all, &mut progress, WHOLE).await.is_empty());

    // Neither a run that leaves out its time nor one that is cut short passes over it.
    space.write(json!({}), &late[1..]).await;
    assert!(run(&space, &json!({"series": "s", "to": days_ago(10)}), &mut progress, WHOLE).await.is_empty());
    run(&space, &all, &mut progress, 1).await;
    assert!(run(&space, &all, &mut progress, WHOLE).await.contains(&late[1].data.to_vec()));
    assert!(run(&space, &all, &mut progress, WHOLE).await.is_empty());
}

#[tokio::test]
async fn events_that_were_written_long_before_a_run_do_not_come_again_with_a_late_one() {
    let (space, all, mut progress) = (Space::named("settled"), json!({"series": "s"}), Progress::default());
    let late = [event("s", days_ago(2), "late", 0)];
    write_an_hour_ago(&space).await;
    assert_eq!(run(&space, &all, &mut progress, WHOLE).await, [b"x"]);
    space.write(json!({}), &late).await;
    assert_eq!(run(&space, &all, &mut progress, WHOLE).await, data(&late));
}

#[tokio::test]
async fn progress_from_another_keyspace_skips_nothing() {
    let (first, second, all) = (Space::named("first"), Space::named("second"), json!({"series": "s"}));
    let mut progress = Progress::default();
    first.write(json!({}), &events()).await;
    write_an_hour_ago(&second).await;
    assert_eq!(run(&first, &all, &mut progress, WHOLE).await, data(&events()));
    assert_eq!(run(&second, &all, &mut progress, WHOLE).await, [b"x"]);
    assert!(run(&second, &all, &mut progress, WHOLE).await.is_empty());
}

#[tokio::test]
async fn a_cursor_that_has_only_a_position_opens_and_misses_nothing() {
    let (space, all, events) = (Space::named("positions"), json!({"series": "s"}), events());
    let mut stored = Progress::default();
    let cursor = json!({"version": 1, "after": events[49].position}).to_string();
    stored.advance("s", Mark { count: 50, cursor });
    space.write(json!({}), &events).await;
    assert_eq!(run(&space, &all, &mut stored.clone(), WHOLE).await, data(&events[50..]));

    let late = [event("s", days_ago(3), "late", 0)];
    space.write(json!({}), &late).await;
    assert!(run(&space, &all, &mut stored, WHOLE).await.contains(&late[0].data.to_vec()));
}
