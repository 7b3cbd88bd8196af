//! Accepts HTTP connections, and closes those that hold a descriptor without sending a request.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service;

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The time for each later request's headers, including the idle time before it. It exceeds the keep-alive time of
/// common proxies, so that they close first and never send a request on a closing connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(620);

/// Serves until `shutdown` completes and the pending responses are sent.
pub async fn serve_http(router: Router, mut listener: TcpListener, shutdown: impl Future<Output = ()>) {
    let (connections, stopping) = (TaskTracker::new(), CancellationToken::new());
    let mut shutdown = std::pin::pin!(shutdown);
    loop {
        tokio::select! {
            (stream, peer) = Listener::accept(&mut listener) => {
                connections.spawn(serve_connection(router.clone(), stream, peer, stopping.clone()));
            }
            () = &mut shutdown => break,
        }
    }
    drop(listener);
    stopping.cancel();
    connections.close();
    connections.wait().await;
}

async fn serve_connection(router: Router, stream: TcpStream, peer: SocketAddr, stopping: CancellationToken) {
    // Events and replies are small, so Nagle's algorithm would delay them.
    drop(stream.set_nodelay(true));
    let has_request = Arc::new(AtomicBool::new(false));
    let service = hyper::service::service_fn({
        let has_request = has_request.clone();
        move |mut request: Request<Incoming>| {
            has_request.store(true, Relaxed);
            request.extensions_mut().insert(ConnectInfo(peer));
            router.clone().call(request)
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    let first_request_timeout = async {
        tokio::time::sleep(FIRST_REQUEST_TIMEOUT).await;
        if has_request.load(Relaxed) {
            std::future::pending().await
        }
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = first_request_timeout => return,
        () = stopping.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    drop(connection.await);
}
