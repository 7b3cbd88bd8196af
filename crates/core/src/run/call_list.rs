//! Tells the model what a run has done, and how to go on without doing it again.

use std::fmt::Write;

use onemcp_protocol::journal::{EntryState, JournalEntry};
use onemcp_text::truncate_with_ellipsis;

use crate::record::{RunRecord, StoredRun};

/// A list up to this length is shown whole.
pub(super) const MAX_LISTED_CALLS: usize = 20;
/// Of a longer list, this many calls are shown from each end.
const EDGE_CALL_COUNT: usize = 5;
/// This many calls that did not succeed are shown from its middle.
const MAX_LISTED_FAILURES: usize = 10;
const MAX_ARGUMENT_BYTES: usize = 100;

pub fn describe_outcome(entry: &JournalEntry) -> &'static str {
    match entry.state {
        EntryState::Succeeded => "ok",
        EntryState::Unknown if entry.has_side_effect() => "outcome unknown",
        EntryState::Unknown if entry.answer.is_none() => "unfinished, cancelled",
        EntryState::Unknown | EntryState::Failed => "failed",
        EntryState::Unsent => "not sent",
    }
}

fn format_line(index: usize, entry: &JournalEntry, max_argument_bytes: usize) -> String {
    let arguments = truncate_with_ellipsis(&entry.arguments, max_argument_bytes);
    format!("  {}. {}({arguments}) {}", index + 1, entry.name, describe_outcome(entry))
}

/// Returns a line for every call that was sent.
pub(super) fn list_all_calls(entries: &[JournalEntry]) -> String {
    let calls = entries.iter().filter(|entry| entry.is_sent_call()).enumerate();
    calls.map(|(index, entry)| format_line(index, entry, usize::MAX) + "\n").collect()
}

/// Lists the calls, or for many their counts and a selection, and counts the file changes. Each line starts with
/// a line break.
pub(super) fn summarize_calls(entries: &[JournalEntry]) -> String {
    let calls: Vec<_> = entries.iter().filter(|entry| entry.is_sent_call()).collect();
    let (mut text, is_long) = (String::new(), calls.len() > MAX_LISTED_CALLS);
    if !calls.is_empty() {
        let _ = write!(text, "\nCalls already made ({}):", calls.len());
    }
    if is_long {
        let outcomes = ["ok", "failed", "outcome unknown", "unfinished, cancelled"]
            .map(|outcome| (calls.iter().filter(|call| describe_outcome(call) == outcome).count(), outcome));
        let counts = outcomes
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, outcome)| format!("{count} {outcome}"));
        let _ = write!(text, " {}", counts.collect::<Vec<_>>().join("; "));
    }
    let (mut failure_count, mut omitted_count) = (0, 0);
    for (index, call) in calls.iter().enumerate() {
        let is_edge = !is_long || index < EDGE_CALL_COUNT || index + EDGE_CALL_COUNT >= calls.len();
        let is_failure = !is_edge
            && call.state != EntryState::Succeeded
            && (call.has_side_effect() || call.answer.is_some());
        failure_count += usize::from(is_failure);
        if !is_edge && (!is_failure || failure_count > MAX_LISTED_FAILURES) {
            omitted_count += 1;
            continue;
        }
        if omitted_count > 0 {
            let _ = write!(text, "\n  … {} more", std::mem::take(&mut omitted_count));
        }
        let _ = write!(text, "\n{}", format_line(index, call, MAX_ARGUMENT_BYTES));
    }
    let change_count = entries.iter().filter(|entry| entry.is_file && entry.may_have_taken_effect()).count();
    if change_count > 0 {
        let _ = write!(text, "\nFile changes already made: {change_count}.");
    }
    text
}

/// Returns the calls of a run whose relay has stopped, and how to resume it. Each line starts with a line break.
pub fn describe_interrupted_run(stored: &StoredRun) -> anyhow::Result<String> {
    let record = RunRecord::parse(stored)?;
    Ok(summarize_calls(&record.entries)
        + &describe_resume(stored.header.id(), record.resume_blocker.as_deref()))
}

/// Returns the line that says how to continue the run `run_id`, or why that is not possible.
pub(super) fn describe_resume(run_id: &str, blocker: Option<&str>) -> String {
    match blocker {
        Some(reason) => format!("\nThe run cannot be resumed, because {reason}."),
        None => format!(
            "\nTo go on without repeating them: run_js {{resume: \"{run_id}\"}}. Add `code` to correct the script."
        ),
    }
}
