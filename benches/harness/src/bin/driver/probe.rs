//! Samples the committed end of the output and the CPU used, so that nothing need be read while an engine is timed.

use crate::output::{all_partitions, consumer};
use anyhow::Result;
use procfs::process::{Process, all_processes};
use rdkafka::consumer::Consumer;
use rdkafka::{ClientConfig, Offset};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Clone)]
pub struct Sample {
    pub at: Instant,
    pub ends: Vec<i64>,
    pub engine_cpu_s: f64,
    pub broker_cpu_s: f64,
}

pub struct Probe {
    samples: Arc<Mutex<Vec<Sample>>>,
}

fn group(id: i32) -> Vec<Process> {
    let processes = all_processes().into_iter().flatten().flatten();
    processes.filter(|process| process.stat().is_ok_and(|stat| stat.pgrp == id)).collect()
}

fn cpu_s(processes: &[Process]) -> f64 {
    let ticks: u64 = processes.iter().flat_map(Process::stat).map(|stat| stat.utime + stat.stime).sum();
    ticks as f64 / procfs::ticks_per_second() as f64
}

pub fn peak_rss_mib(engine_group: i32) -> u64 {
    group(engine_group).iter().flat_map(Process::status).filter_map(|status| status.vmhwm).sum::<u64>() / 1024
}

impl Probe {
    /// Samples every 20 ms until it is dropped.
    pub fn start(
        config: &ClientConfig,
        topic: &str,
        partitions: i32,
        engine_group: i32,
        broker_pid: i32,
    ) -> Result<Self> {
        let (consumer, request) = (consumer(config)?, all_partitions(topic, partitions, Offset::End)?);
        let (engine, broker) = (group(engine_group), [Process::new(broker_pid)?]);
        let take = move || -> Result<Sample> {
            let ends = consumer.offsets_for_times(request.clone(), Duration::from_secs(30))?;
            let ends = ends.elements().iter().map(|end| end.offset().to_raw().unwrap_or(0)).collect();
            Ok(Sample { at: Instant::now(), ends, engine_cpu_s: cpu_s(&engine), broker_cpu_s: cpu_s(&broker) })
        };
        let samples = Arc::new(Mutex::new(vec![take()?]));
        let weak = Arc::downgrade(&samples);
        std::thread::spawn(move || {
            while let Some(samples) = weak.upgrade() {
                let sample = take();
                samples.lock().unwrap().extend(sample);
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        Ok(Self { samples })
    }

    pub fn first(&self) -> Sample {
        self.samples.lock().unwrap()[0].clone()
    }

    pub fn ends(&self) -> Vec<i64> {
        self.samples.lock().unwrap().last().map(|sample| sample.ends.clone()).unwrap_or_default()
    }

    /// The first sample in which every partition had committed up to its offset.
    pub fn reached(&self, offsets: &[i64]) -> Option<Sample> {
        let samples = self.samples.lock().unwrap();
        samples.iter().find(|sample| sample.ends.iter().zip(offsets).all(|(end, offset)| end >= offset)).cloned()
    }

    /// Whether the engine looks finished: no output for a second while it idles, or none for `busy_seconds`.
    pub fn quiet(&self, busy_seconds: u64) -> bool {
        let samples = self.samples.lock().unwrap();
        let last = &samples[samples.len() - 1];
        let unmoved = |seconds| {
            let earlier = samples.iter().rev().find(|sample| last.at - sample.at >= Duration::from_secs(seconds));
            earlier.filter(|sample| sample.ends == last.ends)
        };
        unmoved(1).is_some_and(|earlier| last.engine_cpu_s - earlier.engine_cpu_s < 0.3)
            || unmoved(busy_seconds).is_some()
    }
}
