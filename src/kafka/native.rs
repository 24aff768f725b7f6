//! The calls into librdkafka that `rdkafka` lacks, or makes with a cost for each record. All `unsafe` is here.
//!
//! Throughout, a pointer is one that librdkafka returned and that its [`Owned`] has not yet destroyed. Each struct
//! lists its client last, so that the client outlives the handles that were made from it.

use super::context::Context;
use crate::log::{Bell, Header, Record};
use rdkafka::ClientConfig;
use rdkafka::bindings::{self as rd, rd_kafka_message_t as Message, rd_kafka_vtype_t as Field};
use rdkafka::client::Client;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::{RDKafkaRespErr, RDKafkaType};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// The most records taken from librdkafka at once.
const BATCH_RECORDS: usize = 512;
const METADATA_API_KEY: i16 = 3;
const END_TXN_API_KEY: i16 = 26;
const NO_ERROR: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

/// What librdkafka said, and the topic that it was about, if any.
pub struct Failure {
    pub code: Code,
    pub cause: String,
    pub topic: Option<String>,
}

impl Failure {
    fn of(code: impl Into<Code>, topic: Option<&str>) -> Self {
        let code = code.into();
        Self { code, cause: code.to_string(), topic: topic.map(String::from) }
    }
}

struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

// SAFETY: librdkafka's objects may be used from any thread.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self(pointer, destroy))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer is not null, and is destroyed once.
        unsafe { (self.1)(self.0) }
    }
}

/// SAFETY: `pointer` is null, or a C string that lives for `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() { "".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy() }
}

/// SAFETY: `pointer` is null, or `length` values that live for `'a`.
unsafe fn slice<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) })
}

fn outcome(error: *mut rd::rd_kafka_error_t) -> Result<(), Failure> {
    let Some(error) = Owned::new(error, rd::rd_kafka_error_destroy) else { return Ok(()) };
    // SAFETY: the error is live.
    let (code, cause) = unsafe { (rd::rd_kafka_error_code(error.0), text(rd::rd_kafka_error_string(error.0))) };
    Err(Failure { code: code.into(), cause: cause.into(), topic: None })
}

fn milliseconds(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX)
}

fn topic_handle(client: &Client<Context>, name: &str) -> Result<Owned<rd::rd_kafka_topic_t>, Failure> {
    let invalid = || Failure::of(Code::InvalidTopic, Some(name));
    let c_name = CString::new(name).map_err(|_| invalid())?;
    // SAFETY: the name is copied.
    let handle = unsafe { rd::rd_kafka_topic_new(client.native_ptr(), c_name.as_ptr(), null_mut()) };
    Owned::new(handle, rd::rd_kafka_topic_destroy).ok_or_else(invalid)
}

/// The client's next event. Log lines and errors have been given to its context.
fn next_event(client: &Client<Context>, timeout: Duration) -> Option<Owned<rd::rd_kafka_event_t>> {
    // SAFETY: the texts are read while the event lives.
    unsafe {
        let queue = Owned::new(rd::rd_kafka_queue_get_main(client.native_ptr()), rd::rd_kafka_queue_destroy)?;
        let event = Owned::new(rd::rd_kafka_queue_poll(queue.0, milliseconds(timeout)), rd::rd_kafka_event_destroy)?;
        let (mut facility, mut line, mut level) = (null(), null(), 0);
        if rd::rd_kafka_event_log(event.0, &mut facility, &mut line, &mut level) == 0 {
            client.context().note(level <= libc::LOG_ERR, &text(line));
        } else if rd::rd_kafka_event_type(event.0) == rd::RD_KAFKA_EVENT_ERROR {
            let is_summary = Code::from(rd::rd_kafka_event_error(event.0)) == Code::AllBrokersDown;
            client.context().note(!is_summary, &text(rd::rd_kafka_event_error_string(event.0)));
        }
        Some(event)
    }
}

/// Gives a client's waiting log lines and errors to its context.
pub fn serve_events(client: &Client<Context>) {
    while next_event(client, Duration::ZERO).is_some() {}
}

pub struct Found {
    pub id: String,
    pub partitions: u32,
    pub replicas: u32,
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
        Ok(Found {
            id: text(rd::rd_kafka_Uuid_base64str(rd::rd_kafka_TopicDescription_topic_id(topic))).into(),
            partitions: partitions.len() as u32,
            replicas: count as u32,
            may_read: allowed.is_none_or(|allowed| allowed.contains(&READ)),
            may_write: allowed.is_none_or(|allowed| allowed.contains(&WRITE)),
        })
    }
}

/// A record, or news about a partition.
pub struct Fetched(Owned<Message>);

impl Fetched {
    fn message(&self) -> &Message {
        // SAFETY: the message is live.
        unsafe { &*self.0.0 }
    }

    pub fn place(&self) -> (i32, i64) {
        (self.message().partition, self.message().offset)
    }

    pub fn error(&self) -> Option<Code> {
        (self.message().err != NO_ERROR).then(|| self.message().err.into())
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the bytes live as long as the message.
        unsafe { slice(self.message().key.cast(), self.message().key_len) }
    }

    /// The value, or an error's text.
    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the bytes live as long as the message.
        unsafe { slice(self.message().payload.cast(), self.message().len) }
    }

    /// Leaves out those whose names are not UTF-8.
    #[inline]
    pub fn headers(&self) -> SmallVec<[Header<'_>; 4]> {
        let (mut all, mut headers) = (null_mut(), SmallVec::new());
        let (mut index, mut name, mut value, mut size) = (0, null(), null(), 0);
        // SAFETY: the names and values live as long as the message.
        unsafe {
            if rd::rd_kafka_message_headers(self.0.0, &mut all) == NO_ERROR {
                while rd::rd_kafka_header_get_all(all, index, &mut name, &mut value, &mut size) == NO_ERROR {
                    let value = slice(value.cast(), size).unwrap_or_default();
                    headers.extend(CStr::from_ptr(name).to_str().map(|name| (name, value)));
                    index += 1;
                }
            }
        }
        headers
    }
}

/// Reads partitions of one topic, in batches and with no consumer group.
pub struct Consumer {
    /// In reverse, so that the next is the last.
    batch: Vec<Fetched>,
    partitions: Vec<i32>,
    queue: Owned<rd::rd_kafka_queue_t>,
    topic: Owned<rd::rd_kafka_topic_t>,
    pub client: Client<Context>,
    _bell: Box<Bell>,
    metadata_answers: Arc<AtomicU32>,
}

impl Consumer {
    /// A client, and its count of answers about metadata.
    pub fn client(config: &ClientConfig) -> KafkaResult<(Client<Context>, Arc<AtomicU32>)> {
        #[rustfmt::skip]
        unsafe extern "C" fn on_answer(
            _: *mut rd::rd_kafka_t, _: c_int, _: *const c_char, _: i32, api_key: i16, _: i16, _: i32, _: usize, _: i64,
            _: RDKafkaRespErr, counter: *mut c_void,
        ) -> RDKafkaRespErr {
            // SAFETY: the counter is dropped after the client's threads have ended.
            unsafe { &*counter.cast::<AtomicU32>() }.fetch_add(u32::from(api_key == METADATA_API_KEY), Relaxed);
            NO_ERROR
        }
        #[rustfmt::skip]
        unsafe extern "C" fn on_new(
            client: *mut rd::rd_kafka_t, _: *const rd::rd_kafka_conf_t, counter: *mut c_void, _: *mut c_char, _: usize,
        ) -> RDKafkaRespErr {
            // SAFETY: this is the one place from which librdkafka takes an interceptor.
            unsafe { rd::rd_kafka_interceptor_add_on_response_received(client, c"ids".as_ptr(), Some(on_answer), counter) }
        }
        let (native, answers) = (config.create_native_config()?, Arc::new(AtomicU32::new(0)));
        let counter = Arc::as_ptr(&answers).cast_mut().cast();
        // SAFETY: as in `on_answer`.
        unsafe { rd::rd_kafka_conf_interceptor_add_on_new(native.ptr(), c"ids".as_ptr(), Some(on_new), counter) };
        Ok((Client::new(config, native, RDKafkaType::RD_KAFKA_CONSUMER, Context::default())?, answers))
    }

    pub fn new(client: (Client<Context>, Arc<AtomicU32>), topic: &str, bell: &Bell) -> Result<Self, Failure> {
        unsafe extern "C" fn ring(_: *mut rd::rd_kafka_t, bell: *mut c_void) {
            // SAFETY: the bell is dropped after the client's threads have ended.
            unsafe { &*bell.cast::<Bell>() }.ring();
        }
        let (topic, bell) = (topic_handle(&client.0, topic)?, Box::new(bell.clone()));
        let (client, metadata_answers) = client;
        // SAFETY: as in `ring`.
        let queue = unsafe {
            let queue = Owned(rd::rd_kafka_queue_new(client.native_ptr()), rd::rd_kafka_queue_destroy);
            rd::rd_kafka_queue_cb_event_enable(queue.0, Some(ring), (&raw const *bell).cast_mut().cast());
            queue
        };
        Ok(Self { batch: Vec::new(), partitions: Vec::new(), queue, topic, client, _bell: bell, metadata_answers })
    }

    /// How often the client has heard of its topic. Only then can it take a new topic of that name for the old one.
    pub fn metadata_answers(&self) -> u32 {
        self.metadata_answers.load(Relaxed)
    }

    pub fn start(&mut self, partition: i32, offset: i64) -> Result<(), Failure> {
        // SAFETY: the handles are live.
        if unsafe { rd::rd_kafka_consume_start_queue(self.topic.0, partition, offset, self.queue.0) } != 0 {
            return Err(Failure::of(Code::InvalidArgument, None));
        }
        self.partitions.push(partition);
        Ok(())
    }

    /// Takes another batch if the last is used up, and says whether more may be waiting behind it.
    pub fn refill(&mut self) -> bool {
        if !self.batch.is_empty() {
            return true;
        }
        let mut messages = [null_mut(); BATCH_RECORDS];
        // SAFETY: the array has the stated length.
        let count = unsafe { rd::rd_kafka_consume_batch_queue(self.queue.0, 0, messages.as_mut_ptr(), BATCH_RECORDS) };
        let taken = messages.iter().take(count.max(0) as usize).rev();
        self.batch.extend(taken.map(|&message| Fetched(Owned(message, rd::rd_kafka_message_destroy))));
        self.batch.len() == BATCH_RECORDS
    }

    /// Visits the batch's next record, if it has one.
    #[inline]
    pub fn next<T>(&mut self, visit: impl FnOnce(&Fetched) -> T) -> Option<T> {
        self.batch.pop().as_ref().map(visit)
    }

    /// Fills in the offset after each partition's last record or marker in the batches taken so far.
    pub fn positions(&self, list: &mut rdkafka::TopicPartitionList) {
        // SAFETY: the list is live, and only its offsets are written.
        unsafe { rd::rd_kafka_position(self.client.native_ptr(), list.ptr()) };
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        for &partition in &self.partitions {
            // SAFETY: the partition was started, and librdkafka wants it stopped before its topic is destroyed.
            unsafe { rd::rd_kafka_consume_stop(self.topic.0, partition) };
        }
    }
}

/// One topic's handle, and the records that wait for each of its partitions.
struct Outlet {
    name: String,
    handle: Owned<rd::rd_kafka_topic_t>,
    waiting: Vec<Vec<Message>>,
}

// SAFETY: between transactions no record is waiting, and the handle is `Send`.
unsafe impl Send for Outlet {}

/// Where a record goes: a topic, counted in the order of [`Producer::add_topic`], and a partition.
pub type Place = (usize, u32);

/// A transactional producer that copies no value and hears once for each batch, not for each record.
pub struct Producer {
    outlets: Vec<Outlet>,
    pub client: Client<Context>,
    end_requests: Arc<AtomicU32>,
}

impl Producer {
    pub fn new(config: &ClientConfig) -> KafkaResult<Self> {
        #[rustfmt::skip]
        unsafe extern "C" fn on_request(
            _: *mut rd::rd_kafka_t, _: c_int, _: *const c_char, _: i32, api_key: i16, _: i16, _: i32, _: usize,
            counter: *mut c_void,
        ) -> RDKafkaRespErr {
            // SAFETY: the counter is dropped after the client's threads have ended.
            unsafe { &*counter.cast::<AtomicU32>() }.fetch_add(u32::from(api_key == END_TXN_API_KEY), Relaxed);
            NO_ERROR
        }
        #[rustfmt::skip]
        unsafe extern "C" fn on_new(
            client: *mut rd::rd_kafka_t, _: *const rd::rd_kafka_conf_t, counter: *mut c_void, _: *mut c_char, _: usize,
        ) -> RDKafkaRespErr {
            // SAFETY: this is the one place from which librdkafka takes an interceptor.
            unsafe { rd::rd_kafka_interceptor_add_on_request_sent(client, c"ends".as_ptr(), Some(on_request), counter) }
        }
        let (native, end_requests) = (config.create_native_config()?, Arc::new(AtomicU32::new(0)));
        // SAFETY: as in `on_request`.
        unsafe {
            let counter = Arc::as_ptr(&end_requests).cast_mut().cast();
            rd::rd_kafka_conf_set_events(native.ptr(), rd::RD_KAFKA_EVENT_DR | rd::RD_KAFKA_EVENT_ERROR);
            rd::rd_kafka_conf_interceptor_add_on_new(native.ptr(), c"ends".as_ptr(), Some(on_new), counter);
        }
        let client = Client::new(config, native, RDKafkaType::RD_KAFKA_PRODUCER, Context::default())?;
        Ok(Self { outlets: Vec::new(), client, end_requests })
    }

    pub fn init_transactions(&self, timeout: Duration) -> Result<(), Failure> {
        // SAFETY: the client is live.
        outcome(unsafe { rd::rd_kafka_init_transactions(self.client.native_ptr(), milliseconds(timeout)) })
    }

    pub fn topic_count(&self) -> usize {
        self.outlets.len()
    }

    pub fn add_topic(&mut self, name: String, partitions: u32) -> Result<(), Failure> {
        let handle = topic_handle(&self.client, &name)?;
        self.outlets.push(Outlet { name, handle, waiting: vec![Vec::new(); partitions as usize] });
        Ok(())
    }

    /// Opens a transaction, and returns once every record is acknowledged. `written` hears where each batch ended.
    /// It takes `self` so that a failure destroys the client, and with it every pointer into the records.
    pub fn send<'a>(
        mut self,
        records: impl Iterator<Item = Record<'a>>,
        mut place: impl FnMut(&mut Self, &Record<'a>) -> Result<Place, Failure>,
        mut written: impl FnMut(Place, i64),
    ) -> Result<Self, Failure> {
        // SAFETY: the client is live.
        outcome(unsafe { rd::rd_kafka_begin_transaction(self.client.native_ptr()) })?;
        let mut unanswered = 0_usize;
        for record in records {
            let place = place(&mut self, &record)?;
            self.add(place, &record)?;
            unanswered += 1;
        }
        for Outlet { name, handle, waiting } in &mut self.outlets {
            for (partition, batch) in (0..).zip(waiting).filter(|(_, batch)| !batch.is_empty()) {
                let count = batch.len() as c_int;
                // SAFETY: the values outlive this method, which ends only when the client has let go of them.
                if unsafe { rd::rd_kafka_produce_batch(handle.0, partition, 0, batch.as_mut_ptr(), count) } != count {
                    let refused = batch.iter().map(|message| message.err).find(|&code| code != NO_ERROR);
                    return Err(Failure::of(refused.map_or(Code::Fail, Code::from), Some(name)));
                }
                batch.clear();
            }
        }
        while unanswered > 0 {
            unanswered = unanswered.saturating_sub(self.next_report(&mut written)?);
        }
        Ok(self)
    }

    #[inline]
    fn add(&mut self, (outlet, partition): Place, record: &Record<'_>) -> Result<(), Failure> {
        let raw = |bytes: Option<&[u8]>| bytes.map_or((null_mut(), 0), |it| (it.as_ptr().cast_mut().cast(), it.len()));
        let ((key, key_len), (payload, len)) = (raw(record.key), raw(record.value));
        let Outlet { name, handle, waiting } = &mut self.outlets[outlet];
        if record.headers.is_empty() {
            // SAFETY: all zeroes is an empty message.
            waiting[partition as usize].push(Message { key, key_len, payload, len, ..unsafe { std::mem::zeroed() } });
            return Ok(());
        }
        // SAFETY: each field's type matches its value. The headers are copied, and are the message's once it is taken.
        unsafe {
            let headers = Owned(rd::rd_kafka_headers_new(record.headers.len()), rd::rd_kafka_headers_destroy);
            for (name, value) in record.headers {
                let (name_len, value_len) = (name.len() as isize, value.len() as isize);
                rd::rd_kafka_header_add(headers.0, name.as_ptr().cast(), name_len, value.as_ptr().cast(), value_len);
            }
            type Value = rd::rd_kafka_vu_s__bindgen_ty_1;
            let memory = |ptr, size| Value { mem: rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size } };
            let fields = [
                (Field::RD_KAFKA_VTYPE_RKT, Value { rkt: handle.0 }),
                (Field::RD_KAFKA_VTYPE_PARTITION, Value { i32_: partition as i32 }),
                (Field::RD_KAFKA_VTYPE_KEY, memory(key, key_len)),
                (Field::RD_KAFKA_VTYPE_VALUE, memory(payload, len)),
                (Field::RD_KAFKA_VTYPE_HEADERS, Value { headers: headers.0 }),
            ]
            .map(|(vtype, u)| rd::rd_kafka_vu_t { vtype, u });
            outcome(rd::rd_kafka_produceva(self.client.native_ptr(), fields.as_ptr(), fields.len()))
                .map_err(|failure| Failure { topic: Some(name.clone()), ..failure })?;
            std::mem::forget(headers);
        }
        Ok(())
    }

    /// Waits for an event, and returns how many records it acknowledges. A record that gets no answer times out.
    fn next_report(&self, written: &mut impl FnMut(Place, i64)) -> Result<usize, Failure> {
        let event = next_event(&self.client, Duration::from_millis(100));
        // SAFETY: the message is read while its event lives.
        unsafe {
            let Some(event) = event.filter(|event| rd::rd_kafka_event_type(event.0) == rd::RD_KAFKA_EVENT_DR) else {
                return self
                    .client
                    .fatal_error()
                    .map_or(Ok(0), |(code, cause)| Err(Failure { code, cause, topic: None }));
            };
            let count = rd::rd_kafka_event_message_count(event.0);
            let Some(first) = rd::rd_kafka_event_message_next(event.0).as_ref() else { return Ok(0) };
            let name = text(rd::rd_kafka_topic_name(first.rkt));
            if first.err != NO_ERROR {
                serve_events(&self.client);
                let failure = Failure::of(first.err, Some(&name));
                return Err(Failure { cause: self.client.context().explain(failure.cause), ..failure });
            }
            // A resent batch can be acknowledged with no offset, and then no watermark could be exact.
            let outlet = self.outlets.iter().position(|outlet| outlet.name == name).filter(|_| first.offset >= 0);
            let outlet = outlet.ok_or_else(|| Failure::of(Code::DuplicateSequenceNumber, None))?;
            written((outlet, first.partition as u32), first.offset + count as i64);
            Ok(count)
        }
    }

    /// Commits, and returns how many times the broker had to be asked.
    pub fn commit(&self, timeout: Duration) -> Result<u32, Failure> {
        self.end_requests.store(0, Relaxed);
        // SAFETY: the client is live.
        outcome(unsafe { rd::rd_kafka_commit_transaction(self.client.native_ptr(), milliseconds(timeout)) })?;
        Ok(self.end_requests.load(Relaxed))
    }
}
