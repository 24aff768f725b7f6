//! A loopback proxy in front of one of the tests' own brokers, which shows a test each request before it passes.

use crate::brokers::address;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub const PRODUCE: i16 = 0;
pub const FETCH: i16 = 1;
pub const END_TXN: i16 = 26;

/// Gives the flag that sends an instance through the proxy. `passes` is shown each request's API key and its whole
/// frame. If it says no, the request goes nowhere and its connection is cut.
pub fn start(broker: u16, passes: impl Fn(i16, &[u8]) -> bool + Send + Sync + 'static) -> String {
    let (listener, passes) = (TcpListener::bind(address(0)).unwrap(), Arc::new(passes));
    let port = listener.local_addr().unwrap().port();
    let [real, shown] = [broker, port].map(|port| [&b"127.0.0.1"[..], &i32::from(port).to_be_bytes()].concat());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(address(broker)) else { continue };
            let (passes, real, shown) = (passes.clone(), real.clone(), shown.clone());
            relay(&client, &server, move |frame| passes(i16::from_be_bytes([frame[4], frame[5]]), frame));
            // The broker names itself in its answers, and the client would go there directly.
            relay(&server, &client, move |frame| {
                while let Some(at) = memchr::memmem::find(frame, &real) {
                    frame[at..at + real.len()].copy_from_slice(&shown);
                }
                true
            });
        }
    });
    format!("--brokers {}", address(port))
}

/// Sends a request that was held back, and gives the frame of its answer.
pub fn release(broker: u16, frame: &[u8]) -> Vec<u8> {
    let mut server = TcpStream::connect(address(broker)).unwrap();
    server.write_all(frame).unwrap();
    read_frame(&mut server).unwrap()
}

fn relay(from: &TcpStream, to: &TcpStream, passes: impl Fn(&mut [u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        while read_frame(&mut from).is_ok_and(|mut frame| passes(&mut frame) && to.write_all(&frame).is_ok()) {}
        let _ = [from, to].map(|stream| stream.shutdown(Shutdown::Both));
    });
}

fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}
