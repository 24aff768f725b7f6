//! Whatever befalls an instance, each patch is committed once and each chain of events is unbroken.

use crate::support::oracle::history;
use crate::support::{Instance, Space, disk, eventually, load};
use jiff::Timestamp;

const COMMITTED: &str = r#"settled_patches_total{outcome="committed""#;

/// Returns once the instance has committed some of these patches, and is most likely in the middle of the rest.
fn put_to_work(space: &Space, instance: &Instance, numbers: std::ops::Range<u64>) {
    let (before, middle) = (instance.metric(COMMITTED).unwrap(), numbers.start + (numbers.end - numbers.start) / 4);
    load::send(space, numbers.start..middle);
    instance.await_metric(COMMITTED, |committed| committed > before);
    load::send(space, middle..numbers.end);
}

/// Waits for a transaction that the instance has begun to write, which it is then unlikely to have committed.
fn await_writing(space: &Space) {
    let before = space.ends("changelog");
    let started = std::time::Instant::now();
    // It may have finished already.
    eventually("a write", || (space.ends("changelog") != before || started.elapsed().as_millis() > 500).then_some(()));
}

/// KAFKA-20685, apache/kafka pull request 10360
#[test]
fn kills_under_load_commit_each_patch_once_and_leave_the_state_that_an_empty_disk_restores() {
    let (space, kept) = (Space::with_layout(3, 1), disk());
    let mut instance = space.start(&kept);
    space.apply(load::RULES);
    for round in 0..5 {
        put_to_work(&space, &instance, round * 20_000..(round + 1) * 20_000);
        await_writing(&space);
        if round == 1 {
            // Only a clean stop checkpoints so soon, and the later kills should find a store that holds something.
            instance.stop();
        } else {
            instance.kill();
        }
        instance = space.start(&kept);
    }
    space.settle();
    instance.stop();

    let empty = disk();
    space.start(&empty).stop();
    let (from_kept, from_empty) = (rows(&kept), rows(&empty));
    assert!(from_kept.len() > 2_000 && from_kept == from_empty, "{} and {} rows", from_kept.len(), from_empty.len());
    let _instance = space.start(&kept);
    load::check(&space, 100_000);
}

/// The engine's part of a stopped instance's store.
fn rows(data_dir: &tempfile::TempDir) -> Vec<[Box<[u8]>; 2]> {
    let store = rocksdb::DB::open_for_read_only(&rocksdb::Options::default(), data_dir.path().join("shard-0"), false);
    let store = store.unwrap();
    store
        .iterator(rocksdb::IteratorMode::Start)
        .map(Result::unwrap)
        .filter(|row| row.0.starts_with(b"."))
        .map(Into::into)
        .collect()
}

#[test]
fn a_deleted_data_directory_is_restored_in_the_middle_of_a_history() {
    let (space, seed) = (Space::with_layout(3, 1), fastrand::u64(..));
    println!("the history's seed is {seed}");
    let (steps, data_dir) = (history::draw(seed, 150, Timestamp::now()), disk());
    let instance = space.start(&data_dir);
    steps[..50].iter().for_each(|step| space.producer().step(step));
    space.settle();
    steps[50..100].iter().for_each(|step| space.producer().step(step));
    space.producer().flush();
    instance.kill();
    std::fs::remove_dir_all(&data_dir).unwrap();

    steps[100..].iter().for_each(|step| space.producer().step(step));
    let instance = space.start(&data_dir);
    assert!(instance.metric("settled_restored_records_total") > Some(0.0));
    space.check(&steps);
}

#[test]
fn a_frozen_instance_that_wakes_after_its_successor_took_over_commits_nothing_more() {
    let (space, disks) = (Space::with_layout(3, 1), [disk(), disk()]);
    let frozen = space.start(&disks[0]);
    space.apply(load::RULES);
    put_to_work(&space, &frozen, 0..20_000);
    await_writing(&space);
    frozen.freeze();

    let successor = space.spawn(&disks[1], "");
    load::send(&space, 20_000..25_000);
    space.settle();
    // It wakes with patches in hand that its successor has committed, and both are given more.
    load::send(&space, 25_000..30_000);
    frozen.thaw();
    frozen.await_metric(r#"settled_shards{role="standby""#, |shards| shards == 1.0);
    load::send(&space, 30_000..35_000);
    space.settle();

    // It is fit to take the shard back.
    successor.stop();
    load::send(&space, 35_000..40_000);
    load::check(&space, 40_000);
}
