//! Negotiates the protocol revision. rmcp performs each handshake; this module chooses whether
//! `server/discover` or `initialize` is tried first.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ClientJsonRpcMessage, ErrorCode, ErrorData, Implementation, ProtocolVersion,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::service::ClientInitializeError;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::RpcChannel;
use super::channel::{Request, serialize_members};
use crate::error::UpstreamError;
use crate::features::Capabilities;
use crate::transport::{Frame, Transport};

/// How long to wait for a reply to `server/discover` before falling back.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(1);

/// The result of a handshake.
#[derive(Default)]

pub(crate) struct ServerInfo {
    pub revision: String,
    pub instructions: Option<String>,
    pub capabilities: Capabilities,
}

pub(crate) fn is_modern(revision: &str) -> bool {
    revision >= ProtocolVersion::NO_INITIALIZE.as_str()
}

pub(super) fn client_config() -> ClientConfig {
    ClientConfig::new(Default::default(), Implementation::new("1mcp", env!("CARGO_PKG_VERSION")))
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
}

/// Performs the handshake. `last` is the revision that the server used previously.
pub(crate) async fn handshake(
    channel: &Arc<RpcChannel>,
    last: Option<&str>,
) -> Result<ServerInfo, UpstreamError> {
    // Older stdio servers crash or hang on any other first request, whereas a newer one must reject
    // `initialize`.
    let discover_first = match channel.transport {
        Transport::OpenApi(_) => return Ok(ServerInfo::default()),
        Transport::LegacySse(_) => return negotiate(channel, false).await,
        Transport::Stdio(_) => last.is_some_and(is_modern),
        Transport::Streamable(_) => last.is_none_or(is_modern),
    };
    let may_be_revision_mismatch = |error: &UpstreamError| match error {
        UpstreamError::NotSent(_)
        | UpstreamError::NeedsLogin { .. }
        | UpstreamError::Busy { status: 429 | 503, .. } => false,
        _ => !channel.dispatcher.is_retired(),
    };
    let mut discovery = None;
    if discover_first {
        tokio::select! {
            biased;
            outcome = negotiate(channel, true) => match outcome {
                Err(error) if may_be_revision_mismatch(&error) => discovery = Some(error),
                result => return result,
            },
            () = wait_until_unresponsive(channel) => {}
        }
    }
    let initialize_error = match negotiate(channel, false).await {
        Err(error) if may_be_revision_mismatch(&error) => error,
        result => return result,
    };
    let discovery = match discovery {
        Some(error) => error,
        None if matches!(initialize_error, UpstreamError::Rpc(_) | UpstreamError::Rejected { .. }) => {
            match timeout(10 * DISCOVER_TIMEOUT, negotiate(channel, true)).await {
                Ok(Ok(server_info)) => return Ok(server_info),
                Ok(Err(error)) => error,
                Err(_) => return Err(initialize_error),
            }
        }
        None => return Err(initialize_error),
    };
    let only_modern = [ErrorCode::METHOD_NOT_FOUND, ErrorCode::UNSUPPORTED_PROTOCOL_VERSION];
    Err(if only_modern.into_iter().any(|code| initialize_error.has_code(code)) {
        discovery
    } else {
        initialize_error
    })
}

/// Completes once the server can be assumed to ignore the request. A server that is only slow to start is
/// equally slow to answer `HEAD`.
async fn wait_until_unresponsive(channel: &RpcChannel) {
    sleep(DISCOVER_TIMEOUT).await;
    if let Transport::Streamable(http) = &channel.transport {
        let _ = timeout(15 * DISCOVER_TIMEOUT, http.remote.is_up()).await;
    }
    sleep(DISCOVER_TIMEOUT).await;
}

async fn negotiate(channel: &Arc<RpcChannel>, modern: bool) -> Result<ServerInfo, UpstreamError> {
    let newest = ProtocolVersion::V_2026_07_28;
    channel.set_revision(modern.then_some(newest.as_str()));
    let mode = match modern {
        true => ClientLifecycleMode::Discover { preferred_versions: vec![newest] },
        false => ClientLifecycleMode::Initialize,
    };
    let (replies, replied) = mpsc::unbounded_channel();
    let capabilities = Arc::<Mutex<Capabilities>>::default();
    let transport =
        HandshakeTransport { channel: channel.clone(), replies, replied, capabilities: capabilities.clone() };
    let session = client_config().serve_with_lifecycle(transport, mode).await;
    let server = session
        .map_err(convert_error)?
        .peer_info()
        .ok_or_else(|| UpstreamError::Fatal("did not describe itself".into()))?;
    Ok(ServerInfo {
        revision: server.protocol_version.to_string(),
        instructions: server.instructions.clone(),
        capabilities: *capabilities.lock(),
    })
}

fn convert_error(error: ClientInitializeError) -> UpstreamError {
    match error {
        ClientInitializeError::TransportError { error, .. } => error
            .error
            .downcast()
            .map_or_else(|other| UpstreamError::ReplyLost(other.to_string()), |error| *error),
        ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
            let theirs: Vec<_> = server_supported.iter().map(ProtocolVersion::as_str).collect();
            UpstreamError::Fatal(format!(
                "supports MCP {}, and 1mcp supports 2024-11-05 to 2026-07-28",
                theirs.join(", ")
            ))
        }
        other => UpstreamError::Fatal(format!("failed the handshake: {other}")),
    }
}

/// Adapts a channel to rmcp's transport trait for one handshake.
struct HandshakeTransport {
    channel: Arc<RpcChannel>,
    replies: mpsc::UnboundedSender<ServerJsonRpcMessage>,
    replied: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
    /// Receives what the server declares.
    capabilities: Arc<Mutex<Capabilities>>,
}

impl rmcp::transport::Transport<RoleClient> for HandshakeTransport {
    type Error = UpstreamError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), UpstreamError>> + Send + 'static {
        let (channel, replies, capabilities) =
            (self.channel.clone(), self.replies.clone(), self.capabilities.clone());
        async move {
            let json = json!(message);
            let ClientJsonRpcMessage::Request(request) = message else {
                return channel.transport.send(Frame::without_reply(&json)).await;
            };
            let reply = match if json["method"] == "initialize" {
                initialize(&channel, &json).await
            } else {
                discover(&channel).await
            } {
                Ok((result, declared)) => {
                    *capabilities.lock() = declared;
                    ServerJsonRpcMessage::response(result, request.id)
                }
                Err(UpstreamError::Rpc(error))
                    if json["method"] != "initialize"
                        && error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION.0 =>
                {
                    let error = ErrorData::new(ErrorCode(error.code), error.message, error.data);
                    ServerJsonRpcMessage::error(error, Some(request.id))
                }
                Err(error) => return Err(error),
            };
            let _ = replies.send(reply);
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.replied.recv().await
    }

    async fn close(&mut self) -> Result<(), UpstreamError> {
        Ok(())
    }
}

type HandshakeResult<T> = Result<(T, Capabilities), UpstreamError>;

async fn initialize(channel: &Arc<RpcChannel>, request: &Value) -> HandshakeResult<ServerResult> {
    let send = async |mut capabilities: Value| {
        if channel.accepts_roots {
            capabilities["roots"] = json!({"listChanged": true});
        }
        let mut params = request["params"].clone();
        params["capabilities"] = capabilities;
        request_server_info(channel, Request::new("initialize", &serialize_members(&params))).await
    };
    let tasks = json!({"cancel": {}, "requests": {"elicitation": {"create": {}}}});
    let (result, declared) = match send(json!({"elicitation": {"form": {}, "url": {}}, "tasks": tasks})).await
    {
        // Some older servers reject any member of `elicitation`. An empty object means forms in every revision.
        Err(error) if may_be_capability_error(&error) => send(json!({"elicitation": {}})).await?,
        outcome => outcome?,
    };
    channel.set_revision(result["protocolVersion"].as_str());
    serde_json::from_value(result)
        .map(|result| (ServerResult::InitializeResult(result), declared))
        .map_err(|error| UpstreamError::malformed("a handshake reply", &error))
}

fn may_be_capability_error(error: &UpstreamError) -> bool {
    let is_modern_server = [ErrorCode::METHOD_NOT_FOUND, ErrorCode::UNSUPPORTED_PROTOCOL_VERSION]
        .into_iter()
        .any(|code| error.has_code(code));
    matches!(
        error,
        UpstreamError::Rpc(_)
            | UpstreamError::Rejected { status: 400, .. }
            | UpstreamError::Busy { status: 500, .. }
    ) && !is_modern_server
}

async fn discover(channel: &Arc<RpcChannel>) -> HandshakeResult<ServerResult> {
    let (result, declared) = request_server_info(channel, Request::new("server/discover", "")).await?;
    serde_json::from_value(result)
        .map(|result| (ServerResult::DiscoverResult(result), declared))
        .map_err(|error| UpstreamError::malformed("a handshake reply", &error))
}

/// Sends `request` and keeps only the members that the relay uses, so that an invalid unused member does not
/// fail the handshake.
async fn request_server_info(channel: &Arc<RpcChannel>, request: Request<'_>) -> HandshakeResult<Value> {
    let sent: Value = serde_json::from_str(&channel.request(request).await?.into_raw())
        .map_err(|error| UpstreamError::malformed("a handshake reply", &error))?;
    let result = json!({
        "protocolVersion": sent["protocolVersion"],
        "supportedVersions": sent["supportedVersions"],
        "instructions": sent["instructions"].as_str(),
        "capabilities": {},
        "serverInfo": {"name": "", "version": ""},
        "resultType": "complete",
        "ttlMs": 0,
        "cacheScope": "private",
    });
    Ok((result, Capabilities::parse(&sent["capabilities"])))
}
