//! Runs one engine through one workload on a real broker, checks its answers, and prints a JSON line for each phase.

mod catalog;
mod ledger;
mod output;
mod phases;
mod probe;
mod space;
mod workload;

use anyhow::Result;
use catalog::Catalog;
use clap::Parser;
use ledger::Ledger;
use phases::Run;
use workload::Workload;

#[derive(Parser)]
pub struct Options {
    #[arg(long)]
    brokers: String,
    /// The broker's process, whose CPU is reported too.
    #[arg(long)]
    broker_pid: i32,
    #[arg(long, value_parser = ["catalog", "ledger"])]
    workload: String,
    /// `latency` replaces the catalog's backlog of updates with a trickle of price edits.
    #[arg(long, value_parser = ["throughput", "latency"], default_value = "throughput")]
    tune: String,
    /// `full` has a peer also copy each patch to the changelog and early topics, and commit at least once a second.
    #[arg(long, value_parser = ["full", "results"], default_value = "full")]
    job: String,
    #[arg(long, default_value_t = 6)]
    partitions: i32,
    /// Multiplies the number of products, transfers and updates. Below 1 it shortens the trickles too.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Seconds allowed for one phase.
    #[arg(long, default_value_t = 150)]
    timeout: u64,
    /// The launcher creates the topics itself.
    #[arg(long)]
    own_topics: bool,
    /// Runs the engine in the foreground, given BROKERS, SPACE, DATA_DIR, PARTITIONS, WORKLOAD, TUNE and JOB.
    #[arg(last = true, required = true)]
    launcher: Vec<String>,
}

fn drain(run: &mut Run, workload: &mut impl Workload, with_updates: bool) -> Result<()> {
    run.backlog("start", &workload.start(), &workload.answers())?;
    run.backlog("load", &workload.load(), &workload.answers())?;
    if with_updates {
        run.backlog("updates", &workload.updates(), &workload.answers())?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut run = Run::start(&options)?;
    if options.workload == "ledger" {
        return drain(&mut run, &mut Ledger::new(options.scale, options.seed), true);
    }
    let mut catalog = Catalog::new(options.scale, options.seed);
    drain(&mut run, &mut catalog, options.tune == "throughput")?;
    if options.tune == "throughput" {
        return run.backlog("fan-out", &[catalog.rate_change()], &catalog.answers());
    }
    run.trickle("warm-up", &mut catalog, None, 10_000)?;
    run.trickle("latency", &mut catalog, None, 10_000)?;
    let rate_change = catalog.rate_change();
    run.trickle("behind-fan-out", &mut catalog, Some(rate_change), 2_000)
}
