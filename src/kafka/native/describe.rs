//! Asks about a topic, for what `rdkafka` does not tell: its id, and what this principal may do with it.

use super::handles::{Failure, NO_ERROR, Owned, milliseconds, outcome, slice, text};
use crate::kafka::context::Context;
use rdkafka::bindings as rd;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::CString;
use std::ptr::null_mut;
use std::time::Duration;

pub struct Found {
    pub id: String,
    pub partitions: u32,
    pub replicas: u32,
    /// For each partition, how many replicas are in sync, or 0 if it has no leader.
    pub in_sync: Vec<usize>,
    pub may_read: bool,
    pub may_write: bool,
}

/// Asks a broker, not the client's cache, about one topic.
pub fn describe(client: &Client<Context>, name: &str, timeout: Duration) -> Result<Found, Failure> {
    use rd::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_READ as READ, RD_KAFKA_ACL_OPERATION_WRITE as WRITE};
    let c_name = CString::new(name).map_err(|_| Failure::of(Code::InvalidTopic, Some(name)))?;
    let (native, timed_out) = (client.native_ptr(), || Failure::of(Code::OperationTimedOut, None));
    // SAFETY: the request copies its arguments, and the answer is read while its event lives.
    unsafe {
        let queue = Owned(rd::rd_kafka_queue_new(native), rd::rd_kafka_queue_destroy);
        let topics = rd::rd_kafka_TopicCollection_of_topic_names([c_name.as_ptr()].as_mut_ptr(), 1);
        let topics = Owned(topics, rd::rd_kafka_TopicCollection_destroy);
        let options = rd::rd_kafka_AdminOptions_new(native, rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned(options, rd::rd_kafka_AdminOptions_destroy);
        rd::rd_kafka_AdminOptions_set_request_timeout(options.0, milliseconds(timeout), null_mut(), 0);
        outcome(rd::rd_kafka_AdminOptions_set_include_authorized_operations(options.0, 1))?;
        rd::rd_kafka_DescribeTopics(native, topics.0, options.0, queue.0);

        let event = rd::rd_kafka_queue_poll(queue.0, milliseconds(timeout * 2));
        let event = Owned::new(event, rd::rd_kafka_event_destroy).ok_or_else(timed_out)?;
        if rd::rd_kafka_event_error(event.0) != NO_ERROR {
            return Err(Failure::of(rd::rd_kafka_event_error(event.0), None));
        }
        let mut count = 0;
        let all =
            rd::rd_kafka_DescribeTopics_result_topics(rd::rd_kafka_event_DescribeTopics_result(event.0), &mut count);
        let &topic = slice(all, count).and_then(<[_]>::first).ok_or_else(timed_out)?;
        let code = rd::rd_kafka_error_code(rd::rd_kafka_TopicDescription_error(topic));
        if code != NO_ERROR {
            return Err(Failure::of(code, Some(name)));
        }
        let partitions = slice(rd::rd_kafka_TopicDescription_partitions(topic, &mut count), count).unwrap_or_default();
        let allowed = slice(rd::rd_kafka_TopicDescription_authorized_operations(topic, &mut count), count);
        count = 0;
        partitions.first().map(|&first| rd::rd_kafka_TopicPartitionInfo_replicas(first, &mut count));
        let in_sync = |&partition: &*const rd::rd_kafka_TopicPartitionInfo_t| {
            let mut count = 0;
            rd::rd_kafka_TopicPartitionInfo_isr(partition, &mut count);
            if rd::rd_kafka_TopicPartitionInfo_leader(partition).is_null() { 0 } else { count }
        };
        Ok(Found {
            id: text(rd::rd_kafka_Uuid_base64str(rd::rd_kafka_TopicDescription_topic_id(topic))).into(),
            partitions: partitions.len() as u32,
            replicas: count as u32,
            in_sync: partitions.iter().map(in_sync).collect(),
            may_read: allowed.is_none_or(|allowed| allowed.contains(&READ)),
            may_write: allowed.is_none_or(|allowed| allowed.contains(&WRITE)),
        })
    }
}
