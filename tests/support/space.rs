//! A space that one test has to itself.

use super::binary::{Outcome, settled};
use super::{PATIENCE, Producer};
use rdkafka::ClientConfig;
use serde_json::Value;
use std::process::Command;
use std::sync::OnceLock;

/// Its topics are deleted when it is dropped, unless the test is failing.
pub struct Space {
    pub brokers: String,
    pub name: String,
    /// librdkafka properties, for the binary and for the test's own clients.
    pub properties: Vec<(String, String)>,
    /// Set it to false on a broker that the test throws away.
    pub cleans_up: bool,
    producer: OnceLock<Producer>,
}

impl Space {
    /// On the brokers in `SETTLED_TEST_BROKERS`. It has no topics until `init` or `run` makes them.
    pub fn new() -> Self {
        let missing = "SETTLED_TEST_BROKERS must name a real Apache Kafka: `make test` starts one and sets it";
        Self::on(&std::env::var("SETTLED_TEST_BROKERS").ok().filter(|brokers| !brokers.is_empty()).expect(missing))
    }

    pub fn on(brokers: &str) -> Self {
        let name = format!("test-{:012x}", fastrand::u64(..1 << 48));
        Self { brokers: brokers.into(), name, properties: Vec::new(), cleans_up: true, producer: OnceLock::new() }
    }

    pub fn with_layout(partitions: u32, shards: u32) -> Self {
        let space = Self::new();
        space.cli(&format!("init --partitions {partitions} --shards {shards}"), "").succeeded();
        space
    }

    /// The full name of a topic such as `consistent`. Every other method takes the short name.
    pub fn topic(&self, topic: &str) -> String {
        format!("{}.{topic}", self.name)
    }

    /// The binary, aimed at this space. `--brokers` among the arguments wins.
    pub fn command(&self, arguments: &str) -> Command {
        let properties: String = self.properties.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        let mut command = settled(arguments);
        command.env("SETTLED_BROKERS", &self.brokers).env("SETTLED_SPACE", &self.name);
        command.env("SETTLED_KAFKA_PROPERTIES", properties).env("SETTLED_TIMEOUT", format!("{}s", PATIENCE.as_secs()));
        command
    }

    /// Runs a command to its end.
    pub fn cli(&self, arguments: &str, stdin: impl AsRef<[u8]>) -> Outcome {
        Outcome::of(&mut self.command(arguments), stdin)
    }

    /// Commits a rules file and waits until it has settled. Gives the receipt.
    #[track_caller]
    pub fn apply(&self, rules: &str) -> Value {
        self.cli("rules apply - --json --wait settled", rules).succeeded().lines().remove(0)
    }

    pub fn config(&self) -> ClientConfig {
        let mut config: ClientConfig = self.properties.iter().cloned().collect();
        config.set("bootstrap.servers", &self.brokers).set("allow.auto.create.topics", "false");
        config
    }

    pub fn producer(&self) -> &Producer {
        self.producer.get_or_init(|| Producer::new(self, &[]))
    }

    /// Sends a patch, keyed by its first id, and gives its receipt.
    #[track_caller]
    pub fn request(&self, patch: impl ToString) -> Value {
        let (patch, id) = (patch.to_string(), format!("request-{}", fastrand::u64(..)));
        let mut receipts = self.follow_from_end("receipts");
        self.producer().send("patches", patch.split('"').nth(1), &patch, &[("request-id", id.as_bytes())]);
        receipts.until("a receipt", |receipt| receipt.key() == id).json()
    }

    /// Sends a patch that must commit, and waits until it has settled. Gives its transaction.
    #[track_caller]
    pub fn patch(&self, patch: impl ToString) -> u64 {
        let receipt = self.request(patch);
        assert_eq!(receipt["status"], "committed", "{receipt}");
        let tx = receipt["tx"].as_u64().unwrap();
        self.await_watermark("events", tx);
        tx
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        if self.cleans_up && !std::thread::panicking() {
            self.delete_topics(&self.topics());
        }
    }
}
