//! An instance's HTTP side: probes and metrics for anyone, and its space's data under `/v1` for this host alone.
//!
//! It runs on a thread of its own, so that a busy shard never delays a probe.

mod v1;

use crate::worker::Status;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus::{Registry, TextEncoder};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

/// Serves for as long as the process lives, and gives the address that it got.
pub fn serve(address: &str, status: Arc<Status>, registry: Registry) -> io::Result<SocketAddr> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address))?;
    let address = listener.local_addr()?;
    let routes = routes(address, status, registry);
    // axum retries a failed accept, so serving never ends.
    let serve = move || runtime.block_on(axum::serve(listener, routes).into_future());
    std::thread::Builder::new().name("http".into()).spawn(serve)?;
    Ok(address)
}

fn routes(address: SocketAddr, status: Arc<Status>, registry: Registry) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics).with_state(registry))
        .nest("/v1", v1::routes(address))
        .fallback((StatusCode::NOT_FOUND, "not found: there are /healthz, /readyz, /metrics and /v1/rules\n"))
        .with_state(status)
}

async fn health(State(status): State<Arc<Status>>) -> (StatusCode, &'static str) {
    probe(status.is_healthy(), "failed: see the logs\n")
}

async fn readiness(State(status): State<Arc<Status>>) -> (StatusCode, &'static str) {
    probe(status.is_ready(), "not ready: the instance is joining the others, or restoring its state\n")
}

fn probe(passes: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if passes { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}

async fn metrics(State(registry): State<Registry>) -> Response {
    match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
