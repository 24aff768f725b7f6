//! The log on Apache Kafka. No other module uses `rdkafka`.
//!
//! Every client is made from one [`Settings`], so that security properties reach them all. The hot paths, reading and
//! committing, go through `native`, which holds all of the `unsafe`.

mod admin;
mod appender;
mod context;
mod group;
mod native;
mod reader;
mod settings;
mod topics;
mod writer;

pub use settings::Settings;

use crate::log::{
    Bell, Description, Edge, Header, Layout, Log, LogError, Membership, Offsets, Reader, Topic, Wanted, Writer,
};
use crate::model::Name;
use admin::Admin;
use appender::Appender;
use group::{CursorGroups, ShardGroup};
use reader::KafkaReader;
use std::sync::Arc;
use std::time::Duration;
use writer::KafkaWriter;

/// How long one request to a broker may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Fails within seconds, with the cause, if no broker answers.
pub fn connect(settings: Settings) -> Result<Arc<dyn Log>, LogError> {
    settings.check()?;
    let admin = Admin::connect(settings.clone())?;
    Ok(Arc::new(Kafka { settings, admin, appender: Appender::default(), cursors: CursorGroups::default() }))
}

struct Kafka {
    settings: Settings,
    admin: Admin,
    appender: Appender,
    cursors: CursorGroups,
}

impl Log for Kafka {
    fn space(&self) -> &str {
        &self.settings.space
    }

    fn init(&self, wanted: Wanted) -> Result<Layout, LogError> {
        self.admin.init(wanted)
    }

    fn create_projection(&self, name: Name) -> Result<(), LogError> {
        self.admin.create_projection(name)
    }

    fn check_projection(&self, name: Name) -> Result<(), LogError> {
        self.admin.check_projection(name)
    }

    fn delete(&self, topics: &[Topic]) -> Result<(), LogError> {
        self.admin.delete(topics)
    }

    fn describe(&self, topic: Topic) -> Result<Description, LogError> {
        self.admin.describe(topic).map(|found| Description { id: found.id, partitions: found.partitions })
    }

    fn tombstone_retention(&self) -> Result<Duration, LogError> {
        self.admin.tombstone_retention()
    }

    fn offsets(&self, topic: Topic, edge: Edge) -> Result<Offsets, LogError> {
        self.admin.offsets(topic, edge)
    }

    fn read(&self, topic: Topic, from: &Offsets, memory: usize, bell: &Bell) -> Result<Box<dyn Reader>, LogError> {
        Ok(Box::new(KafkaReader::open(&self.settings, topic, from, memory, bell)?))
    }

    fn append(&self, topic: Topic, key: Option<&[u8]>, value: &[u8], headers: &[Header<'_>]) -> Result<(), LogError> {
        self.appender.append(&self.settings, topic, key, value, headers)
    }

    fn fence(&self, shard: u32, layout: Layout) -> Result<Box<dyn Writer>, LogError> {
        // A transaction that is denied does not say for which topic.
        self.admin.check_access(shard)?;
        Ok(Box::new(KafkaWriter::fence(&self.settings, shard, layout)?))
    }

    fn join(&self, instance: &str) -> Result<Box<dyn Membership>, LogError> {
        Ok(Box::new(ShardGroup::join(&self.settings, instance)?))
    }

    fn show_cursor(&self, shard: u32, topic: Topic, offsets: &Offsets) -> Result<(), LogError> {
        self.cursors.commit(&self.settings, shard, topic, offsets)
    }
}
