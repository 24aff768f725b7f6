//! Records going into and out of a step.

mod input;
mod outbox;

pub use input::{Header, Input, Origin};
pub use outbox::{Outbox, Record, Topic};

/// The partition in which Java's default partitioner places `key`.
pub fn partition_of(key: &[u8], partitions: u32) -> u32 {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions.max(1)
}
