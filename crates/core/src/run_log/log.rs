//! A run's output and calls so far, for its report, the console and telemetry.

use std::borrow::Cow;
use std::sync::Arc;

use onemcp_catalog::Tool;
use onemcp_config::Secrets;
use onemcp_protocol::console::{
    CallCompletion, CallRecord, ExportRecord, RunCompletion, RunDetail, RunStatus, RunSummary,
};
use onemcp_protocol::step::{Halt, OutputStream, Payload, ScriptError};
use onemcp_runner::OutputBudget;

use onemcp_system::time::now_ms;
use onemcp_text::truncate_with_ellipsis;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;
use tracing::field::Empty;

use crate::metrics::{record_call, record_policy_decision, record_run};

/// Users' log filters name this target.
const LOG_TARGET: &str = "onemcp::run::log";
/// How much of a call's arguments and result is always kept for display.
pub(crate) const CALL_PREVIEW_BYTES: usize = 600;
/// More is kept, up to this much of one text and of a whole run's. An app's users' data is not.
const MAX_CALL_TEXT_BYTES: usize = 256 << 10;
const MAX_RUN_TEXT_BYTES: usize = 2 << 20;
const MAX_IMAGE_BYTES: usize = 8 << 20;
/// How much of the code and of the final reply is kept for display.
const TEXT_PREVIEW_BYTES: usize = 128 << 10;
/// How many calls the console shows, and how many are kept after the run ends.
const MAX_DISPLAYED_CALLS: usize = 500;
const TITLE_BYTES: usize = 140;
const LIVE_OUTPUT_BYTES: usize = 64 << 10;

/// Receives output as it is printed.
pub type OutputSink = Box<dyn Fn(OutputStream, &str) + Send + Sync>;

/// Where a run executed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    Browser,
    Backend,
}

/// A policy decision about one call, as written to the audit log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AuditDecision {
    Allowed,
    Denied,
    Approved,
    ApprovedEarlier,
    Declined,
    TimedOut,
    NoApprover,
}

/// How a run ended.
pub(crate) struct RunOutcome<'a> {
    pub host: Host,
    pub exit_code: i32,
    pub status: RunStatus,
    /// Why the backend ran it although a tab was attached.
    pub fallback: Option<&'a str>,
    pub reply: &'a str,
    /// The JSON of the reply's other content blocks.
    pub blocks: &'a [String],
}

pub struct RunLog {
    id: String,
    session_id: String,
    token_name: Option<String>,
    code: String,
    started_at_unix_ms: u64,
    started: Instant,
    cancellation: CancellationToken,
    sink: Option<OutputSink>,
    state: Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    /// The output so far, or the reply once the run has ended.
    output: String,
    output_limit: u64,
    /// How much of the output the sink has had. A replay prints that much again.
    sink_length: usize,
    calls: Vec<CallRecord>,
    /// How much more of the calls' texts may be kept.
    text_budget: usize,
    images: Vec<String>,
    exports: Vec<ExportRecord>,
    call_count: usize,
    result_bytes: u64,
    /// The tool whose result the script received most recently.
    last_tool: Option<Arc<Tool>>,
    notes: Vec<ResultNote>,
    revision: u64,
    completion: Option<RunCompletion>,
    /// Taken when the run ends, because a span is exported only when its last handle is dropped.
    span: Option<Span>,
}

/// Something in a tool's results that the script may have ignored.
pub(crate) struct ResultNote {
    /// The tool, and what it did.
    pub subject: String,
    /// From the first such result.
    pub excerpt: String,
    pub call_count: usize,
}

/// A call that has been logged but has not completed.
pub(crate) struct ActiveCall<'a> {
    log: &'a RunLog,
    index: usize,
    span: Span,
}

impl LogState {
    fn keep_call_text(&mut self, text: &str) -> String {
        let kept =
            truncate_with_ellipsis(text, self.text_budget.clamp(CALL_PREVIEW_BYTES, MAX_CALL_TEXT_BYTES));
        self.text_budget = self.text_budget.saturating_sub(kept.len());
        kept
    }
}

impl Host {
    fn as_str(self) -> &'static str {
        match self {
            Self::Browser => "browser",
            Self::Backend => "backend",
        }
    }
}

impl AuditDecision {
    fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Approved => "approved",
            Self::ApprovedEarlier => "approved_earlier",
            Self::Declined => "declined",
            Self::TimedOut => "unanswered",
            Self::NoApprover => "nobody_to_ask",
        }
    }
}

impl RunLog {
    #[cfg(test)]
    pub(crate) fn start(session_id: &str) -> Arc<Self> {
        Self::new(onemcp_system::random::random_id(), session_id, None, "", None)
    }

    /// Starts the log of one attempt at the run `id`.
    pub(crate) fn new(
        id: String,
        session_id: &str,
        token_name: Option<&str>,
        code: &str,
        sink: Option<OutputSink>,
    ) -> Arc<Self> {
        let span = tracing::info_span!(target: LOG_TARGET, "run", run = id, session = session_id, runtime = Empty, exit_code = Empty, otel.status_code = Empty);
        Arc::new(Self {
            id,
            session_id: session_id.into(),
            token_name: token_name.map(Into::into),
            code: truncate_with_ellipsis(code, TEXT_PREVIEW_BYTES),
            started_at_unix_ms: now_ms(),
            started: Instant::now(),
            cancellation: CancellationToken::new(),
            sink,
            state: Mutex::new(LogState { span: Some(span), ..LogState::default() }),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// The start of the run's source.
    pub(crate) fn code(&self) -> &str {
        &self.code
    }

    pub(crate) fn span(&self) -> Span {
        self.state.lock().span.clone().unwrap_or_else(Span::none)
    }

    pub(crate) fn elapsed_ms(&self) -> f64 {
        self.started.elapsed().as_micros() as f64 / 1000.0
    }

    /// Stops the run, which then reports as usual.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    pub(crate) async fn wait_until_cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Sets how much may be printed, once the run's policy is known.
    pub(crate) fn set_output_limit(&self, max_bytes: u64) {
        self.state.lock().output_limit = max_bytes;
    }

    pub fn print(&self, stream: OutputStream, text: &str) -> Result<(), Halt> {
        let mut state = self.state.lock();
        if state.completion.is_some() {
            return Err(Halt::Cancelled);
        }
        state.revision += 1;
        OutputBudget::new(state.output_limit - state.output.len() as u64).spend(text, |accepted| {
            state.output += accepted;
            let new_length = state.output.len().saturating_sub(state.sink_length).min(accepted.len());
            if let Some(sink) = self.sink.as_ref().filter(|_| new_length > 0) {
                state.sink_length = state.output.len();
                sink(stream, &accepted[accepted.ceil_char_boundary(accepted.len() - new_length)..]);
            }
        })
    }

    pub(crate) fn copy_output(&self) -> String {
        self.state.lock().output.clone()
    }

    /// Discards the output before a replay, which prints it again.
    pub(crate) fn clear_output(&self) {
        self.state.lock().output.clear();
    }

    /// Keeps the calls' arguments and results whole, within the limits above.
    pub(crate) fn keep_whole_calls(&self) {
        self.state.lock().text_budget = MAX_RUN_TEXT_BYTES;
    }

    pub(crate) fn add_export(&self, export: ExportRecord) {
        let mut state = self.state.lock();
        state.exports.push(export);
        state.revision += 1;
    }

    pub(crate) fn begin_call(&self, name: String, arguments: &str) -> ActiveCall<'_> {
        let span = tracing::info_span!(target: LOG_TARGET, parent: &self.span(), "call", call = name, otel.kind = "client", otel.status_code = Empty);
        let mut state = self.state.lock();
        let arguments = if state.calls.len() < MAX_DISPLAYED_CALLS {
            state.keep_call_text(arguments)
        } else {
            String::new()
        };
        state.calls.push(CallRecord { name, arguments, began_ms: self.elapsed_ms(), end: None });
        state.call_count += 1;
        state.revision += 1;
        ActiveCall { log: self, index: state.calls.len() - 1, span }
    }

    pub(crate) fn call_count(&self) -> usize {
        self.state.lock().call_count
    }

    pub(crate) fn set_last_tool(&self, tool: &Arc<Tool>) {
        self.state.lock().last_tool = Some(tool.clone());
    }

    pub(crate) fn add_note(&self, subject: String, excerpt: String) {
        let notes = &mut self.state.lock().notes;
        match notes.iter_mut().find(|note| note.subject == subject) {
            Some(note) => note.call_count += 1,
            None => notes.push(ResultNote { subject, excerpt, call_count: 1 }),
        }
    }

    pub(crate) fn take_notes(&self) -> Vec<ResultNote> {
        std::mem::take(&mut self.state.lock().notes)
    }

    pub(crate) fn last_tool(&self) -> Option<Arc<Tool>> {
        self.state.lock().last_tool.clone()
    }

    /// Logs a policy decision about `call`. Argument values are never logged.
    pub(crate) fn audit(&self, call: &str, decision: AuditDecision) {
        let decision = decision.as_str();
        tracing::info!(target: "audit", parent: &self.span(), call, decision);
        record_policy_decision(decision);
    }

    /// Records the end of the run. Only the first call has an effect.
    pub(crate) fn finish(
        &self,
        RunOutcome { host, exit_code, status, fallback, reply, blocks }: RunOutcome<'_>,
    ) {
        let mut state = self.state.lock();
        let Some(span) = state.span.take() else { return };
        let completion = RunCompletion {
            status,
            in_browser: host == Host::Browser,
            exit_code,
            duration_ms: self.elapsed_ms(),
            reply_bytes: (reply.len() + blocks.iter().map(String::len).sum::<usize>()) as u64,
            fallback: fallback.map(Into::into),
        };
        record_run(host.as_str(), &completion);
        span.record("runtime", host.as_str()).record("exit_code", exit_code);
        if exit_code != 0 {
            span.record("otel.status_code", "error");
        }
        tracing::info!(target: LOG_TARGET, parent: &span, ms = completion.duration_ms, calls = state.call_count, "ended");
        state.calls.truncate(MAX_DISPLAYED_CALLS);
        state.calls.shrink_to_fit();
        state.revision += 1;
        state.output = truncate_with_ellipsis(reply, TEXT_PREVIEW_BYTES);
        state.completion = Some(completion);
        let mut image_bytes = 0;
        let images = blocks.iter().filter_map(|block| format_image_url(block));
        state.images = images
            .take_while(|url| {
                image_bytes += url.len();
                image_bytes <= MAX_IMAGE_BYTES
            })
            .collect();
        state.last_tool = None;
    }

    /// Returns an upper bound on the memory that the log holds.
    pub(super) fn estimate_size(&self) -> usize {
        const CALL_BYTES: usize = 200;
        let state = self.state.lock();
        let texts = state
            .calls
            .iter()
            .flat_map(|call| call.end.iter().map(|end| &end.result).chain([&call.arguments]));
        let texts = texts.chain(&state.images).chain([&self.code, &state.output]);
        texts.map(String::len).sum::<usize>() + state.calls.len() * CALL_BYTES
    }

    /// A counter that increases whenever the summary or the detail changes.
    pub fn revision(&self) -> u64 {
        self.state.lock().revision
    }

    /// Returns the run's row in the console, with `secrets` redacted.
    pub fn to_summary(&self, secrets: &Secrets) -> RunSummary {
        self.build_summary(&self.state.lock(), secrets)
    }

    /// Returns the run's detail view in the console, with `secrets` redacted.
    pub fn to_detail(&self, secrets: &Secrets) -> RunDetail {
        let state = self.state.lock();
        let output = &state.output;
        let mut detail = RunDetail {
            summary: self.build_summary(&state, secrets),
            code: self.code.clone(),
            text: output[output.ceil_char_boundary(output.len().saturating_sub(LIVE_OUTPUT_BYTES))..].into(),
            elapsed_ms: state
                .completion
                .as_ref()
                .map_or_else(|| self.elapsed_ms(), |completion| completion.duration_ms),
            calls: state.calls.iter().take(MAX_DISPLAYED_CALLS).cloned().collect(),
            images: state.images.clone(),
            exports: state.exports.clone(),
        };
        drop(state);
        let call_texts = detail
            .calls
            .iter_mut()
            .flat_map(|call| call.end.iter_mut().map(|end| &mut end.result).chain([&mut call.arguments]));
        for text in call_texts.chain([&mut detail.code, &mut detail.text]) {
            *text = secrets.redact(text).into_owned();
        }
        detail
    }

    fn build_summary(&self, state: &LogState, secrets: &Secrets) -> RunSummary {
        let code = secrets.redact(&self.code);
        let words: Vec<_> = code.split_whitespace().take(TITLE_BYTES / 2).collect();
        RunSummary {
            id: self.id.clone(),
            session: self.session_id.clone(),
            token: self.token_name.clone(),
            started_at: self.started_at_unix_ms,
            title: truncate_with_ellipsis(&words.join(" "), TITLE_BYTES),
            calls: state.call_count,
            result_bytes: state.result_bytes,
            revision: state.revision,
            ending: state.completion.clone(),
        }
    }
}

/// Returns the `data:` URL of a content block that is an image.
fn format_image_url(block: &str) -> Option<String> {
    let block: serde_json::Value = serde_json::from_str(block).ok()?;
    let mime_type =
        block["mimeType"].as_str().filter(|text| block["type"] == "image" && text.starts_with("image/"))?;
    Some(format!("data:{mime_type};base64,{}", block["data"].as_str()?))
}

impl ActiveCall<'_> {
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Records the call's answer. `server` is the label of its metrics.
    pub fn complete(self, server: &str, answer: Result<&Payload, &ScriptError>, is_success: bool) {
        let result: Cow<'_, str> = match answer {
            _ if self.index >= MAX_DISPLAYED_CALLS => "".into(),
            Ok(Payload::Text(text) | Payload::Json(text)) => text.into(),
            Ok(Payload::Response(response)) => format!("{} {}", response.status, response.status_text).into(),
            Ok(Payload::None | Payload::Bytes(_)) => "".into(),
            Err(error) => error.message.as_str().into(),
        };
        if !is_success {
            self.span.record("otel.status_code", "error");
        }
        let bytes = answer.map_or_else(|error| error.message.len(), Payload::estimate_size) as u64;
        let mut state = self.log.state.lock();
        state.result_bytes += bytes;
        state.revision += 1;
        let result = state.keep_call_text(&result);
        if let Some(record) = state.calls.get_mut(self.index) {
            let completion = CallCompletion {
                took_ms: self.log.elapsed_ms() - record.began_ms,
                ok: is_success,
                result,
                bytes,
            };
            record_call(server, &completion);
            record.end = Some(completion);
        }
    }
}
