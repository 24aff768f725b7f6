//! What an operator does to a space's topics.

use super::{PATIENCE, Space, eventually};
use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigSource, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use std::collections::BTreeMap;

impl Space {
    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }

    /// The short names of its topics, sorted.
    pub fn topics(&self) -> Vec<String> {
        let (metadata, prefix) = (self.admin().inner().fetch_metadata(None, PATIENCE).unwrap(), self.topic(""));
        let names = metadata.topics().iter().filter_map(|topic| topic.name().strip_prefix(&prefix));
        let mut names: Vec<_> = names.map(String::from).collect();
        names.sort();
        names
    }

    pub fn create_topic(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let name = self.topic(topic);
        let new = NewTopic { config: settings.into(), ..NewTopic::new(&name, partitions, TopicReplication::Fixed(-1)) };
        block_on(self.admin().create_topics([&new], &options())).unwrap().remove(0).unwrap();
        eventually("a new topic", || self.topics().iter().any(|other| other == topic).then_some(()));
    }

    pub fn delete_topics(&self, topics: &[impl AsRef<str>]) {
        let names: Vec<_> = topics.iter().map(|topic| self.topic(topic.as_ref())).collect();
        if !names.is_empty() {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let answers = block_on(self.admin().delete_topics(&names, &options())).unwrap();
            assert!(answers.iter().all(Result::is_ok), "{answers:?}");
        }
    }

    /// The settings that a topic has of its own.
    pub fn settings(&self, topic: &str) -> BTreeMap<String, String> {
        let name = self.topic(topic);
        let answer = block_on(self.admin().describe_configs([&ResourceSpecifier::Topic(&name)], &options()));
        let entries = answer.unwrap().remove(0).unwrap().entries.into_iter();
        let own = entries.filter(|entry| entry.source == ConfigSource::DynamicTopic);
        own.map(|entry| (entry.name, entry.value.unwrap_or_default())).collect()
    }

    /// Changes these settings and keeps the others. Returns once the change shows.
    pub fn configure(&self, topic: &str, changes: &[(&str, &str)]) {
        let (name, mut settings) = (self.topic(topic), self.settings(topic));
        settings.extend(changes.iter().map(|&(key, value)| (key.into(), value.into())));
        let entries = settings.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let request = AlterConfig { specifier: ResourceSpecifier::Topic(&name), entries };
        block_on(self.admin().alter_configs([&request], &options())).unwrap().remove(0).unwrap();
        eventually("a topic's new settings", || (self.settings(topic) == settings).then_some(()));
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE))
}
