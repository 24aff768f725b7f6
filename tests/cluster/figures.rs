//! Measures failover and the cost of a fan-out at a million entities. `make cluster-figures` runs these, and they
//! print their figures; only the events that they wait for are asserted.

use crate::support::{Instance, Space, disk, eventually};
use serde_json::{Value, json};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

const RULES: &str = include_str!("../../benches/workloads/catalog.yaml");
const PRODUCTS: usize = 1_000_000;
const CATEGORIES: usize = 1_000;
const RUNS: usize = 3;

/// Every product is priced through one rate.
fn load(space: &Space) {
    space.apply(RULES);
    space.patch(json!({"rate/USD": {"value": 1}}));
    space.patch((0..CATEGORIES).map(|n| (format!("category/{n}"), json!({"name": n}))).collect::<Value>());
    for first in (0..PRODUCTS).step_by(100) {
        let product = |n| {
            let (price, category) = (10 + n % 500, n % CATEGORIES);
            format!(
                r##""product/{n}":{{"price":{price},"currency":"USD","category":{{"#link":"category/{category}"}}}}"##
            )
        };
        space.producer().patch(format!("{{{}}}", (first..first + 100).map(product).collect::<Vec<_>>().join(",")));
    }
    space.settle();
}

#[test]
#[ignore = "a measurement"]
fn failover() {
    let (space, disks) = (Space::with_layout(12, 1), [(); 2].map(|()| disk()));
    let mut owner = space.start(&disks[0]);
    load(&space);
    let (arrivals, is_over, mut events) =
        (Mutex::new(Vec::new()), AtomicBool::new(false), space.follow_from_end("consistent"));
    scope(|scope| {
        scope.spawn(|| {
            for edit in (0..).take_while(|_| !is_over.load(SeqCst)) {
                space
                    .producer()
                    .patch(json!({format!("product/{}", fastrand::usize(..PRODUCTS)): {"price": 1_000 + edit}}));
                sleep(Duration::from_millis(10));
            }
        });
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                if events.poll(Duration::from_millis(100)).is_some() {
                    arrivals.lock().unwrap().push(Instant::now());
                }
            }
        });
        let _ends = Finally(&is_over);
        for run in 0..2 * RUNS {
            let (name, signal) = [("kill -9", libc::SIGKILL), ("SIGTERM", libc::SIGTERM)][run / RUNS];
            let standby = space.start(&disks[(run + 1) % 2]);
            sleep(Duration::from_secs(1));
            let signalled = Instant::now();
            owner.signal(signal);
            standby.await_metric("settled_patches_total", |count| count > 0.0);
            let running = Instant::now() + Duration::from_millis(500);
            eventually("events", || arrivals.lock().unwrap().last().copied().filter(|last| *last > running));
            // The old owner may publish for a moment after the signal, so the longest silence is the one that counts.
            let arrivals = arrivals.lock().unwrap().clone();
            let silences = arrivals.windows(2).filter(|pair| pair[1] > signalled);
            let resumed = silences.max_by_key(|pair| pair[1] - pair[0]).unwrap()[1];
            println!("{name}: events flow again after {:.2?}", resumed - signalled);
            std::mem::replace(&mut owner, standby).exit();
        }
    });
}

/// Sets the flag even if a test fails, so that its threads end.
struct Finally<'a>(&'a AtomicBool);

impl Drop for Finally<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// User and system time of the whole process, in Linux's hundredths of a second.
fn cpu_ticks(instance: &Instance) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", instance.pid())).unwrap();
    stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

/// Waits for checkpoints and compactions to end too, so that each fan-out pays for its own.
fn ticks_at_rest(instances: &[Instance]) -> Vec<u64> {
    eventually("the instances to be idle", || {
        let before: Vec<_> = instances.iter().map(cpu_ticks).collect();
        sleep(Duration::from_millis(500));
        let after: Vec<_> = instances.iter().map(cpu_ticks).collect();
        before.iter().zip(&after).all(|(before, after)| after - before <= 3).then_some(after)
    })
}

/// The median CPU seconds of the busiest instance, where each runs one shard.
fn fan_out_seconds(shards: u32, memory: &str) -> f64 {
    let (space, disks) = (Space::with_layout(12, shards), (0..shards).map(|_| disk()).collect::<Vec<_>>());
    let instances: Vec<_> = disks.iter().map(|disk| space.spawn(disk, &format!("--memory {memory}")).ready()).collect();
    for instance in &instances {
        instance.await_metric(r#"settled_shards{role="owner""#, |count| count == 1.0);
    }
    load(&space);
    let priced =
        || instances.iter().filter_map(|it| it.metric(r#"settled_evaluations_total{rule="pricing""#)).sum::<f64>();
    let measure = |run| {
        let (before, priced_before) = (ticks_at_rest(&instances), priced());
        space.patch(json!({"rate/USD": {"value": 2 + run}}));
        let used = ticks_at_rest(&instances).into_iter().zip(before).map(|(after, before)| after - before);
        let used: Vec<_> = used.map(|ticks| ticks as f64 / 100.0).collect();
        assert_eq!(priced() - priced_before, PRODUCTS as f64);
        println!("{shards} shards: {used:?} s of CPU");
        used.into_iter().fold(0.0, f64::max)
    };
    let mut runs: Vec<_> = (0..RUNS).map(measure).collect();
    runs.sort_by(f64::total_cmp);
    runs[RUNS / 2]
}

#[test]
#[ignore = "a measurement"]
fn fan_out() {
    for memory in ["1GiB", "4GiB"] {
        let (one, four) = (fan_out_seconds(1, memory), fan_out_seconds(4, memory));
        let share = 100.0 * four / one;
        println!("With {memory}, the busiest of 4 shards takes {four} s of CPU, {share:.0}% of one shard's {one} s.");
    }
}
