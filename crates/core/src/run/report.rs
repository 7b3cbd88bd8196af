//! The result of a run: its reply text, exit code and `_meta`. Each failure message says what to try next.

use anyhow::Context;
use onemcp_compiler::{Located, Location};
use onemcp_protocol::Digest;
use onemcp_protocol::console::{RunStatus, RunSummary};
use onemcp_protocol::journal::JournalEntry;
use onemcp_protocol::step::{Halt, Outcome, ScriptError};
use onemcp_protocol::tab::{Ending, EngineKind, MAX_REPLY_CHARS};
use onemcp_system::memory::MemoryExhausted;
use onemcp_system::time::now_ms;
use onemcp_text::truncate_with_ellipsis;
use serde::{Deserialize, Serialize};

use super::call_list::{
    MAX_LISTED_CALLS, describe_interrupted_run, describe_resume, list_all_calls, summarize_calls,
};
use super::hints::{describe_throwing_packages, generate_hints};
use super::overflow::{format_reply, save_reply};
use crate::broker::Broker;
use crate::executor::{Execution, PreparedRun};
use crate::journal::Journal;
use crate::record::{RunHeader, RunRecord, StoredRun};
use crate::run_log::{Host, RunLog, RunOutcome};

const MAX_LISTED_FRAMES: usize = 8;
const MAX_MESSAGE_BYTES: usize = 4000;
const MAX_STACK_BYTES: usize = 8000;
const MAX_NOTES: usize = 5;
const NOTE_MATCH_BYTES: usize = 60;

/// `_meta["onemcp/run"]`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunMeta {
    pub run: String,
    pub status: RunStatus,
    pub runtime: Host,
    #[serde(default)]
    pub engine: EngineKind,
    pub exit_code: i32,
    pub duration_ms: f64,
    /// `None` if the script was rejected before it ran.
    pub capsule: Option<Digest>,
    pub session: String,
    pub calls: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
}

pub struct RunReport {
    pub meta: RunMeta,
    /// The complete output.
    pub output: String,
    /// The complete return value.
    pub value: Option<String>,
    /// The failure message, followed by the calls that were made.
    pub error: Option<String>,
    /// The reply for the model: the output, then the value or the error, truncated if it is too long. For a
    /// direct call that the server answered, its reply as JSON.
    pub text: String,
    /// Image, audio and resource blocks, each as JSON.
    pub blocks: Vec<String>,
    /// What the results said that the reply does not show. It is also the last of `blocks`.
    pub notes: Option<String>,
}

impl RunMeta {
    fn new(log: &RunLog, status: RunStatus) -> Self {
        Self::from_parts(log.id(), log.session_id(), status, log.elapsed_ms(), log.call_count())
    }

    fn from_summary(summary: &RunSummary, status: RunStatus, until_ms: u64) -> Self {
        let duration_ms = until_ms.saturating_sub(summary.started_at) as f64;
        Self::from_parts(&summary.id, &summary.session, status, duration_ms, summary.calls)
    }

    fn from_parts(run_id: &str, session_id: &str, status: RunStatus, duration_ms: f64, calls: usize) -> Self {
        let exit_code = i32::from(!matches!(status, RunStatus::Succeeded | RunStatus::Running));
        let (run, session) = (run_id.into(), session_id.into());
        Self {
            run,
            status,
            runtime: Host::Backend,
            engine: EngineKind::QuickJs,
            exit_code,
            duration_ms,
            capsule: None,
            session,
            calls,
            fallback: None,
        }
    }
}

impl RunReport {
    /// Creates a report that consists of `text`, which is an error if the exit code says so.
    fn from_text(meta: RunMeta, text: String) -> Self {
        let (value, error) = match meta.exit_code {
            0 => (Some(text.clone()).filter(|text| !text.is_empty()), None),
            _ => (None, Some(text.clone())),
        };
        Self { meta, output: String::new(), value, error, text, blocks: Vec::new(), notes: None }
    }

    /// Reports an attempt that failed before it started. `journal` is given for a script.
    pub(super) fn from_error(log: &RunLog, error: &ScriptError, journal: Option<&Journal>) -> Self {
        let status = if log.is_cancelled() { RunStatus::Cancelled } else { RunStatus::Failed };
        let mut text =
            format!("{}: {}", error.name, truncate_with_ellipsis(&error.message, MAX_MESSAGE_BYTES));
        if let Some(journal) = journal.filter(|journal| journal.with_header(RunHeader::has_progress)) {
            text += &(journal.with_entries(summarize_calls) + &describe_resume(log.id(), None));
        }
        Self::from_text(RunMeta::new(log, status), text)
    }

    pub(super) fn from_tool_reply(log: &RunLog, reply: String, has_failed: bool) -> Self {
        let meta = RunMeta::new(log, if has_failed { RunStatus::Failed } else { RunStatus::Succeeded });
        Self { text: reply, ..Self::from_text(meta, String::new()) }
    }

    pub(super) fn from_blocked_call(log: &RunLog, broker: &Broker) -> Self {
        let text =
            describe_approvals(broker, log.id()) + " Then call the tool again with the same arguments.";
        Self::from_text(RunMeta::new(log, RunStatus::AwaitingApproval), text)
    }

    /// `output` is what the run has printed since the last such report.
    pub(super) fn from_running(summary: &RunSummary, mut output: String) -> Self {
        let excess_bytes = output.len().saturating_sub(MAX_REPLY_CHARS);
        if excess_bytes > 0 {
            output.replace_range(
                ..output.ceil_char_boundary(excess_bytes),
                "[Earlier output is in the result.]\n",
            );
        }
        let (run_id, separator) =
            (&summary.id, if output.is_empty() || output.ends_with('\n') { "" } else { "\n" });
        let text = format!(
            "{output}{separator}[Run {run_id} is running. For its result: run_js {{wait: \"{run_id}\"}}.]"
        );
        Self::from_text(RunMeta::from_summary(summary, RunStatus::Running, now_ms()), text)
    }

    /// Reports a run that no process is executing.
    pub(super) fn from_stored(stored: &StoredRun) -> anyhow::Result<Self> {
        let header = &stored.header;
        if header.status() == RunStatus::Running {
            let text = format!(
                "The run was interrupted, because its relay stopped.{}",
                describe_interrupted_run(stored)?
            );
            return Ok(Self::from_text(
                RunMeta::from_summary(&header.summary, RunStatus::Failed, header.updated_at),
                text,
            ));
        }
        let ending = RunRecord::parse(stored)?.parse_ending()?.context("it has no ending")?;
        let is_decided = header.status() == RunStatus::AwaitingApproval
            && header.approvals.iter().all(|slot| slot.decision.is_some());
        let text = match is_decided {
            true => format!("The user has decided. To go on: run_js {{resume: \"{}\"}}.", header.id()),
            false => ending.detail.text,
        };
        Ok(Self { blocks: ending.blocks, ..Self::from_text(serde_json::from_value(ending.meta)?, text) })
    }

    pub(super) fn from_unresumable(header: &RunHeader, record: &RunRecord, reason: &str) -> Self {
        let text = format!(
            "Nothing was run.{}{}",
            summarize_calls(&record.entries),
            describe_resume(header.id(), Some(reason))
        );
        Self::from_text(RunMeta::from_summary(&header.summary, RunStatus::Failed, header.updated_at), text)
    }

    /// `storage_error` says why the session's files could not be made durable.
    pub(super) async fn from_execution(
        run: &PreparedRun,
        Execution { host, engine, fallback, mut result }: Execution,
        storage_error: Option<String>,
    ) -> Self {
        let (log, limits) = (run.log(), run.limits());
        let output = log.copy_output();
        let mask = |text| run.context().mask_credentials(text);
        let returns_data = run.program().manifest.invocation.returns_data;
        if let Ok(Outcome::Returned { text: Some(text), .. }) = &result {
            if returns_data && text.len() as u64 > limits.result_bytes {
                let message = format!(
                    "RangeError: The value is over {} bytes, the limit (policy.limits.resultBytes).",
                    limits.result_bytes
                );
                result = Ok(Outcome::Threw { message, stack: String::new() });
            } else if !returns_data && (output.len() + text.len()) as u64 > limits.stdout_bytes {
                result = Err(Halt::Output);
            }
        }
        let failure_status = match result {
            Err(Halt::Cancelled) => RunStatus::Cancelled,
            Err(Halt::AwaitingApproval) => RunStatus::AwaitingApproval,
            _ => RunStatus::Failed,
        };
        let (mut value, mut blocks) = (None, Vec::new());
        let (exit_code, error) = match result {
            Ok(Outcome::Returned { blocks, .. })
                if blocks.iter().map(String::len).sum::<usize>() as u64 > limits.result_bytes =>
            {
                let message = format!(
                    "The returned blocks are over {} bytes, the limit (policy.limits.resultBytes). \
                     Return fewer, or write() them to files.",
                    limits.result_bytes
                );
                (1, Some(message))
            }
            Ok(Outcome::Returned { text, blocks: returned_blocks }) => {
                (value, blocks) = (text.map(mask), returned_blocks.into_iter().map(mask).collect());
                (0, None)
            }
            Ok(Outcome::Exited { code: 0 }) => (0, None),
            Ok(Outcome::Exited { code }) => (1, Some(format!("The script called process.exit({code})."))),
            Ok(Outcome::Threw { message, stack }) => {
                (1, Some(describe_exception(run, &mask(message), &stack)))
            }
            Err(halt) => (Ending::Halted(halt.clone()).exit_code(), Some(describe_halt(halt, run, host))),
        };
        let exit_code = exit_code.max(storage_error.is_some().into());
        let (mut error, status) = match [error, storage_error] {
            [None, None] => (None, RunStatus::Succeeded),
            errors => (Some(errors.into_iter().flatten().collect::<Vec<_>>().join("\n")), failure_status),
        };
        if let Some(error) = &mut error {
            let progress = Box::pin(describe_progress(run, status)).await;
            *error = run.context().redact(&format!("{error}{progress}"));
        }
        let output = mask(output);
        let text = match returns_data {
            // Only the run's record has this text.
            true => {
                truncate_with_ellipsis(error.as_ref().or(value.as_ref()).unwrap_or(&output), MAX_REPLY_CHARS)
            }
            false => format_reply(run.tools(), output.clone(), value.as_deref(), error.as_deref()).await,
        };
        let capsule = Some(Digest::of(&run.program().capsule.manifest));
        let meta =
            RunMeta { runtime: host, engine, exit_code, capsule, fallback, ..RunMeta::new(log, status) };
        let notes = format_notes(log, &text);
        blocks
            .extend(notes.iter().map(|notes| serde_json::json!({"type": "text", "text": notes}).to_string()));
        Self { meta, output, value, error, text, blocks, notes }
    }

    pub(super) fn to_outcome(&self) -> RunOutcome<'_> {
        let meta = &self.meta;
        RunOutcome {
            host: meta.runtime,
            exit_code: meta.exit_code,
            status: meta.status,
            fallback: meta.fallback.as_deref(),
            reply: &self.text,
            blocks: &self.blocks,
        }
    }
}

/// Returns a line for each note on the run's results, unless `reply` already shows that result.
fn format_notes(log: &RunLog, reply: &str) -> Option<String> {
    let is_shown = |excerpt: &str| {
        let start = &excerpt[..excerpt.floor_char_boundary(NOTE_MATCH_BYTES)];
        reply.contains(start) || reply.contains(serde_json::json!(start).to_string().trim_matches('"'))
    };
    let notes = log.take_notes().into_iter().filter(|note| note.call_count > 1 || !is_shown(&note.excerpt));
    let lines = notes.take(MAX_NOTES).map(|note| {
        let count = if note.call_count > 1 {
            format!(", in {} calls. The first", note.call_count)
        } else {
            String::new()
        };
        format!("[{}{count}: {}]", note.subject, note.excerpt)
    });
    Some(lines.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
}

/// Says what a failed run has done, and how to resume it.
async fn describe_progress(run: &PreparedRun, status: RunStatus) -> String {
    let journal = run.broker().journal();
    let (mut text, whole_list) = journal.with_entries(|entries| {
        let calls = || entries.iter().filter(|entry| entry.is_sent_call());
        let hides_side_effects =
            calls().count() > MAX_LISTED_CALLS && calls().any(JournalEntry::has_side_effect);
        (summarize_calls(entries), hides_side_effects.then(|| list_all_calls(entries)))
    });
    if let Some(list) = whole_list
        && let Ok(path) = save_reply(run.tools(), list, "txt").await
    {
        text += &format!("\nAll calls are listed in {path}.");
    }
    let blocker = journal.get_resume_blocker();
    if status == RunStatus::AwaitingApproval && blocker.is_none() {
        text.insert_str(0, &format!(" Then go on with run_js {{resume: \"{}\"}}.", run.id()));
    } else if !text.is_empty() || status == RunStatus::AwaitingApproval {
        text += &describe_resume(run.id(), blocker.as_deref());
    }
    text
}

fn describe_approvals(broker: &Broker, run_id: &str) -> String {
    let approvals = broker.list_blocking_approvals();
    let (subject, id) = match &approvals[..] {
        [] => ("A call".into(), run_id),
        [only] => (only.tool_name.clone(), only.id.as_str()),
        [first, ..] => {
            (format!("Each of {} calls, starting with {},", approvals.len(), first.tool_name), run_id)
        }
    };
    format!(
        "{subject} requires user approval, and nobody has answered a prompt. Ask the user to run `1mcp approvals allow {id}`, \
         or to allow it in the console."
    )
}

/// Returns `message` followed by the position and the source line of `location`.
pub(super) fn append_location(message: &str, location: Option<&Location>) -> String {
    let Some(location @ Location { file, line, column, .. }) = location else { return message.into() };
    format!("{message}\n  at line {line}, column {column} ({file}:{line}:{column})\n{location}")
}

fn describe_exception(run: &PreparedRun, message: &str, stack: &str) -> String {
    // The stack is untrusted: a script can set it, and a tab can send any text.
    let package_hint = describe_throwing_packages(run, message, stack);
    let Located { stack, location } =
        run.program().compiled.locate(&truncate_with_ellipsis(stack, MAX_STACK_BYTES));
    let mut shown = truncate_with_ellipsis(message, MAX_MESSAGE_BYTES);
    // QuickJS does not say what was called.
    if let Some(rest) = shown.strip_prefix("TypeError: not a function")
        && let Some(callee) = location.as_ref().and_then(Location::find_callee)
    {
        shown = format!("TypeError: {callee} is not a function{rest}");
    }
    let mut text = append_location(&shown, location.as_ref());
    if stack.lines().nth(1).is_some() {
        text.extend(stack.lines().take(MAX_LISTED_FRAMES).flat_map(|frame| ["\n", frame]));
    }
    for hint in package_hint.map_or_else(|| generate_hints(run, message), |hint| vec![hint]) {
        text.extend(["\n", &hint]);
    }
    text
}

fn describe_halt(halt: Halt, run: &PreparedRun, host: Host) -> String {
    let (limits, log) = (if host == Host::Browser { run.tab_limits() } else { run.limits() }, run.log());
    let section = |is_changed: bool| if is_changed { "browser" } else { "policy" };
    match halt {
        Halt::Time if run.is_background() && log.elapsed_ms() >= limits.background_timeout_ms as f64 => {
            format!(
                "Timed out after {} ms (policy.limits.backgroundTimeoutMs, or the timeoutMs of a narrower policy).",
                limits.background_timeout_ms
            )
        }
        Halt::AwaitingApproval => describe_approvals(run.broker(), run.id()),
        Halt::Conflict { recorded, requested } => format!(
            "Stopped before a call that could repeat a side effect.\nThe earlier attempt made: {recorded}\nThis one would make: {requested}\n\
             Keep the calls that were already made unchanged, or run a new script for what remains."
        ),
        Halt::Time => format!(
            "Timed out after {} ms ({}.limits.timeoutMs). Look for an endless loop, run independent calls \
             together with Promise.all, or pass background: true for a job that mostly waits.",
            limits.timeout_ms,
            section(limits.timeout_ms != run.limits().timeout_ms)
        ),
        Halt::Memory => format!(
            "Out of memory: the limit is {} MB ({}.limits.memMb). Hold less at once: work in batches, and read \
             large files in pieces.",
            limits.mem_mb,
            section(limits.mem_mb != run.limits().mem_mb)
        ),
        Halt::Output => format!(
            "The output is over {} bytes, the limit (policy.limits.stdoutBytes). Print or return a summary, and \
             write() the rest to a file.",
            limits.stdout_bytes
        ),
        Halt::Stack => {
            "RangeError: Maximum call stack size exceeded. Use a loop instead of deep recursion.".into()
        }
        Halt::Cancelled => "The run was cancelled.".into(),
        Halt::Diverged => {
            "The browser disconnected during the run, and the next host could not repeat its steps exactly. \
            No call was repeated, and the session's files do not have its changes. Run what remains."
                .into()
        }
        Halt::TotalMemory => MemoryExhausted.to_string(),
        Halt::AddressSpace(cause) => format!(
            "The engine could not start: {cause}. Each run reserves 4 GiB of address space, so the user must raise \
             or remove the relay's limit on virtual memory (ulimit -v)."
        ),
        Halt::Fault(fault) => {
            tracing::error!(target: "onemcp::run::report", parent: &log.span(), fault, "the engine failed");
            format!("The engine failed. The relay's log has the cause, under run {}.", log.id())
        }
    }
}
