//! Commits whose outcome the instance cannot know.

use crate::brokers::{Broker, Lab, address, space_on};
use crate::proxy::{self, END_TXN, PRODUCE};
use crate::support::{disk, eventually, load};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// materialize PR 30508.
#[test]
fn a_broker_that_freezes_in_a_commit_past_every_timeout_gets_each_output_once() {
    let broker = Arc::new(Broker::single());
    let (space, disk, is_armed) = (space_on(&address(broker.port)), disk(), Arc::new(AtomicBool::new(false)));
    let through_proxy = proxy::start(broker.port, {
        let (broker, is_armed) = (Arc::downgrade(&broker), is_armed.clone());
        move |api, _| {
            if api == END_TXN && is_armed.swap(false, SeqCst) {
                broker.upgrade().unwrap().signal(libc::SIGSTOP);
            }
            true
        }
    });
    let instance = space.spawn(&disk, &through_proxy).ready();
    space.apply(load::RULES);
    load::send(&space, 0..1_000);
    space.settle();

    is_armed.store(true, SeqCst);
    load::send(&space, 1_000..4_000);
    instance.await_log("the outcome of a commit is unknown");
    assert_eq!(instance.get("/healthz").0, 200);
    // Its place in the group has timed out too, and so has its request to join again.
    instance.await_log("Starting over");
    broker.signal(libc::SIGCONT);

    load::send(&space, 4_000..5_000);
    load::check(&space, 5_000);
}

enum Held {
    NotYet,
    Next,
    /// With how many records have been sent since its retry, once that has passed.
    Request(Vec<u8>, Option<u32>),
    Answered(i16),
}

/// KAFKA-17754.
#[test]
fn a_delayed_request_to_commit_cannot_end_the_next_transaction() {
    const FENCED: [i16; 2] = [47, 90];
    let (lab, disk, held) = (Lab::get(), disk(), Arc::new(Mutex::new(Held::NotYet)));
    let through_proxy = proxy::start(lab.plain, {
        let held = held.clone();
        move |api, frame| {
            let held = &mut *held.lock().unwrap();
            match (api, &mut *held) {
                (END_TXN, Held::Next) => {
                    *held = Held::Request(frame.into(), None);
                    return false;
                }
                (END_TXN, Held::Request(_, produced)) => *produced = Some(0),
                (PRODUCE, Held::Request(_, Some(produced @ 0))) => *produced = 1,
                // A part of the next transaction has been sent, and the rest has not.
                (PRODUCE, Held::Request(request, Some(_))) => {
                    let answer = proxy::release(lab.plain, request);
                    *held = Held::Answered(i16::from_be_bytes([answer[12], answer[13]]));
                }
                _ => {}
            }
            true
        }
    });
    let space = lab.space();
    let _instance = space.spawn(&disk, &through_proxy).ready();
    space.apply(load::RULES);

    *held.lock().unwrap() = Held::Next;
    let mut sent = 0;
    let code = eventually("the held request to be answered", || {
        load::send(&space, sent..sent + 20);
        sent += 20;
        if let Held::Answered(code) = *held.lock().unwrap() { Some(code) } else { None }
    });
    assert!(FENCED.contains(&code), "the broker answered the held request with the error code {code}");
    load::check(&space, sent);
}
