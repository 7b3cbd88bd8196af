//! MCP over the process's own stdin and stdout.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use onemcp_core::session::SessionHandle;
use rmcp::RoleServer;
use rmcp::model::*;
use rmcp::service::serve_directly;
use rmcp::transport::Transport;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::exact_numbers::restore_numbers;
use super::experimental_tasks::ExperimentalTaskService;
use super::handler::McpHandler;
use super::stdio_input::StdioInput;
use super::stdio_streams::{Writer, open_streams};
use super::transport::{SessionBinding, get_cancelled_request_id};

/// Serves until stdin closes and every request has a response. No handshake is required.
pub async fn serve_stdio(handler: &McpHandler, session: SessionHandle) -> anyhow::Result<()> {
    let handler = handler.with_binding(SessionBinding::new(Some(session), false));
    let (reader, writer) = open_streams();

    let transport = StdioTransport {
        input: StdioInput::new(reader),
        output: Arc::new(Mutex::new(writer)),
        pending_requests: HashSet::new(),
        input_closed: handler.input_closed().clone(),
        handler: handler.clone(),
        late_cancellation: None,
    };
    serve_directly(ExperimentalTaskService(handler), transport, None).waiting().await?;
    Ok(())
}

struct StdioTransport {
    input: StdioInput,
    output: Arc<Mutex<Writer>>,
    pending_requests: HashSet<RequestId>,
    input_closed: CancellationToken,
    handler: McpHandler,
    /// It must be recorded before the next request, which may repeat the cancelled one.
    late_cancellation: Option<JoinHandle<()>>,
}

impl StdioTransport {
    /// Returns the next valid message, and answers the invalid ones before it.
    async fn receive_valid(&mut self) -> Option<ClientJsonRpcMessage> {
        if let Some(task) = &mut self.late_cancellation {
            drop(task.await);
            self.late_cancellation = None;
        }
        loop {
            match self.input.next().await? {
                Ok(message) => return Some(message),
                // In its own task, so that the response is complete even if this future is dropped.
                Err(response) => drop(tokio::spawn(write_message(self.output.clone(), *response)).await),
            }
        }
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let ServerJsonRpcMessage::Response(JsonRpcResponse { id, .. })
        | ServerJsonRpcMessage::Error(JsonRpcError { id: Some(id), .. }) = &message
        {
            self.pending_requests.remove(id);
        }
        write_message(self.output.clone(), message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let next = if self.input_closed.is_cancelled() { None } else { self.receive_valid().await };
        let Some(mut message) = next else {
            self.input_closed.cancel();
            // The service calls this again after each message that it sends.
            return if self.pending_requests.is_empty() { None } else { std::future::pending().await };
        };
        match &mut message {
            ClientJsonRpcMessage::Request(JsonRpcRequest {
                request: ClientRequest::SubscriptionsListenRequest(_),
                ..
            }) => {}
            ClientJsonRpcMessage::Request(JsonRpcRequest { id, request, .. }) => {
                self.pending_requests.insert(id.clone());
                complete_initialize(request);
            }
            ClientJsonRpcMessage::Notification(notice) => {
                if let Some(id) = get_cancelled_request_id(&notice.notification) {
                    self.pending_requests.remove(id);
                    let (handler, id) = (self.handler.clone(), id.clone());
                    self.late_cancellation =
                        Some(tokio::spawn(async move { handler.handle_late_cancellation(&id).await }));
                }
            }
            _ => {}
        }
        Some(message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.lock().await.flush().await
    }
}

async fn write_message(output: Arc<Mutex<Writer>>, message: ServerJsonRpcMessage) -> io::Result<()> {
    let mut line = serde_json::to_vec(&message)?;
    line.push(b'\n');
    let mut output = output.lock().await;
    output.write_all(&restore_numbers(&line)).await?;
    output.flush().await
}

/// Fills in the required fields that a manually typed `initialize` request often lacks.
fn complete_initialize(request: &mut ClientRequest) {
    if matches!(request, ClientRequest::CustomRequest(custom) if custom.method == "initialize") {
        let params = InitializeRequestParams::new(ClientCapabilities::default(), Implementation::new("", ""));
        *request = ClientRequest::InitializeRequest(InitializeRequest::new(params));
    }
}
