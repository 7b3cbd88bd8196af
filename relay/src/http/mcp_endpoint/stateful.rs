//! Streamable HTTP for clients that send `initialize`. A request is answered with plain JSON unless it produces
//! other messages first or takes a long time.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use onemcp_core::caller::CallerCapabilities;
use onemcp_core::session::SessionHandle;
use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientJsonRpcMessage, ClientRequest, Implementation, InitializeRequestParams,
    JsonRpcRequest, ProtocolVersion, RequestId, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::service::{RunningService, serve_directly};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::client_id::{ClientId, unknown_client_error};
use crate::http::body::read_json_bytes;
use crate::http::error::HttpError;
use crate::http::sse::stream_events;
use crate::mcp::{
    ExperimentalTaskService, MAX_REQUEST_BYTES, McpHandler, get_cancelled_request_id, parse_client_message,
};

/// A slower response becomes an event stream, whose keep-alives prevent proxy timeouts.
const JSON_RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

/// A client's nonce and the ID of one of its requests.
type ExchangeKey = (String, RequestId);

/// Holds the pending requests, so that a cancellation or an elicitation result can be delivered to them.
#[derive(Default)]
pub(super) struct StatefulTransport(Mutex<HashMap<ExchangeKey, mpsc::UnboundedSender<ClientJsonRpcMessage>>>);

/// One pending request. Dropping it cancels the request.
struct Exchange {
    transport: Arc<StatefulTransport>,
    key: ExchangeKey,
    client_messages: mpsc::UnboundedSender<ClientJsonRpcMessage>,
    server_messages: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
    _service: RunningService<RoleServer, ExperimentalTaskService>,
}

/// The connection's hold on an exchange. These revisions let only a notification cancel a request, so if the
/// connection closes first, the exchange goes on until its response.
struct ExchangeResponse {
    /// `None` once the exchange has ended.
    exchange: Option<Exchange>,
    disconnected: CancellationToken,
}

/// The rmcp transport of one exchange.
struct ExchangeChannel {
    request_id: RequestId,
    incoming: mpsc::UnboundedReceiver<ClientJsonRpcMessage>,
    outgoing: mpsc::UnboundedSender<ServerJsonRpcMessage>,
}

impl StatefulTransport {
    pub async fn handle(
        self: &Arc<Self>,
        handler: McpHandler,
        disconnected: CancellationToken,
        session: SessionHandle,
        client: ClientId,
        request: Request,
    ) -> Result<Response, HttpError> {
        if session.is_client_closed(&client.nonce) {
            return Err(unknown_client_error());
        }
        let version = parse_protocol_version(request.headers())?;
        match *request.method() {
            Method::POST => {}
            Method::GET => {
                return Ok(stream_events(
                    handler.watch_notifications().map(ServerJsonRpcMessage::notification),
                ));
            }
            Method::DELETE => {
                handler.end_subscriptions();
                session.mark_client_closed(client.nonce);
                return Ok(StatusCode::NO_CONTENT.into_response());
            }
            _ => return Ok(StatusCode::METHOD_NOT_ALLOWED.into_response()),
        }
        let body = read_json_bytes(request.into_body(), MAX_REQUEST_BYTES as u64, "an MCP request").await?;
        match parse_client_message(&body) {
            Ok(ClientJsonRpcMessage::Request(request)) => {
                let exchange = Some(self.start_exchange(handler, client, version, request));
                Ok(ExchangeResponse { exchange, disconnected }.into_response().await)
            }
            Ok(message) => {
                if let ClientJsonRpcMessage::Notification(message) = &message
                    && let Some(request_id) = get_cancelled_request_id(&message.notification)
                {
                    handler.handle_late_cancellation(request_id).await;
                }
                self.deliver_message(client.nonce, message);
                Ok(StatusCode::ACCEPTED.into_response())
            }
            Err(error) => {
                let error =
                    ServerJsonRpcMessage::error(ErrorData::parse_error(error.to_string(), None), None);
                Ok((StatusCode::BAD_REQUEST, Json(error)).into_response())
            }
        }
    }

    fn start_exchange(
        self: &Arc<Self>,
        handler: McpHandler,
        client: ClientId,
        version: ProtocolVersion,
        request: JsonRpcRequest<ClientRequest>,
    ) -> Exchange {
        let mut capabilities = ClientCapabilities::default();
        let CallerCapabilities { elicitation, url_elicitation, roots, .. } = client.capabilities;
        if elicitation || url_elicitation {
            let modes = capabilities.elicitation.get_or_insert_default();
            (modes.form, modes.url) =
                (elicitation.then(Default::default), url_elicitation.then(Default::default));
        }
        capabilities.roots = roots.then(Default::default);
        let peer = InitializeRequestParams::new(capabilities, Implementation::new("", ""))
            .with_protocol_version(version);
        let (client_messages, incoming) = mpsc::unbounded_channel();
        let (outgoing, server_messages) = mpsc::unbounded_channel();
        let key = (client.nonce, request.id.clone());
        let _ = client_messages.send(ClientJsonRpcMessage::Request(request));
        self.0.lock().insert(key.clone(), client_messages.clone());
        let service = serve_directly(
            ExperimentalTaskService(handler),
            ExchangeChannel { request_id: key.1.clone(), incoming, outgoing },
            Some(peer),
        );
        Exchange { transport: self.clone(), key, client_messages, server_messages, _service: service }
    }

    /// Passes a response or a cancellation to the exchange that it belongs to.
    fn deliver_message(&self, nonce: String, mut message: ClientJsonRpcMessage) {
        // Reverses the ID encoding of `ExchangeChannel::send`.
        let split_id = |id: &mut RequestId| {
            let (exchange_id, original_id) = serde_json::from_str(&id.to_string()).ok()?;
            *id = original_id;
            Some(exchange_id)
        };
        let exchange_id = match &mut message {
            ClientJsonRpcMessage::Response(response) => split_id(&mut response.id),
            ClientJsonRpcMessage::Error(error) => error.id.as_mut().and_then(split_id),
            ClientJsonRpcMessage::Notification(message) => {
                get_cancelled_request_id(&message.notification).cloned()
            }
            ClientJsonRpcMessage::Request(_) => None,
        };
        if let Some(sender) = exchange_id.and_then(|id| self.0.lock().get(&(nonce, id)).cloned()) {
            let _ = sender.send(message);
        }
    }
}

impl ExchangeResponse {
    /// Returns `None` after the response, or if the request was cancelled.
    async fn next_message(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.exchange.as_mut()?.server_messages.recv().await;
        self.exchange.take_if(|_| message.as_ref().is_none_or(is_response));
        message
    }

    async fn into_response(mut self) -> Response {
        let first = tokio::time::timeout(JSON_RESPONSE_TIMEOUT, self.next_message()).await.ok().flatten();
        if let Some(response) = first.as_ref().filter(|message| is_response(message)) {
            return Json(response).into_response();
        }
        let rest = futures::stream::unfold(self, async |mut response| {
            Some((response.next_message().await?, response))
        });
        stream_events(futures::stream::iter(first).chain(rest))
    }
}

impl Drop for ExchangeResponse {
    fn drop(&mut self) {
        let Some(mut exchange) = self.exchange.take() else { return };
        self.disconnected.cancel();
        tokio::spawn(async move {
            while exchange.server_messages.recv().await.is_some_and(|message| !is_response(&message)) {}
            drop(exchange);
        });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let mut pending = self.transport.0.lock();
        if pending.get(&self.key).is_some_and(|sender| sender.same_channel(&self.client_messages)) {
            pending.remove(&self.key);
        }
    }
}

impl Transport<RoleServer> for ExchangeChannel {
    type Error = Infallible;

    fn send(
        &mut self,
        mut message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        // Each exchange numbers its own requests from zero, so the ID that the client sees includes the exchange's.
        let own_id = match &mut message {
            ServerJsonRpcMessage::Request(request) => Some(&mut request.id),
            ServerJsonRpcMessage::Notification(message) => match &mut message.notification {
                ServerNotification::CancelledNotification(cancelled) => cancelled.params.request_id.as_mut(),
                _ => None,
            },
            _ => None,
        };
        if let Some(id) = own_id {
            *id = RequestId::String(json!([self.request_id, id]).to_string().into());
        }
        let _ = self.outgoing.send(message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.incoming.recv().await?;
        // A cancelled request gets no response, so dropping the sender ends its stream.
        if matches!(message, ClientJsonRpcMessage::Notification(_)) {
            self.outgoing = mpsc::unbounded_channel().0;
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

fn parse_protocol_version(headers: &HeaderMap) -> Result<ProtocolVersion, HttpError> {
    let Some(value) = headers.get("mcp-protocol-version") else { return Ok(ProtocolVersion::V_2025_03_26) };
    let version = ProtocolVersion::KNOWN_VERSIONS.iter().find(|version| version.as_str() == value);
    version
        .cloned()
        .ok_or_else(|| HttpError::BadRequest(format!("MCP-Protocol-Version {value:?} is not supported.")))
}

fn is_response(message: &ServerJsonRpcMessage) -> bool {
    matches!(message, ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_))
}
