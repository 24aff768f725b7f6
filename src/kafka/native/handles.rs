//! What the other calls share: owned pointers, errors, events, and counting a client's requests.

use crate::kafka::context::Context;
use rdkafka::bindings as rd;
use rdkafka::client::Client;
use rdkafka::config::NativeClientConfig;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

pub const NO_ERROR: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

/// What librdkafka said, and the topic that it was about, if any.
pub struct Failure {
    pub code: Code,
    pub cause: String,
    pub topic: Option<String>,
}

impl Failure {
    pub(super) fn of(code: impl Into<Code>, topic: Option<&str>) -> Self {
        let code = code.into();
        Self { code, cause: code.to_string(), topic: topic.map(String::from) }
    }
}

pub struct Owned<T>(pub *mut T, pub unsafe extern "C" fn(*mut T));

// SAFETY: librdkafka's objects may be used from any thread.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    pub fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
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
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() { "".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy() }
}

/// SAFETY: `pointer` is null, or `length` values that live for `'a`.
pub unsafe fn slice<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) })
}

pub fn outcome(error: *mut rd::rd_kafka_error_t) -> Result<(), Failure> {
    let Some(error) = Owned::new(error, rd::rd_kafka_error_destroy) else { return Ok(()) };
    // SAFETY: the error is live.
    let (code, cause) = unsafe { (rd::rd_kafka_error_code(error.0), text(rd::rd_kafka_error_string(error.0))) };
    Err(Failure { code: code.into(), cause: cause.into(), topic: None })
}

pub fn milliseconds(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX)
}

pub fn topic_handle(client: &Client<Context>, name: &str) -> Result<Owned<rd::rd_kafka_topic_t>, Failure> {
    let invalid = || Failure::of(Code::InvalidTopic, Some(name));
    let c_name = CString::new(name).map_err(|_| invalid())?;
    // SAFETY: the name is copied.
    let handle = unsafe { rd::rd_kafka_topic_new(client.native_ptr(), c_name.as_ptr(), null_mut()) };
    Owned::new(handle, rd::rd_kafka_topic_destroy).ok_or_else(invalid)
}

/// The client's next event. Log lines and errors have been given to its context.
pub fn next_event(client: &Client<Context>, timeout: Duration) -> Option<Owned<rd::rd_kafka_event_t>> {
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

/// Has `on_new` add an interceptor, which is given the counter, to the client that `config` makes.
///
/// SAFETY: the counter is dropped after that client's threads have ended.
pub unsafe fn add_counter(config: &NativeClientConfig, on_new: rd::rd_kafka_interceptor_f_on_new_t) -> Arc<AtomicU32> {
    let counter = Arc::new(AtomicU32::new(0));
    let pointer = Arc::as_ptr(&counter).cast_mut().cast();
    unsafe { rd::rd_kafka_conf_interceptor_add_on_new(config.ptr(), COUNTER.as_ptr(), on_new, pointer) };
    counter
}

/// The name of the interceptor of [`add_counter`].
pub const COUNTER: &CStr = c"counter";

/// An interceptor's body.
///
/// SAFETY: `counter` is one that [`add_counter`] passed on.
pub unsafe fn count_if(counts: bool, counter: *mut c_void) -> RDKafkaRespErr {
    unsafe { &*counter.cast::<AtomicU32>() }.fetch_add(u32::from(counts), Relaxed);
    NO_ERROR
}
