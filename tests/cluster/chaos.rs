//! Three brokers and three instances under load and seeded faults, and then the oracle over all that was published.
//!
//! `SETTLED_SEED` and `SETTLED_FAULTS` choose the run. A seed fixes the requests and the faults, and not their timing.

use crate::brokers::{Admin, Broker, address, space_on};
use crate::support::{Instance, Reader, Space, disk};
use crate::traffic::Traffic;
use fastrand::Rng;
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Stop,
    Freeze,
    LoseDisk,
    KillBroker,
    StopBroker,
    FreezeBroker,
    MoveLeaders,
}
use Fault::*;

/// The faults come in shuffled decks of these, so that even a short run has each kind.
const DECK: [Fault; 14] = [
    Kill,
    Kill,
    Kill,
    Kill,
    Stop,
    Freeze,
    Freeze,
    LoseDisk,
    LoseDisk,
    KillBroker,
    StopBroker,
    FreezeBroker,
    MoveLeaders,
    MoveLeaders,
];
const INSTANCE: &str = "--memory 256MiB";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[test]
fn faults_break_no_promise() {
    let (seed, faults) = (setting("SETTLED_SEED", 0), setting("SETTLED_FAULTS", DECK.len() as u64));
    let (brokers, shards) = (Broker::three(), 2 + seed % 3);
    let space = space_on(&brokers.each_ref().map(|broker| address(broker.port)).join(","));
    let admin = Admin::on(&space.brokers);
    crate::support::eventually("three brokers", || {
        let metadata = space.admin().inner().fetch_metadata(None, Duration::from_secs(5)).ok()?;
        (metadata.brokers().len() == 3).then_some(())
    });
    space.cli(&format!("init --shards {shards}"), "").succeeded();

    let path = format!("{}/chaos-{seed}.log", env!("CARGO_TARGET_TMPDIR"));
    println!("Seed {seed}: {faults} faults on {shards} shards. The instances' logs are in {path}.");
    let disks = [(); 3].map(|()| disk());
    let instances = disks.each_ref().map(|disk| Some(space.spawn(disk, INSTANCE)));
    // The test's own clients would otherwise wait a minute for a frozen broker.
    let mut user = space_on(&space.brokers);
    (user.name, user.properties) = (space.name.clone(), vec![("socket.timeout.ms".into(), "5000".into())]);
    let (log, watermarks) = (File::create(path).unwrap(), user.follow("watermarks"));
    let mut cluster = Cluster { space: &space, admin, brokers, disks, instances, log, watermarks };
    let traffic = Traffic::new(&user, seed);
    let counts = traffic.during(|| cluster.disturb(&mut Rng::with_seed(seed), faults as usize, &traffic));

    // Whatever the disks held, the topics alone must be enough to go on from.
    (0..3).for_each(|target| cluster.inject(LoseDisk, target));
    (0..3).for_each(|target| cluster.heal(LoseDisk, target));
    traffic.during(|| cluster.await_flow());
    traffic.send(60);
    let steps = traffic.sent();
    let topics = user.check(&steps);
    println!(
        "Seed {seed} kept every promise through {counts:?}: {} requests, {} transactions, {} consistent events, \
         {} projection records, {} watermarks.",
        steps.len(),
        topics.changelog.len(),
        topics.consistent.len(),
        topics.projections.values().map(Vec::len).sum::<usize>(),
        topics.watermarks.len(),
    );

    // This is the only cluster of three in the tests, so the defaults for one are checked here.
    for topic in space.topics() {
        let replicas = cluster.admin.run(&format!("replicas {}", space.topic(&topic)));
        assert_eq!([&replicas, &space.settings(&topic)["min.insync.replicas"]], ["3", "2"], "{topic}");
    }
}

struct Cluster<'a> {
    space: &'a Space,
    admin: Admin,
    instances: [Option<Instance>; 3],
    disks: [TempDir; 3],
    brokers: [Broker; 3],
    log: File,
    watermarks: Reader,
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.instances.iter().flatten().for_each(|instance| drop(self.log.write_all(instance.logs().as_bytes())));
    }
}

impl Cluster<'_> {
    /// Each round has up to three faults at once, of which at most one takes a broker away.
    fn disturb(&mut self, rng: &mut Rng, faults: usize, traffic: &Traffic<'_>) -> BTreeMap<Fault, usize> {
        let (mut deck, mut counts, mut left) = (Vec::new(), BTreeMap::new(), faults);
        self.await_flow();
        while left > 0 {
            let mut round = Vec::<(Fault, usize)>::new();
            for _ in 0..rng.usize(1..=3).min(left) {
                if deck.is_empty() {
                    deck = DECK.into();
                    rng.shuffle(&mut deck);
                }
                let target = rng.usize(..3);
                let clashes = |fault: Fault, &(other, taken): &(Fault, usize)| {
                    (fault >= KillBroker) == (other >= KillBroker) && (fault >= KillBroker || taken == target)
                };
                let Some(fault) = deck.pop_if(|fault| !round.iter().any(|it| clashes(*fault, it))) else { continue };
                // A burst makes it likely that a transaction is open.
                traffic.send(6);
                sleep(Duration::from_millis(rng.u64(..60)));
                self.inject(fault, target);
                round.push((fault, target));
                *counts.entry(fault).or_default() += 1;
                left -= 1;
            }
            let started = Instant::now();
            // In some rounds the others must take the work over. In the rest, what failed is back before they can.
            let has_survivor = round.iter().filter(|(fault, _)| *fault < KillBroker).count() < 3;
            match [None, None, Some(0), Some(0), Some(300), Some(1_500)][rng.usize(..6)] {
                None if has_survivor => self.await_flow(),
                held => sleep(Duration::from_millis(held.unwrap_or_default())),
            }
            let held = started.elapsed();
            round.iter().for_each(|&(fault, target)| self.heal(fault, target));
            self.await_flow();
            println!("{round:?} for {held:.1?}, and every shard publishes after {:.1?}", started.elapsed());
        }
        counts
    }

    fn inject(&mut self, fault: Fault, target: usize) {
        writeln!(self.log, "--- {} {fault:?} {target}", Timestamp::now()).unwrap();
        match fault {
            Kill | LoseDisk | Stop => {
                let instance = self.instances[target].take().unwrap();
                assert_eq!(instance.get("/healthz").0, 200);
                // Dropping it kills it.
                let logs = if fault == Stop { instance.stop() } else { instance.logs() };
                self.log.write_all(logs.as_bytes()).unwrap();
            }
            Freeze => self.instances[target].as_ref().unwrap().freeze(),
            KillBroker => self.brokers[target].signal(libc::SIGKILL),
            StopBroker => self.brokers[target].signal(libc::SIGTERM),
            FreezeBroker => self.brokers[target].signal(libc::SIGSTOP),
            MoveLeaders => {
                let own = self.space.topics().into_iter().map(|topic| self.space.topic(&topic));
                let topics = own.chain(["__transaction_state", "__consumer_offsets"].map(String::from));
                let topics = topics.collect::<Vec<_>>().join(" ");
                self.admin.await_answer(&format!("in-sync {topics}"), "3");
                self.admin.run(&format!("move-leaders {topics}"));
            }
        }
    }

    fn heal(&mut self, fault: Fault, target: usize) {
        if fault == LoseDisk {
            self.disks[target] = disk();
        }
        match fault {
            Kill | LoseDisk | Stop => self.instances[target] = Some(self.space.spawn(&self.disks[target], INSTANCE)),
            Freeze => self.instances[target].as_ref().unwrap().thaw(),
            KillBroker | StopBroker => self.brokers[target].restart(),
            FreezeBroker => self.brokers[target].signal(libc::SIGCONT),
            MoveLeaders => {}
        }
    }

    /// Waits until every shard has settled a transaction that was committed after this call.
    fn await_flow(&mut self) {
        let (now, mut flowing) = (Timestamp::now(), BTreeSet::new());
        self.watermarks.until("every shard to publish", |message| {
            let watermark = message.json();
            let at: Timestamp = watermark["at"].as_str().unwrap().parse().unwrap();
            flowing.extend(watermark["shard"].as_u64().filter(|_| at > now));
            watermark["shards"] == flowing.len()
        });
    }
}
