//! An OpenID Connect token endpoint on loopback, for one client. Its tokens are unsigned, and soon expire.

use crate::brokers::address;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub const LIFE_SECONDS: i64 = 6;

pub struct Tokens {
    pub url: String,
    pub issued: Arc<Mutex<Vec<String>>>,
}

impl Tokens {
    pub fn serve(client: &'static str, secret: &'static str) -> Self {
        let (listener, issued) = (TcpListener::bind(address(0)).unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let tokens = Self { url: format!("http://{}/token", listener.local_addr().unwrap()), issued: issued.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (status, body) =
                    if read_head(&stream).contains(&BASE64_STANDARD.encode(format!("{client}:{secret}"))) {
                        let token = token_for(client);
                        issued.lock().unwrap().push(token.clone());
                        ("200 OK", json!({"access_token": token, "token_type": "Bearer"}).to_string())
                    } else {
                        ("401 Unauthorized", json!({"error": "invalid_client"}).to_string())
                    };
                let head =
                    format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
                let _ = write!(stream, "HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}");
            }
        });
        tokens
    }
}

/// Reads a whole request.
fn read_head(stream: &TcpStream) -> String {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).is_ok_and(|length| length > 2) {}
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let _ = reader.read_exact(&mut vec![0; length.unwrap_or_default()]);
    head
}

fn token_for(subject: &str) -> String {
    let (now, encode) =
        (jiff::Timestamp::now().as_second(), |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let claims = json!({"sub": subject, "iat": now, "exp": now + LIFE_SECONDS});
    format!("{}.{}.", encode(json!({"alg": "none"})), encode(claims))
}
