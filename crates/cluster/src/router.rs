//! Routes each request to the replica that owns its session. A request that may have been delivered is never
//! sent again.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use onemcp_core::admission::Admission;
use onemcp_core::record::{Delivery, RunStore};
use onemcp_core::run::describe_interrupted_run;
use onemcp_core::session::{SessionStore, is_session_id};
use onemcp_system::time::now_ms;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tokio_util::task::TaskTracker;

use crate::error::{ClusterError, FAILOVER_TIMEOUT};
use crate::members::{Lease, Members};
use crate::ownership::{OPERATOR_KEY, Owner, Ownership, get_ownership_key};
use crate::tunnel::{Forwarded, SendError, Tunnels};

/// Replicas' clocks differ slightly, and listing an extra run is safer than omitting one.
const CLOCK_SKEW_MS: u64 = 1000;

pub struct RequestRouter {
    members: Arc<Members>,
    ownership: Arc<Ownership>,
    tunnels: Arc<Tunnels>,
    session_store: Arc<dyn SessionStore>,
    run_store: Arc<dyn RunStore>,
    /// The requests that this replica is handling itself.
    local_requests: TaskTracker,
    /// All requests that it is routing, including those that it forwards.
    all_requests: TaskTracker,
}

/// A buffered request, which can be sent again if a replica rejects it unprocessed.
pub struct RoutedRequest {
    pub parts: Parts,
    pub body: Bytes,
    /// The session in the URL, or an empty string.
    pub session_id: String,
}

/// Returns true if another replica forwarded the request with these `parts`.
pub fn is_forwarded(parts: &Parts) -> bool {
    parts.extensions.get::<Forwarded>().is_some()
}

impl RoutedRequest {
    fn to_request(&self) -> Request {
        Request::from_parts(self.parts.clone(), self.body.clone().into())
    }

    /// Returns the JSON-RPC message if it is a `tools/call`.
    fn parse_tool_call(&self) -> Option<Value> {
        let message =
            self.parts.uri.path().ends_with("/mcp").then(|| serde_json::from_slice::<Value>(&self.body).ok());
        message.flatten().filter(|message| message["method"] == "tools/call")
    }

    /// Returns true for a tool call that does not resume a suspended one.
    fn starts_run(&self) -> bool {
        self.parse_tool_call().is_some_and(|call| call["params"]["requestState"].is_null())
    }
}

impl RequestRouter {
    pub(crate) fn new(
        members: Arc<Members>,
        ownership: Arc<Ownership>,
        tunnels: Arc<Tunnels>,
        session_store: Arc<dyn SessionStore>,
        run_store: Arc<dyn RunStore>,
    ) -> Self {
        Self {
            members,
            ownership,
            tunnels,
            session_store,
            run_store,
            local_requests: TaskTracker::new(),
            all_requests: TaskTracker::new(),
        }
    }

    /// Passes `request` to `next` if this replica owns its session, and otherwise forwards it. While `admission`
    /// is draining, a new run waits for the next owner.
    pub async fn route(
        &self,
        request: RoutedRequest,
        admission: &Admission,
        next: Next,
    ) -> anyhow::Result<Response> {
        let mut key = get_ownership_key(&request.session_id);
        // A session that no longer exists must not be claimed. Any replica can report that it is gone.
        if key != OPERATOR_KEY
            && !self.ownership.is_cached(key)
            && self.session_store.read_record(key).await?.is_none()
        {
            key = OPERATOR_KEY;
        }
        let _token = self.all_requests.token();
        let deadline = Instant::now() + 3 * FAILOVER_TIMEOUT;
        loop {
            let address = match self.ownership.find_owner(key).await? {
                Owner::Local(lease) if !(admission.is_draining() && request.starts_run()) => {
                    return Ok(self.handle_locally(&lease, &request, next).await);
                }
                _ if is_forwarded(&request.parts) => {
                    return Ok(StatusCode::MISDIRECTED_REQUEST.into_response());
                }
                Owner::Local(_) => None,
                Owner::Remote(address) => Some(address),
                Owner::Unclaimed => {
                    Some(self.members.list_peers().into_iter().next().ok_or(ClusterError::ShuttingDown)?)
                }
            };
            if let Some(address) = address
                && let Ok(tunnel) = self.tunnels.open(&address).await
            {
                let started_at = now_ms();
                match tunnel.send(request.to_request()).await {
                    Ok(response) if response.status() != StatusCode::MISDIRECTED_REQUEST => {
                        return Ok(response);
                    }
                    Ok(_) | Err(SendError::Unprocessed) => {}
                    Err(SendError::Interrupted) => {
                        return Ok(self.report_owner_failure(&request, started_at).await);
                    }
                }
            }
            ensure!(Instant::now() < deadline, ClusterError::SessionMoving);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Sends a request for an event stream to every replica and merges the responses. The stream ends when a
    /// replica joins or leaves, so that the client reconnects.
    pub async fn merge_event_streams(&self, parts: Parts, next: Next) -> Response {
        let build_request = || Request::from_parts(parts.clone(), Body::empty());
        let mut peers = self.members.watch_peers();
        let addresses = peers.borrow_and_update().clone();
        let (head, local_body) = next.run(build_request()).await.into_parts();
        let mut streams = vec![split_events(local_body)];
        for address in addresses.iter().filter(|_| head.status.is_success()) {
            let response =
                async { self.tunnels.open(address).await.ok()?.send(build_request()).await.ok() }.await;
            streams.extend(
                response
                    .filter(|response| response.status().is_success())
                    .map(|response| split_events(response.into_body())),
            );
        }
        let events = futures::stream::select_all(streams).take_until(async move { peers.changed().await });
        Response::from_parts(head, Body::from_stream(events.map(Ok::<_, Infallible>)))
    }

    pub(crate) async fn drain_local_requests(&self) {
        drain_requests(&self.local_requests).await;
    }

    pub(crate) async fn drain_all_requests(&self) {
        drain_requests(&self.all_requests).await;
    }

    /// Handles a request until `lease` ends. A client whose event stream ends that way reconnects.
    async fn handle_locally(&self, lease: &Lease, request: &RoutedRequest, next: Next) -> Response {
        let (_token, started_at) = (self.local_requests.token(), now_ms());
        let Some(response) = lease.ended().run_until_cancelled(next.run(request.to_request())).await else {
            return self.report_owner_failure(request, started_at).await;
        };
        if response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_none_or(|content_type| content_type != "text/event-stream")
        {
            return response;
        }
        let lease_ended = lease.ended().clone().cancelled_owned();
        response.map(|body| Body::from_stream(body.into_data_stream().take_until(lease_ended)))
    }

    /// Describes the runs of `scope` that started after `started_at` and have not replied.
    async fn describe_interrupted_runs(&self, scope: &str, started_at: u64) -> anyhow::Result<String> {
        let mut text = String::new();
        for header in self.run_store.list_open(Some(scope)).await? {
            if header.delivery != Delivery::Delivered
                && header.summary.started_at + CLOCK_SKEW_MS >= started_at
                && let Some(stored) = self.run_store.read(header.id(), true).await?
            {
                text += &describe_interrupted_run(&stored)?;
            }
        }
        Ok(text)
    }

    /// Builds the response to a request whose owner failed. For a tool call, it lists the calls that may have happened.
    async fn report_owner_failure(&self, request: &RoutedRequest, started_at: u64) -> Response {
        const CAUSE: &str = "The replica that had this request disconnected.";
        let Some(call) = request.parse_tool_call() else {
            return (StatusCode::BAD_GATEWAY, Json(json!({ "error": CAUSE }))).into_response();
        };
        let header_session =
            request.parts.headers.get("mcp-session-id").and_then(|id| id.to_str().ok()?.split('~').next());
        let candidates =
            [Some(&*request.session_id), call["params"]["arguments"]["session"].as_str(), header_session];
        let scope = candidates.into_iter().flatten().find(|id| is_session_id(id)).unwrap_or_default();
        let side_effects = match self.describe_interrupted_runs(scope, started_at).await {
            Ok(runs) if runs.is_empty() => " It had sent no call with side effects.".into(),
            Ok(runs) => runs,
            Err(_) => " Its calls may have happened.".into(),
        };
        let text =
            format!("{CAUSE} Nothing was repeated, and files that it had written are kept.{side_effects}");
        let result =
            json!({"resultType": "complete", "isError": true, "content": [{"type": "text", "text": text}]});
        Json(json!({"jsonrpc": "2.0", "id": call["id"], "result": result})).into_response()
    }
}

async fn drain_requests(requests: &TaskTracker) {
    requests.close();
    let _ = tokio::time::timeout(FAILOVER_TIMEOUT, requests.wait()).await;
}

/// Splits a stream of single-line events into whole events, so that streams can be interleaved.
fn split_events(body: Body) -> impl Stream<Item = String> + Send + Unpin + use<> {
    let lines = FramedRead::new(
        StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)),
        LinesCodec::new(),
    );
    lines.filter_map(|line| {
        std::future::ready(line.ok().filter(|line| !line.is_empty()).map(|line| line + "\n\n"))
    })
}
