//! Runs that an app or a page starts without a model. Their result is data, which is never cut.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use futures::StreamExt;
use onemcp_core::run::{ActiveRun, Job, RunClient, RunRequest, RunService};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::http::body::read_json;
use crate::http::context::SessionContext;
use crate::http::error::HttpError;
use crate::http::sse::stream_events;
use crate::http::state::HttpState;
use crate::mcp::MAX_REQUEST_BYTES;

struct CancelOnDrop(Arc<ActiveRun>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub fn create_routes() -> Router<HttpState> {
    Router::new()
        .route("/session/{id}/run/events", post(stream_run))
        .route("/session/{id}/runs/{run}/cancel", post(cancel_run))
}

/// Sends the events `started`, `output` and `result`. Closing the response cancels the run.
async fn stream_run(
    State(runs): State<Arc<RunService>>,
    SessionContext(context): SessionContext,
    body: Body,
) -> Result<Response, HttpError> {
    if context.binding().is_page && !context.get_browser_access().allow_page_runs {
        return Err(HttpError::Forbidden(
            "A page may start a run only if the config or its session has browser.allowPageRuns.".into(),
        ));
    }
    let request: RunRequest = read_json(body, MAX_REQUEST_BYTES as u64, "a run's inputs").await?;
    if request.code.is_none() {
        return Err(HttpError::invalid_body("missing field `code`"));
    }
    // The output limit bounds this queue.
    let (sender, outputs) = mpsc::unbounded_channel::<Value>();
    let output_sender = sender.clone();
    let sink = Box::new(move |stream: onemcp_protocol::step::OutputStream, text: &str| {
        let _ = output_sender.send(json!({"output": {"stream": u32::from(stream), "text": text}}));
    });
    let job = Job::Script(RunRequest { returns_data: true, background: false, ..request });
    let run = runs.start(context, job, RunClient { sink: Some(sink), ..RunClient::default() });
    let (started, guard) = (json!({"started": {"run": run.id()}}), CancelOnDrop(run.clone()));
    tokio::spawn(async move {
        let report = run.wait_for_report().await;
        let _ = sender
            .send(json!({"result": {"meta": report.meta, "value": report.value, "error": report.error}}));
        let _ = sender.send(Value::Null);
    });
    let events = UnboundedReceiverStream::new(outputs).take_while(move |event| {
        let _cancels_on_drop = &guard;
        std::future::ready(!event.is_null())
    });
    Ok(stream_events(futures::stream::iter([started]).chain(events)))
}

async fn cancel_run(
    State(runs): State<Arc<RunService>>,
    SessionContext(context): SessionContext,
    Path((_, run_id)): Path<(String, String)>,
) -> Result<StatusCode, HttpError> {
    if runs.find_session(&run_id).await.as_deref() != Some(context.session().id()) {
        return Err(HttpError::NotFound("This session has no such run.".into()));
    }
    runs.cancel(&run_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
