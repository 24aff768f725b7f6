//! A fresh set of topics with an engine running on it. Dropping it stops the engine and deletes the topics.

use crate::Options;
use anyhow::{Result, ensure};
use futures_executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

pub struct Space {
    pub name: String,
    admin: AdminClient<DefaultClientContext>,
    data_dir: PathBuf,
    engine: Child,
}

impl Space {
    pub fn start(config: &ClientConfig, options: &Options) -> Result<Self> {
        let name = format!("bench{:06}", fastrand::u32(..1_000_000));
        let admin: AdminClient<_> = config.create()?;
        let topics = ["patches", "changelog", "early", "consistent"].map(|topic| format!("{name}.{topic}"));
        if !options.own_topics {
            let partitions = |topic: &str| if topic.ends_with(".changelog") { 1 } else { options.partitions };
            let new =
                topics.each_ref().map(|topic| NewTopic::new(topic, partitions(topic), TopicReplication::Fixed(1)));
            block_on(admin.create_topics(&new, &AdminOptions::new()))?;
        }
        let data_dir = std::env::temp_dir().join(&name);
        fs::create_dir(&data_dir)?;
        let log = File::create(data_dir.with_extension("log"))?;
        eprintln!("the engine's output goes to {}.log", data_dir.display());
        let mut launcher = Command::new(&options.launcher[0]);
        launcher
            .args(&options.launcher[1..])
            .envs([
                ("BROKERS", &options.brokers),
                ("SPACE", &name),
                ("WORKLOAD", &options.workload),
                ("TUNE", &options.tune),
                ("JOB", &options.job),
            ])
            .env("PARTITIONS", options.partitions.to_string())
            .env("DATA_DIR", &data_dir)
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        // Ctrl-C does not reach another process group, so the kernel ends the engine along with the driver.
        // SAFETY: prctl is async-signal-safe.
        unsafe {
            launcher.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            });
        }
        let engine = launcher.spawn()?;
        let mut space = Self { name, admin, data_dir, engine };
        let deadline = Instant::now() + Duration::from_secs(60);
        while !space.topics().is_ok_and(|found| topics.iter().all(|topic| found.contains(topic))) {
            space.ensure_running()?;
            ensure!(Instant::now() < deadline, "the topics were not created");
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(space)
    }

    pub fn engine_group(&self) -> i32 {
        self.engine.id() as i32
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        ensure!(self.engine.try_wait()?.is_none(), "the engine stopped");
        Ok(())
    }

    fn topics(&self) -> Result<Vec<String>> {
        let metadata = self.admin.inner().fetch_metadata(None, Duration::from_secs(10))?;
        Ok(metadata
            .topics()
            .iter()
            .map(|topic| topic.name().to_owned())
            .filter(|topic| topic.contains(&self.name))
            .collect())
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        let _ = Command::new("kill").args(["-KILL", "--", &format!("-{}", self.engine.id())]).status();
        let _ = self.engine.wait();
        let _ = fs::remove_dir_all(&self.data_dir);
        let topics = self.topics().unwrap_or_default();
        let _ = block_on(
            self.admin.delete_topics(&topics.iter().map(String::as_str).collect::<Vec<_>>(), &AdminOptions::new()),
        );
    }
}
