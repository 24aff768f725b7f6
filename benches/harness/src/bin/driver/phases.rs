//! The two ways of timing an engine: draining a backlog, and answering a steady trickle.

use crate::Options;
use crate::catalog::Catalog;
use crate::output::Output;
use crate::probe::{Probe, peak_rss_mib};
use crate::space::Space;
use crate::workload::{Answer, Answers, Patch, Workload};
use anyhow::{Context, Result, bail, ensure};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::thread::sleep;
use std::time::{Duration, Instant};

type Sender = ThreadedProducer<DefaultProducerContext>;

const WAIT: Duration = Duration::from_secs(60);

pub struct Run<'a> {
    options: &'a Options,
    config: ClientConfig,
    space: Space,
    output: Output,
    /// Both producers last the whole run, so that no phase waits for one to connect.
    backlogs: Sender,
    trickles: Option<Sender>,
}

fn send(producer: &Sender, topic: &str, patch: &Patch) -> Result<()> {
    Ok(producer.send(BaseRecord::to(topic).key(&patch.key).payload(&patch.json)).map_err(|(error, _)| error)?)
}

fn producer(config: &ClientConfig, settings: &[(&str, &str)]) -> Result<Sender> {
    let mut config = config.clone();
    config.set("partitioner", "murmur2_random").set("enable.idempotence", "true").set("compression.type", "lz4");
    config.set("queue.buffering.max.messages", "0").extend(settings.iter().map(|&(k, v)| (k.to_owned(), v.to_owned())));
    Ok(config.create()?)
}

fn round(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

impl<'a> Run<'a> {
    pub fn start(options: &'a Options) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &options.brokers);
        let space = Space::start(&config, options)?;
        let output = Output::new(&config, &format!("{}.consistent", space.name), options.partitions)?;
        let id = format!("{}.driver", space.name);
        let backlogs =
            producer(&config, &[("transactional.id", &id), ("transaction.timeout.ms", "600000"), ("linger.ms", "20")])?;
        backlogs.init_transactions(WAIT)?;
        let trickles = (options.tune == "latency").then(|| producer(&config, &[("linger.ms", "0")])).transpose()?;
        Ok(Self { options, config, space, output, backlogs, trickles })
    }

    /// Writes the patches in one transaction, so that they appear at once, and times the engine from
    /// that commit to the commit of the last answer that was needed.
    pub fn backlog(&mut self, phase: &str, patches: &[Patch], expected: &Answers) -> Result<()> {
        let (producer, topic) = (&self.backlogs, format!("{}.patches", self.space.name));
        self.output.pause()?;
        producer.begin_transaction()?;
        patches.iter().try_for_each(|patch| send(producer, &topic, patch))?;
        producer.flush(WAIT)?;
        let (consistent, group) = (format!("{}.consistent", self.space.name), self.space.engine_group());
        let probe = Probe::start(&self.config, &consistent, self.options.partitions, group, self.options.broker_pid)?;
        producer.commit_transaction(WAIT)?;
        let started = Instant::now();
        self.settle(&probe, expected)?;

        // The check may have read a commit that came after the newest sample.
        sleep(Duration::from_millis(50));
        let (first, last) = (probe.first(), probe.reached(&self.output.needed).context("no sample covers the output")?);
        let seconds = last.at.saturating_duration_since(started).as_secs_f64();
        let counts = std::mem::take(&mut self.output.counts);
        let figures = json!({
            "phase": phase, "patches": patches.len(), "seconds": (seconds * 1e3).round() / 1e3, "perSecond": (patches.len() as f64 / seconds) as u64,
            "engineCpuSeconds": round(last.engine_cpu_s - first.engine_cpu_s), "brokerCpuSeconds": round(last.broker_cpu_s - first.broker_cpu_s),
            "peakRssMib": peak_rss_mib(group), "records": counts.records, "totals": counts.totals, "neverTrue": counts.never_true,
        });
        println!("{figures}");
        Ok(())
    }

    fn settle(&mut self, probe: &Probe, expected: &Answers) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(self.options.timeout);
        // An engine that is set for latency never idles, and its backlogs are not what is compared.
        let busy_seconds = if self.options.tune == "latency" { 1 } else { 15 };
        loop {
            sleep(Duration::from_millis(100));
            self.space.ensure_running()?;
            let late = Instant::now() > deadline;
            if late || probe.quiet(busy_seconds) {
                match self.output.check(&probe.ends(), expected)? {
                    None => return Ok(()),
                    Some(wrong) if late => bail!(wrong),
                    Some(_) => self.output.pause()?,
                }
            }
        }
    }

    /// Sends a price edit each millisecond, after `first` if given, and times each from when it was
    /// due until a committed event shows that price.
    pub fn trickle(&mut self, phase: &str, catalog: &mut Catalog, first: Option<Patch>, edits: usize) -> Result<()> {
        let producer = self.trickles.as_ref().context("a trickle needs --tune latency")?;
        let topic = format!("{}.patches", self.space.name);
        let edits = (edits as f64 * self.options.scale.min(1.0)).ceil() as usize;
        producer.client().fetch_metadata(Some(&topic), WAIT)?;
        let edits: Vec<_> = (0..edits).map(|_| catalog.price_edit()).collect();
        // The last phase's check left the consumer fetching. This lets its probe close.
        let started = Instant::now() + Duration::from_millis(500);
        let due = |index: usize| started + Duration::from_millis(index as u64);
        let mut waiting: FxHashMap<_, _> =
            edits.iter().enumerate().map(|(n, (_, id, price))| (id.as_str(), (*price, due(n)))).collect();
        ensure!(waiting.len() == edits.len(), "too few products for {} edits: raise --scale", edits.len());
        let mut delays_ms = Vec::new();
        std::thread::scope(|scope| -> Result<()> {
            let sender = scope.spawn(|| {
                first.iter().chain(edits.iter().map(|edit| &edit.0)).enumerate().try_for_each(|(n, patch)| {
                    sleep(
                        due(n.saturating_sub(usize::from(first.is_some()))).saturating_duration_since(Instant::now()),
                    );
                    send(producer, &topic, patch)
                })
            });
            while !waiting.is_empty() {
                ensure!(
                    started.elapsed().as_secs() < self.options.timeout,
                    "{} edits were never answered",
                    waiting.len()
                );
                self.output.poll(Duration::from_millis(100), |id, answer| {
                    if let (Some(&(price, due)), Answer::Product { price_cents, .. }) = (waiting.get(id), answer)
                        && price == price_cents
                    {
                        waiting.remove(id);
                        delays_ms.push(due.elapsed().as_secs_f64() * 1e3);
                    }
                })?;
            }
            sender.join().expect("the sender does not panic")
        })?;
        let (consistent, group) = (format!("{}.consistent", self.space.name), self.space.engine_group());
        self.settle(
            &Probe::start(&self.config, &consistent, self.options.partitions, group, self.options.broker_pid)?,
            &catalog.answers(),
        )?;
        self.output.counts = Default::default();
        delays_ms.sort_by(f64::total_cmp);
        let percentile = |share: f64| round(delays_ms[((delays_ms.len() - 1) as f64 * share) as usize]);
        println!(
            "{}",
            json!({"phase": phase, "patches": edits.len(), "p50Ms": percentile(0.5), "p99Ms": percentile(0.99), "maxMs": percentile(1.0)})
        );
        Ok(())
    }
}
