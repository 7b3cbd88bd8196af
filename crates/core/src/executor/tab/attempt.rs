//! Tries to execute a run in a tab, and decides who may take it over: another tab, or the backend.

use std::sync::Arc;
use std::time::Duration;

use onemcp_protocol::files::LOCAL_DIR;
use onemcp_protocol::path::is_within;
use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{ErrorName, Halt, Outcome, ScriptError};
use onemcp_protocol::tab::EngineKind;
use tokio::time::Instant;

use super::access::check_source_access;
use super::channel::TabChannel;
use super::link_cost::LinkCost;
use super::monitor::{FileChanges, TabRunMonitor, TabRunOutcome};
use super::registry::TabRegistry;
use crate::executor::prepared_run::{PreparedRun, Runtime};
use crate::journal::ReplayPlan;

/// A script that crashes its tab must not crash every tab in turn, or a tab that reloads forever.
const MAX_TABS_PER_RUN: usize = 3;

pub(crate) enum TabAttempt {
    /// The tab executed the run, and its file changes are committed.
    Completed(Result<Outcome, Halt>, EngineKind),
    /// The backend must execute the run. `reason` is set if a tab was attached, and `replay` if that tab started it.
    UseBackend { reason: Option<String>, replay: Option<ReplayPlan> },
}

/// Sends `run` to a tab, if one may take it. An error rejects the run before it starts.
pub(crate) async fn try_run_in_tab(
    registry: &TabRegistry,
    run: &Arc<PreparedRun>,
    runtime: Runtime,
) -> Result<TabAttempt, ScriptError> {
    let use_backend = |reason| Ok(TabAttempt::UseBackend { reason, replay: None });
    if runtime == Runtime::Backend {
        return use_backend(None);
    }
    let names_local = names_local(run);
    let tab = match select_tab(registry, run, names_local || runtime == Runtime::Browser).await {
        Err(halt) => return Ok(TabAttempt::Completed(Err(halt), EngineKind::default())),
        Ok(Some(tab)) => tab,
        Ok(None) if runtime == Runtime::Auto => return use_backend(None),
        Ok(None) => {
            let message = "No browser is attached. Leave `runtime` out to run on the backend.";
            return Err(ScriptError::new(ErrorName::Error, message));
        }
    };
    let may_use_backend = runtime == Runtime::Auto && !names_local;
    // Only the backend can tell a script's computation from its waits, as the time limit in the background needs.
    if run.is_background() && may_use_backend {
        return use_backend(Some("the run is in the background".into()));
    }
    if let Err(error) = check_source_access(run) {
        let hint = match runtime {
            _ if names_local => {
                "It also names /local, which only the tab has. Use two runs, and pass the data in a file."
            }
            Runtime::Browser => "Leave `runtime` out to run it on the backend.",
            _ => return use_backend(Some(error.to_string())),
        };
        return Err(policy_error(format!("Nothing was run: {error}. {hint}")));
    }
    if may_use_backend && !tab.has_capacity() {
        return use_backend(Some("the tab is busy".into()));
    }
    Ok(Box::pin(run_in_tabs(registry, tab, run, runtime, names_local)).await)
}

/// Returns true if the run's source or inputs have a path in `/local`.
fn names_local(run: &PreparedRun) -> bool {
    let (paths, invocation) = (&run.program().compiled.paths, &run.program().manifest.invocation);
    let inputs = invocation.args.iter().chain(invocation.env.values()).chain([&invocation.cwd]);
    paths.iter().chain(inputs).any(|path| path.starts_with('/') && is_within(path, LOCAL_DIR))
}

/// With `is_needed`, this waits for a tab that is reloading, and pauses the run's clock meanwhile.
async fn select_tab(
    registry: &TabRegistry,
    run: &PreparedRun,
    is_needed: bool,
) -> Result<Option<Arc<TabChannel>>, Halt> {
    let tab = registry.select_tab(run.context());
    if tab.is_some() || !is_needed {
        return Ok(tab);
    }
    let _pause = run.broker().clock().pause();
    tokio::select! {
        tab = Box::pin(registry.wait_for_tab(run.context())) => Ok(tab),
        halt = run.broker().wait_until_stopped() => Err(halt),
    }
}

async fn run_in_tabs(
    registry: &TabRegistry,
    mut tab: Arc<TabChannel>,
    run: &Arc<PreparedRun>,
    runtime: Runtime,
    names_local: bool,
) -> TabAttempt {
    let (journal, clock) = (run.broker().journal(), run.broker().clock());
    let (mut replay, mut local_input) = (None, None);
    for tab_count in 1.. {
        let permit = tokio::select! {
            biased;
            permit = tab.acquire_permit() => permit,
            halt = run.broker().wait_until_stopped() => return TabAttempt::Completed(Err(halt), EngineKind::default()),
        };
        let (started, timeout_ms) = (Instant::now(), run.tab_limits().timeout_ms);
        clock.set_timeout(timeout_ms);
        let mut monitor = TabRunMonitor::start(registry, &tab, run, replay.take()).await;
        let may_move = runtime == Runtime::Auto && !names_local && local_input.is_none();
        let link_cost = may_move.then(|| LinkCost::for_run(run)).flatten();
        let (reason, was_rejected) = match monitor.serve_calls(link_cost).await {
            TabRunOutcome::Completed(result, files) => return commit_run(monitor, result, files).await,
            TabRunOutcome::Stopped(halt) => {
                journal.close();
                let files = monitor.stop_run(halt.clone()).await;
                return commit_run(monitor, Err(halt), files).await;
            }
            TabRunOutcome::Failed(reason) => (reason, false),
            TabRunOutcome::Rejected(reason) => (reason, true),
        };
        let (local_change, engine) = (monitor.find_local_change(), monitor.engine());
        local_input = local_input.or(monitor.find_local_input());
        drop((monitor, permit));
        // The replay repeats the tab's work, so the time spent in the tab is added to the capsule's lifetime.
        clock.extend(started.elapsed().min(Duration::from_millis(timeout_ms)));
        let mut next_tab = None;
        if !tab.is_connected() && local_change.is_none() && tab_count < MAX_TABS_PER_RUN {
            match select_tab(registry, run, local_input.is_some() || names_local).await {
                Err(halt) => return TabAttempt::Completed(Err(halt), EngineKind::default()),
                Ok(tab) => next_tab = tab,
            }
        }
        let hint = if let Some(change) = local_change {
            format!("It had {change}, so no other host could take over without repeating that.")
        } else if let (Some(input), None) = (&local_input, &next_tab) {
            format!("It had {input}, which only that browser has, so the backend could not take over.")
        } else if was_rejected && runtime == Runtime::Browser && next_tab.is_none() {
            "Leave `runtime` out to let the backend take over.".into()
        } else {
            match (journal.start_failover().await, next_tab) {
                (Ok(plan), Some(next_tab)) => {
                    (tab, replay) = (next_tab, Some(plan));
                    continue;
                }
                (Ok(plan), None) => {
                    clock.set_timeout(run.limits().timeout_ms);
                    return TabAttempt::UseBackend { reason: Some(reason), replay: Some(plan) };
                }
                (Err(error), _) => {
                    format!("No other host could take over, because its record could not be read: {error:#}.")
                }
            }
        };
        return fail_run(
            engine,
            &format!(
                "The run could not finish in the browser: {reason}. {hint} Its changes to the session's files were dropped."
            ),
        );
    }
    unreachable!("the last tab returns")
}

async fn commit_run(
    monitor: TabRunMonitor<'_>,
    result: Result<Outcome, Halt>,
    files: Option<FileChanges>,
) -> TabAttempt {
    let engine = monitor.engine();
    match monitor.commit_files(files).await {
        Ok(()) => TabAttempt::Completed(result, engine),
        Err(error) => fail_run(engine, &error.message),
    }
}

fn fail_run(engine: EngineKind, message: &str) -> TabAttempt {
    TabAttempt::Completed(
        Ok(Outcome::Threw { message: format!("Error: {message}"), stack: String::new() }),
        engine,
    )
}
