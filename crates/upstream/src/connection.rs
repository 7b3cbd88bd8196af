//! Connects to a server over its configured transport and performs the handshake.

use std::collections::HashMap;
use std::sync::Arc;

use onemcp_config::TransportConfig;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::error::UpstreamError;
use crate::oauth::Tokens;
use crate::process::{Process, StderrTail};
use crate::protocol::{MessageDispatcher, RpcChannel, ServerInfo, handshake, is_modern};
use crate::transport::{HttpEndpoint, LegacySse, OpenApiTransport, Stdio, Streamable, Transport};
use crate::upstream::Upstream;

pub(crate) type SubscriberCounts = parking_lot::Mutex<HashMap<String, usize>>;

/// Dropping this ends the session or the process.
pub(crate) struct Connection {
    pub channel: Arc<RpcChannel>,
    pub server_info: ServerInfo,
    /// When the last listing of its tools began. Locked while they are being listed.
    pub listed_at: Mutex<Option<Instant>>,
    /// The number of subscriptions to each URI. The server counts them as one.
    pub subscriber_counts: Arc<SubscriberCounts>,
    _close_on_drop: CloseOnDrop,
    /// A self-hosted server runs while any connection to it is open.
    host: Option<Arc<Process>>,
}

struct CloseOnDrop(Arc<MessageDispatcher>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close(UpstreamError::Fatal("was stopped".into()));
    }
}

impl Connection {
    /// Opens a connection. The stderr of a spawned process goes to `output`.
    pub async fn open(
        upstream: &Upstream,
        output: &StderrTail,
        tokens: Option<Arc<Tokens>>,
    ) -> Result<Self, UpstreamError> {
        let context = &upstream.context;
        match &upstream.server.transport {
            TransportConfig::Stdio(program) => {
                let dispatcher = MessageDispatcher::new(output.clone());
                let (process, stdin, stdout) = Process::spawn_stdio(program, output, context)?;
                let transport = Transport::Stdio(Stdio::new(process, stdin, stdout, dispatcher.clone()));
                Self::initialize(upstream, transport, dispatcher).await.map_err(|error| match error {
                    UpstreamError::ReplyLost(end) | UpstreamError::NotSent(end) => {
                        UpstreamError::Fatal(format!("{end} while starting"))
                    }
                    other => other,
                })
            }
            TransportConfig::OpenApi(entry) => {
                let dispatcher = MessageDispatcher::new(StderrTail::default());
                let api = OpenApiTransport::new(entry, context.clone(), dispatcher.clone())?;
                Self::initialize(upstream, Transport::OpenApi(Box::new(api)), dispatcher).await
            }
            TransportConfig::Http(endpoint) | TransportConfig::SelfHosted(_, endpoint) => {
                let host = upstream.hosting.start(upstream).await?;
                let remote = HttpEndpoint::new(endpoint, &context.clients, tokens)?;
                Ok(Self { host, ..Self::connect_http(upstream, remote).await? })
            }
        }
    }

    /// A URL may serve either HTTP transport, whatever the entry says. The one that worked last is tried
    /// first.
    async fn connect_http(upstream: &Upstream, remote: HttpEndpoint) -> Result<Self, UpstreamError> {
        let legacy_first = upstream.known().is_some_and(|known| known.discovery.legacy_sse);
        let attempt = async |legacy: bool| {
            let dispatcher = MessageDispatcher::new(StderrTail::default());
            let transport = match legacy {
                true => {
                    Transport::LegacySse(Box::new(LegacySse::open(remote.clone(), dispatcher.clone()).await?))
                }
                false => Transport::Streamable(Streamable::new(remote.clone(), dispatcher.clone())),
            };
            Self::initialize(upstream, transport, dispatcher).await
        };
        let is_rejection =
            |error: &UpstreamError| matches!(error, UpstreamError::Rejected { .. } | UpstreamError::Rpc(_));
        match attempt(legacy_first).await {
            Err(first) if is_rejection(&first) => attempt(!legacy_first)
                .await
                .map_err(|second| if is_rejection(&second) { first } else { second }),
            result => result,
        }
    }

    async fn initialize(
        upstream: &Upstream,
        transport: Transport,
        dispatcher: Arc<MessageDispatcher>,
    ) -> Result<Self, UpstreamError> {
        let close_on_drop = CloseOnDrop(dispatcher.clone());
        let channel =
            RpcChannel::open(transport, dispatcher, upstream.server.accepts_roots, &upstream.context);
        let known = upstream.known();
        let server_info =
            handshake(&channel, known.as_ref().map(|known| known.discovery.revision.as_str())).await?;
        if let Transport::Streamable(http) = &channel.transport
            && !is_modern(&server_info.revision)
        {
            http.listen().await;
        }
        Ok(Self {
            channel,
            server_info,
            listed_at: Mutex::default(),
            subscriber_counts: Arc::default(),
            _close_on_drop: close_on_drop,
            host: None,
        })
    }

    pub fn is_legacy_sse(&self) -> bool {
        matches!(self.channel.transport, Transport::LegacySse(_))
    }

    /// Retires the connection if `fault` shows that the server has exited or now uses another protocol
    /// revision.
    pub fn retire_if_stale(&self, error: &UpstreamError) {
        let gone = self.host.is_some() && matches!(error, UpstreamError::NotSent(_));
        let replaced = error.has_code(rmcp::model::ErrorCode::UNSUPPORTED_PROTOCOL_VERSION)
            || (self.channel.is_modern_http() && is_unknown_request(error));
        if gone || replaced {
            self.channel.dispatcher.retire();
        }
    }
}

/// Returns true if `fault` is how a server older than 2026-07-28 rejects a request without a handshake.
fn is_unknown_request(error: &UpstreamError) -> bool {
    matches!(error, UpstreamError::Rejected { status: 400, .. })
        || matches!(error, UpstreamError::Rpc(error) if matches!(error.code, -32000 | -32600))
}
