//! HTTP/2 between two replicas, carried in NATS messages. It provides streaming, flow control, cancellation
//! and failure detection without requiring replicas to reach each other directly.

use std::collections::HashMap;
use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use async_nats::{Client, Subject, Subscriber};
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use axum::{Extension, Router};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::StreamExt;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use onemcp_system::random::random_id;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::jetstream::get_chunk_bytes;

const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const STREAM_WINDOW: u32 = 1 << 20;
/// The maximum, so that tabs that have stopped reading do not block other streams.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

/// Marks a request that another replica has forwarded.
#[derive(Clone, Copy)]
pub(crate) struct Forwarded;

pub(crate) struct Tunnels {
    client: Client,
    /// The tunnels that this replica has opened, by address.
    senders: tokio::sync::Mutex<HashMap<String, SendRequest<Body>>>,
    /// The tasks that accept tunnels and carry their bytes.
    incoming_tasks: TaskTracker,
    closing: CancellationToken,
}

/// An open tunnel. Opening it has no side effects, so a failure up to this point can be retried.
pub(crate) struct Tunnel(SendRequest<Body>);

pub(crate) enum SendError {
    /// The other replica has not processed the request, so it can be sent again.
    Unprocessed,
    /// The other replica may have processed the request.
    Interrupted,
}

impl Tunnels {
    pub fn new(client: Client) -> Self {
        let (senders, incoming_tasks, closing) = Default::default();
        Self { client, senders, incoming_tasks, closing }
    }

    /// Returns a tunnel to the replica at `address`, reusing an open one.
    pub async fn open(&self, address: &str) -> anyhow::Result<Tunnel> {
        let mut senders = self.senders.lock().await;
        senders.retain(|_, sender| !sender.is_closed());
        if let Some(sender) = senders.get(address) {
            return Ok(Tunnel(sender.clone()));
        }
        let (client, id) = (&self.client, random_id());
        let incoming = client.subscribe(data_subject(&id, "down")).await?;
        tokio::time::timeout(PING_INTERVAL, client.request(tunnel_subject(address), id.clone().into()))
            .await??;
        let (stream, transfer) = create_byte_stream(client.clone(), incoming, data_subject(&id, "up"));
        tokio::spawn(transfer);
        let (sender, connection) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection);
        senders.insert(address.into(), sender.clone());
        Ok(Tunnel(sender))
    }

    /// Serves `router` on every tunnel that another replica opens to `address`.
    pub async fn accept(&self, address: &str, router: Router) -> anyhow::Result<()> {
        let client = self.client.clone();
        let mut open_requests = client.subscribe(tunnel_subject(address)).await?;
        let service = TowerToHyperService::new(router.layer(Extension(Forwarded)));
        let (tasks, closing) = (self.incoming_tasks.clone(), self.closing.clone());
        self.incoming_tasks.spawn(async move {
            while let Some(Some(open_request)) = closing.run_until_cancelled(open_requests.next()).await {
                let id = String::from_utf8_lossy(&open_request.payload);
                let (Some(reply), Ok(incoming)) =
                    (open_request.reply, client.subscribe(data_subject(&id, "up")).await)
                else {
                    continue;
                };
                let _ = client.publish(reply, Bytes::new()).await;
                let (stream, transfer) =
                    create_byte_stream(client.clone(), incoming, data_subject(&id, "down"));
                tasks.spawn(transfer);
                let connection = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                    .timer(TokioTimer::new())
                    .keep_alive_interval(PING_INTERVAL)
                    .keep_alive_timeout(PING_TIMEOUT)
                    .max_concurrent_streams(None)
                    // A replica cancels as many requests as its clients do.
                    .max_pending_accept_reset_streams(usize::MAX)
                    .initial_stream_window_size(STREAM_WINDOW)
                    .initial_connection_window_size(CONNECTION_WINDOW)
                    .serve_connection(TokioIo::new(stream), service.clone());
                let closing = closing.clone();
                tokio::spawn(async move {
                    let mut connection = pin!(connection);
                    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                        connection.as_mut().graceful_shutdown();
                        let _ = connection.await;
                    }
                });
            }
        });
        Ok(())
    }

    /// Stops accepting requests, and waits until NATS has the responses to those that were accepted. HTTP/2's
    /// GOAWAY tells each other replica which of its requests were not.
    pub async fn close(&self) {
        self.closing.cancel();
        self.incoming_tasks.close();
        let _ = tokio::time::timeout(PING_TIMEOUT, self.incoming_tasks.wait()).await;
        let _ = tokio::time::timeout(PING_INTERVAL, self.client.flush()).await;
    }
}

impl Tunnel {
    pub async fn send(mut self, mut request: Request) -> Result<Response, SendError> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("http://replica{path}").parse().map_err(|_| SendError::Unprocessed)?;
        match self.0.try_send_request(request).await {
            Ok(response) => Ok(response.map(Body::new)),
            Err(error) if error.message().is_some() || is_graceful_go_away(error.error()) => {
                Err(SendError::Unprocessed)
            }
            Err(_) => Err(SendError::Interrupted),
        }
    }
}

/// A stream fails this way only if it is newer than the last one that the peer processes (RFC 9113, section 8.7).
fn is_graceful_go_away(error: &hyper::Error) -> bool {
    error.source().and_then(|source| source.downcast_ref::<h2::Error>()).is_some_and(|error| {
        error.is_go_away() && error.is_remote() && error.reason() == Some(h2::Reason::NO_ERROR)
    })
}

fn tunnel_subject(address: &str) -> Subject {
    format!("onemcp.door.{address}").into()
}

fn data_subject(id: &str, direction: &str) -> Subject {
    format!("onemcp.wire.{id}.{direction}").into()
}

/// Adapts a pair of subjects to a byte stream. NATS may drop a message, so each is numbered, and a gap or an
/// empty message ends the stream. The returned future transfers the bytes until then.
fn create_byte_stream(
    client: Client,
    mut incoming: Subscriber,
    outgoing: Subject,
) -> (DuplexStream, impl Future<Output = ()>) {
    let chunk_bytes = get_chunk_bytes(&client);
    let (local, remote) = tokio::io::duplex(chunk_bytes);
    let transfer = async move {
        let (mut reader, mut writer) = tokio::io::split(remote);
        let send = async {
            let mut buffer = BytesMut::new();
            for number in 0u64.. {
                buffer.reserve(chunk_bytes);
                buffer.put_u64(number);
                reader.read_buf(&mut (&mut buffer).limit(chunk_bytes)).await.ok().filter(|&read| read > 0)?;
                client.publish(outgoing.clone(), Bytes::copy_from_slice(&buffer)).await.ok()?;
                buffer.clear();
            }
            Some(())
        };
        let receive = async {
            for number in 0u64.. {
                let mut message = incoming.next().await?.payload;
                message.try_get_u64().ok().filter(|&received| received == number)?;
                writer.write_all(&message).await.ok()?;
            }
            Some(())
        };
        tokio::select! {
            _ = send => {}
            _ = receive => {}
        }
        let _ = client.publish(outgoing, Bytes::new()).await;
    };
    (local, transfer)
}
