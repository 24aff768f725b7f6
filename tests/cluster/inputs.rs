//! Input that is lost or replaced, and the lag that Kafka's tools see.

use crate::brokers::Lab;
use crate::support::{Producer, Space, disk, eventually};
use serde_json::json;
use std::ops::Range;

fn send(space: &Space, numbers: Range<u64>) {
    // A producer's sequence numbers do not outlive a topic.
    let producer = Producer::new(space, &[]);
    numbers.for_each(|n| producer.patch(json!({"item/i": {"n": n}})));
    producer.flush();
}

fn committed(space: &Space) -> Vec<u64> {
    space.values("changelog").iter().map(|change| change["item/i"]["n"].as_u64().unwrap()).collect()
}

/// materialize 21860.
#[test]
fn a_gap_in_the_input_stops_the_instance_until_it_is_accepted() {
    let (lab, space, disk) = (Lab::get(), Lab::get().space(), disk());
    let (instance, patches) = (space.spawn(&disk, "--partitions 1").ready(), space.topic("patches"));
    send(&space, 0..50);
    space.await_watermark("events", 50);
    instance.stop();
    send(&space, 50..100);
    lab.admin.run(&format!("truncate {patches} 0 80"));

    let accept = format!("--accept-gap {patches}:0:80");
    for flags in ["", &format!("--accept-gap {patches}:0:70")] {
        let (status, logs) = space.spawn(&disk, flags).exit();
        let states_it = logs.contains("was read up to offset 50, and now holds offsets 80 to 100");
        assert!(!status.success() && states_it && logs.contains(&accept), "{logs}");
    }
    let instance = space.spawn(&disk, &accept).ready();
    space.await_watermark("events", 70);
    instance.stop();
    space.start(&disk).stop();
    assert_eq!(committed(&space), (0..50).chain(80..100).collect::<Vec<_>>());
}

#[test]
fn an_input_topic_that_is_made_again_is_read_once_from_its_start() {
    let (space, disk) = (Lab::get().space(), disk());
    let mut instance = space.spawn(&disk, "--partitions 1").ready();
    send(&space, 0..3);
    space.await_watermark("events", 3);
    let make_again = |numbers| {
        space.delete_topics(&["patches"]);
        eventually("the topic to be gone", || (!space.topics().contains(&"patches".into())).then_some(()));
        space.create_topic("patches", 1, &[]);
        send(&space, numbers);
    };
    // Each new topic is longer than the one before, so that the old offset is valid in it.
    for (when, numbers) in [("running", 3..10), ("frozen", 10..30), ("stopped", 30..60)] {
        let end = numbers.end;
        match when {
            "running" => make_again(numbers),
            "frozen" => {
                instance.freeze();
                make_again(numbers);
                instance.thaw();
            }
            _ => {
                instance.stop();
                make_again(numbers);
                instance = space.start(&disk);
            }
        }
        let line = instance.await_log(&format!("{} was deleted and made again", space.topic("patches")));
        assert_eq!(line["level"], "ERROR");
        space.await_watermark("events", end);
        assert_eq!(committed(&space), (0..end).collect::<Vec<_>>(), "when {when}");
    }
}

#[test]
fn the_groups_offsets_show_the_true_lag_even_with_no_instance() {
    let (lab, space, disk) = (Lab::get(), Lab::get().space(), disk());
    let await_lag = |group: &str, lag| lab.admin.await_answer(&format!("lag {}{group}", space.name), lag);
    let instance = space.spawn(&disk, "--shards 2").ready();
    send(&space, 0..10);
    space.await_watermark("events", 10);
    // What an instance took just before it stopped is no lag.
    instance.stop();
    await_lag("", "0");

    send(&space, 10..35);
    await_lag("", "25");
    let _instance = space.start(&disk);
    space.await_watermark("events", 35);
    await_lag("", "0");
    await_lag(".shard.1", "0");
}
