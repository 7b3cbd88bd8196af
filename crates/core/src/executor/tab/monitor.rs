//! Monitors one run in one tab, until it ends or must fail over to the backend.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Either, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use onemcp_protocol::Blob;
use onemcp_protocol::files::FileRequest;
use onemcp_protocol::journal::EntryState;
use onemcp_protocol::step::{Answer, Call, ErrorName, Halt, Outcome, ScriptError, decode};
use onemcp_protocol::tab::{
    ChannelMessage, Ending, EngineKind, HEARTBEAT_INTERVAL_MS, Report, RunAssignment, TabReplay,
};
use onemcp_runner::Reading;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::access::{check_call_access, mask_for_visitor};
use super::channel::{DisconnectReason, TabChannel, TabEvent};
use super::link_cost::LinkCost;
use super::page_calls::PageCalls;
use super::registry::TabRegistry;
use super::tab_run::{AnswerSender, TabRun};
use crate::executor::prepared_run::PreparedRun;
use crate::journal::{Durability, ReplayPlan};

/// A frozen tab keeps its connection open, so it is detected by four missed heartbeats.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(4 * HEARTBEAT_INTERVAL_MS as u64);
/// How long a tab that was told to stop has to send the run's output and file changes.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// Rejected calls and requests for mounted files count toward no policy limit, but each is journaled.
const MAX_REQUESTS: usize = 200_000;
/// The tab's failover reason is untrusted text that is shown to the caller.
const MAX_REASON_BYTES: usize = 300;

/// Dropping it revokes the tab's access to the run.
pub(super) struct TabRunMonitor<'a> {
    registry: &'a TabRegistry,
    tab: &'a TabChannel,
    run: &'a Arc<PreparedRun>,
    tab_run: Arc<TabRun>,
    reports: mpsc::Receiver<(Report, AnswerSender)>,
    page_calls: PageCalls<'a>,
    engine: EngineKind,
    last_report_at: Instant,
    is_replay: bool,
    used_local: bool,
    wrote_local: bool,
    /// Whether the tab has reported the end of the run.
    has_ended: bool,
}

/// A run's changes to its session's files, and the journal entries of its file requests.
pub(super) struct FileChanges {
    commit: Blob,
    entries: Option<Blob>,
}

struct ReceivedReport<'a> {
    report: Report,
    sender: AnswerSender,
    /// The answers to its page calls.
    permits: Vec<(u32, BoxFuture<'a, Answer>)>,
}

/// Why a run is no longer executing in its tab.
pub(super) enum TabRunOutcome {
    /// The run ended, with these file changes.
    Completed(Result<Outcome, Halt>, Option<FileChanges>),
    /// The relay must stop the script.
    Stopped(Halt),
    /// The tab disconnected or cannot execute the run.
    Failed(String),
    /// The tab may not do what the run needs, or declined it.
    Rejected(String),
}

impl<'a> TabRunMonitor<'a> {
    /// Sends `run` to `tab`. With a `replay`, the tab first repeats what another tab has done.
    pub async fn start(
        registry: &'a TabRegistry,
        tab: &'a TabChannel,
        run: &'a Arc<PreparedRun>,
        replay: Option<ReplayPlan>,
    ) -> Self {
        let is_replay = replay.is_some();
        run.log().clear_output();
        let (tab_run, reports) = TabRun::new(run);
        let files = tab_run.read_file_state().await;
        registry.insert_run(run.id(), tab_run.clone());
        let page_calls = PageCalls::new(run.broker(), tab.presence());
        let assignment = RunAssignment {
            page_tools: page_calls.list_tools(),
            run: run.id().into(),
            session: run.session().id().into(),
            capsule: run.program().capsule.clone(),
            files,
            replay: replay.map(|plan| TabReplay {
                answered: plan.answer_order,
                readings: plan.clock.list_replayed().map(|Reading(time, count)| (time, count)).collect(),
            }),
        };
        tab.send(&TabEvent::Run(Box::new(assignment)));
        Self {
            registry,
            tab,
            run,
            tab_run,
            reports,
            page_calls,
            engine: EngineKind::default(),
            last_report_at: Instant::now(),
            is_replay,
            used_local: false,
            wrote_local: false,
            has_ended: false,
        }
    }

    /// Names what the run has read that only a tab has, if anything.
    pub fn find_local_input(&self) -> Option<&'static str> {
        let page_call = self.page_calls.has_call.then_some("called its page's tools");
        self.used_local.then_some("used /local").or(page_call)
    }

    /// Names what the run has done that a replay would repeat, if anything.
    pub fn find_local_change(&self) -> Option<&'static str> {
        let page_call = self.page_calls.has_side_effect.then_some("called a tool of its page");
        self.wrote_local.then_some("changed /local").or(page_call)
    }

    pub fn engine(&self) -> EngineKind {
        self.engine
    }

    /// Executes the tab's calls until the run stops executing there. With `link_cost`, a slow link ends it too.
    pub async fn serve_calls(&mut self, mut link_cost: Option<LinkCost>) -> TabRunOutcome {
        let (run, journal) = (self.run, self.run.broker().journal());
        let (mut used_ids, mut replayed_calls) = (HashSet::new(), HashMap::new());
        let mut stopped = std::pin::pin!(run.broker().wait_until_stopped());
        let (mut answers, mut request_count) = (FuturesUnordered::new(), 0);
        loop {
            let ReceivedReport { mut report, sender, permits } = tokio::select! {
                biased;
                halt = &mut stopped => return TabRunOutcome::Stopped(halt),
                Some((id, answer, sender)) = answers.next() => {
                    replayed_calls.remove(&id);
                    match answer {
                        Some(Ok(answer)) => self.send_answer(sender, id, answer),
                        Some(Err(halt)) => return TabRunOutcome::Completed(Err(halt), None),
                        None => {}
                    }
                    continue;
                }
                report = self.receive_report() => match report {
                    Ok(report) => report,
                    Err(reason) => return TabRunOutcome::Failed(reason.to_string()),
                },
            };
            if let Some(ending) = report.ending.take() {
                if ending.failover_reason().is_none() {
                    self.record_steps(&report);
                    if self.is_replay && matches!(ending, Ending::Finished(_)) && !journal.is_fully_replayed()
                    {
                        return TabRunOutcome::Completed(Err(Halt::Diverged), None);
                    }
                }
                return classify_ending(ending, take_file_changes(report));
            }
            // A report is accepted whole or not at all, so that the journal is a prefix of what a replay requests.
            if let Err(error) = report.calls.iter().try_for_each(|(_, call)| check_call_access(run, call)) {
                return TabRunOutcome::Rejected(error.to_string());
            }
            if let Some(reason) =
                link_cost.as_mut().and_then(|cost| cost.add_report(&report)).filter(|_| !self.used_local)
            {
                return TabRunOutcome::Failed(reason);
            }
            request_count += report.calls.len() + permits.len();
            if request_count > MAX_REQUESTS {
                return TabRunOutcome::Failed(format!("the tab made over {MAX_REQUESTS} requests"));
            }
            self.record_steps(&report);
            let mut pending: Vec<_> = permits
                .into_iter()
                .map(|(id, permit)| (id, Either::Left(permit.map(|answer| Some(Ok(answer))))))
                .collect();
            for (id, call) in report.calls {
                // One file request can reach several mounts, each with the same ID.
                if !matches!(call, Call::File(_)) && !used_ids.insert(id) {
                    continue;
                }
                let answer = if self.is_replay {
                    let (answer, abort) = abortable(Box::pin(replay_call(run, id, call)));
                    replayed_calls.insert(id, abort);
                    Either::Left(answer.map(Result::ok))
                } else {
                    run.broker().look_for_new_tool(&call).await;
                    let index = run.broker().add_tab_call(id, &call);
                    let task = journal.spawn_call(index, execute_call(run.clone(), index, call));
                    Either::Right(task.map(|answer| answer.ok().map(Ok)))
                };
                pending.push((id, Either::Right(answer)));
            }
            for (id, answer) in pending {
                let sender = sender.clone();
                answers.push(answer.map(move |answer| (id, answer, sender)));
            }
            for id in report.cancelled {
                journal.cancel_call(id);
                replayed_calls.remove(&id).inspect(|call| call.abort());
            }
        }
    }

    /// Tells the tab to stop, and returns the file changes that the run had made.
    pub async fn stop_run(&mut self, halt: Halt) -> Option<FileChanges> {
        self.tab.send(&TabEvent::Stop { run: self.run.id().into(), halt });
        let final_report = async {
            loop {
                let report = self.receive_report().await.ok()?.report;
                self.record_steps(&report);
                if report.ending.is_some() {
                    return take_file_changes(report);
                }
            }
        };
        timeout(STOP_TIMEOUT, final_report).await.ok().flatten()
    }

    /// Revokes the tab's access, then commits the run's file changes.
    pub async fn commit_files(self, changes: Option<FileChanges>) -> Result<(), ScriptError> {
        let (tab_run, journal) = (self.tab_run.clone(), self.run.broker().journal());
        drop(self);
        journal.close();
        let Some(FileChanges { commit, entries }) = changes else { return Ok(()) };
        // Until the entries are stored, a resume would apply the changes again.
        let blocker = journal.get_resume_blocker();
        journal.set_resume_blocker(
            blocker.as_deref().or(Some("the changes that its tab made to files were not recorded")),
        );
        journal.update_header(|header| header.file_change_count += 1);
        let commit = async {
            if journal.is_stored() {
                journal.flush(Durability::Process).await.map_err(|error| {
                    ScriptError::new(
                        ErrorName::Error,
                        format!("The run's changes to files were dropped: {error:#}."),
                    )
                })?;
            }
            tab_run.commit_files(commit).await
        };
        let result = commit.await;
        let entries =
            if result.is_ok() { entries.and_then(|entries| decode(&entries).ok()) } else { Some(Vec::new()) };
        if let Some(entries) = entries {
            journal.add_file_entries(entries);
            journal.set_resume_blocker(blocker.as_deref());
        }
        result
    }

    fn send_answer(&self, sender: AnswerSender, id: u32, answer: Answer) {
        let run = self.run.id().into();
        match sender {
            Some(sender) => drop(sender.send(ChannelMessage::Answer { run, id, answer })),
            None => self.tab.send(&TabEvent::Answer { run, id, answer }),
        }
    }

    fn record_steps(&self, report: &Report) {
        let readings = report.readings.iter().map(|&(time, count)| Reading(time, count));
        self.run.broker().journal().record_steps(&report.answered, readings);
    }

    /// Waits for the next report and logs its output.
    async fn receive_report(&mut self) -> Result<ReceivedReport<'a>, DisconnectReason> {
        let report = tokio::select! {
            biased;
            report = timeout_at(self.last_report_at + HEARTBEAT_TIMEOUT, self.reports.recv()) => report.ok().flatten(),
            reason = self.tab.wait_for_disconnect() => return Err(reason),
        };
        let Some((report, sender)) = report else {
            // Disconnect the tab, so that the next run does not wait for it too.
            self.tab.disconnect(DisconnectReason::HeartbeatTimeout);
            return Err(self.tab.wait_for_disconnect().await);
        };
        self.last_report_at = Instant::now();
        self.used_local |= report.used_local;
        self.wrote_local |= report.writes_local;
        if report.used_local {
            self.run.broker().journal().set_resume_blocker(Some("it used /local, which only its tab has"));
        }
        self.has_ended = report.ending.is_some();
        if report.engine == EngineKind::Native {
            self.engine = report.engine;
        }
        for (stream, text) in &report.output {
            // The tab enforces the output limit. Anything that a modified tab sends beyond it is dropped.
            let _ = self.run.log().print(*stream, text);
        }
        Ok(ReceivedReport { permits: self.page_calls.add_report(&report), report, sender })
    }
}

impl Drop for TabRunMonitor<'_> {
    fn drop(&mut self) {
        self.registry.remove_run(self.run.id());
        if !self.has_ended {
            self.tab.send(&TabEvent::Withdraw { run: self.run.id().into() });
        }
    }
}

async fn execute_call(run: Arc<PreparedRun>, index: usize, call: Call) -> Answer {
    // One report can contain thousands of calls.
    run.session().yield_in_order().await;
    let (state, answer) = match check_visitor_write(&run, &call) {
        Ok(()) => run.broker().execute_tab_call(index, call).await,
        Err(error) => (EntryState::Failed, Err(error)),
    };
    let answer = mask_answer(&run, answer);
    run.broker().journal().complete(index, state, &answer);
    answer
}

/// Answers a call from the journal if an earlier tab made it, and otherwise executes it.
async fn replay_call(run: &PreparedRun, id: u32, call: Call) -> Result<Answer, Halt> {
    match check_visitor_write(run, &call) {
        Ok(()) => Ok(mask_answer(run, run.broker().call(id, call).await?)),
        Err(error) => Ok(Err(error)),
    }
}

/// A visitor's tab reads masked copies of mounted files, and must not write one back.
fn check_visitor_write(run: &PreparedRun, call: &Call) -> Result<(), ScriptError> {
    match call {
        Call::File(FileRequest::Write { data, .. }) if run.session().is_app() => {
            run.context().check_unmasked(&String::from_utf8_lossy(data))
        }
        _ => Ok(()),
    }
}

fn mask_answer(run: &PreparedRun, answer: Answer) -> Answer {
    if run.session().is_app() {
        answer.map(|payload| mask_for_visitor(run.context(), payload))
    } else {
        answer
    }
}

fn take_file_changes(report: Report) -> Option<FileChanges> {
    report.files.map(|commit| FileChanges { commit, entries: report.file_entries })
}

fn classify_ending(ending: Ending, files: Option<FileChanges>) -> TabRunOutcome {
    let reason = ending
        .failover_reason()
        .map(|reason| reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned());
    match (ending, reason) {
        (Ending::Finished(outcome), _) => TabRunOutcome::Completed(Ok(outcome), files),
        (Ending::Halted(halt), None) => TabRunOutcome::Completed(Err(halt), files),
        (Ending::Halted(_), Some(reason)) => TabRunOutcome::Failed(reason),
        (Ending::Declined(_), reason) => TabRunOutcome::Rejected(reason.unwrap_or_default()),
    }
}
