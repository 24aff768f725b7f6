//! `/v1`: the space's own data. It has no authentication, so it is served only to programs on this host.

use crate::worker::Status;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::uri::Authority;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

/// The routes of a server that listens on `address`.
pub fn routes(address: SocketAddr) -> Router<Arc<Status>> {
    Router::new().route("/rules", get(rules)).layer(middleware::from_fn_with_state(address, only_this_host))
}

async fn only_this_host(State(address): State<SocketAddr>, request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    match refusal(address, host.unwrap_or_default()) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    }
}

fn refusal(address: SocketAddr, host: &str) -> Option<&'static str> {
    if !address.ip().is_loopback() {
        return Some("/v1 is served only when --http is a loopback address\n");
    }
    // A web page can point a name of its own at 127.0.0.1, but its requests then carry that name.
    let is_local = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    });
    (!is_local).then_some("/v1 answers only to localhost or a loopback address\n")
}

async fn rules(State(status): State<Arc<Status>>) -> Response {
    let unknown = "this instance runs no shard now, so it does not know the rules: ask another, or Kafka\n";
    match status.rules() {
        Some(text) => ([(CONTENT_TYPE, "application/yaml")], text).into_response(),
        None => (StatusCode::SERVICE_UNAVAILABLE, unknown).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::refusal;

    #[test]
    fn only_a_loopback_server_answers_and_only_to_a_loopback_name() {
        let serves = |address: &str, host| refusal(address.parse().unwrap(), host).is_none();
        for host in ["127.0.0.1:7070", "localhost", "LOCALHOST:1", "[::1]:7070"] {
            assert!(serves("127.0.0.1:7070", host) && serves("[::1]:7070", host), "{host}");
            assert!(!serves("0.0.0.0:7070", host) && !serves("[::]:7070", host), "{host}");
        }
        for host in ["", "shop.example:7070", "localhost.shop.example", "127.0.0.1.shop.example"] {
            assert!(!serves("127.0.0.1:7070", host), "{host}");
        }
    }
}
