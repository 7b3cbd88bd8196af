//! `1mcp run`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use onemcp_config::{Loader, Options};
use onemcp_core::caller::{Caller, CallerCapabilities, CallerMessage};
use onemcp_core::run::{Job, RunClient, RunReport, RunRequest};
use onemcp_core::run_log::OutputSink;
use onemcp_core::session::find_session_owner;
use onemcp_protocol::console::{ApprovalRequest, Decision};
use onemcp_protocol::step::OutputStream::{Stderr, Stdout};
use serde_json::json;
use tokio::sync::mpsc;

use super::consent::load_config_with_consent;
use super::output::write_output;
use super::signal::listen_for_stop_signal;
use crate::relay::Relay;

#[derive(clap::Args)]
pub struct Args {
    /// The script, or - to read it from stdin
    #[arg(required_unless_present_any = ["eval", "resume"])]
    file: Option<PathBuf>,
    /// The script's `process.argv`
    args: Vec<String>,
    /// Run this code
    #[arg(short, long, value_name = "CODE", allow_hyphen_values = true)]
    eval: Option<String>,
    /// Give the script what is piped in, as `stdin`
    #[arg(long)]
    stdin: bool,
    /// Print one JSON object: the output, the value, the error and the run's details
    #[arg(long)]
    json: bool,
    /// Use a named session, whose files never expire
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Continue this run. A script, if one is given, corrects it
    #[arg(long, value_name = "ID", conflicts_with = "session")]
    resume: Option<String>,
}

pub async fn run(args: Args, options: Options) -> anyhow::Result<ExitCode> {
    let config = load_config_with_consent(&mut Loader::new(options))?;
    let request = build_request(&args)?;
    let relay = Relay::for_command(config)?;
    let session_id = match &args.resume {
        Some(run_id) => Some(
            relay.runs().find_session(run_id).await.with_context(|| format!("there is no run {run_id:?}"))?,
        ),
        None => args.session.clone(),
    };
    ensure!(
        args.resume.is_none() || session_id.as_deref().and_then(find_session_owner).is_none(),
        "that run belongs to a scoped token. Only its client can resume it"
    );
    let session = relay.open_session(session_id.as_deref()).await?;
    let is_terminal = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let (caller, messages) = Caller::new(CallerCapabilities {
        approval: is_terminal,
        progress: is_terminal,
        ..CallerCapabilities::default()
    });
    tokio::spawn(handle_caller_messages(messages));
    let (signal, admission) = (listen_for_stop_signal()?, relay.admission().clone());
    tokio::spawn(async move {
        signal.await;
        admission.cancel_all();
    });
    let sink: Option<OutputSink> = (!args.json).then(|| Box::new(write_output) as _);
    let (context, client, receipt) = (
        relay.create_context(session),
        RunClient { caller, sink, ..RunClient::default() },
        relay.runs().create_receipt(),
    );
    let report = match &args.resume {
        Some(run_id) => relay.runs().resume(context, run_id, request, client, &receipt).await?,
        None => relay.runs().run(context, Job::Script(request), client, &receipt).await,
    };
    receipt.complete();
    print_report(&report, args.json);
    relay.shut_down().await;
    Ok(ExitCode::from(report.meta.exit_code as u8))
}

fn build_request(args: &Args) -> anyhow::Result<RunRequest> {
    let read_stdin = || std::io::read_to_string(std::io::stdin()).context("cannot read stdin");
    let mut script_args = args.args.clone();
    let code = match (&args.eval, &args.file) {
        (Some(code), first) => {
            script_args.splice(0..0, first.iter().map(|first| first.to_string_lossy().into_owned()));
            Some(code.clone())
        }
        (None, Some(file)) if file.as_os_str() != "-" => {
            Some(std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?)
        }
        (None, Some(_)) => Some(read_stdin()?),
        (None, None) => None,
    };
    let stdin = if args.stdin { read_stdin()? } else { String::new() };
    Ok(RunRequest {
        code,
        stdin,
        args: script_args.into_iter().map(Into::into).collect(),
        ..RunRequest::default()
    })
}

fn print_report(report: &RunReport, as_json: bool) {
    if as_json {
        let mut object = json!(report.meta);
        object["output"] = json!(report.output);
        object["value"] = json!(report.value);
        object["error"] = json!(report.error);
        if let Some(notes) = &report.notes {
            object["notes"] = json!(notes);
        }
        return write_output(Stdout, &format!("{object}\n"));
    }
    for (stream, text) in [(Stdout, &report.value), (Stderr, &report.error), (Stderr, &report.notes)] {
        text.iter().for_each(|text| write_output(stream, &format!("{text}\n")));
    }
}

async fn handle_caller_messages(mut messages: mpsc::Receiver<CallerMessage>) {
    while let Some(message) = messages.recv().await {
        match message {
            CallerMessage::Progress { message, .. } => {
                message.iter().for_each(|message| write_output(Stderr, &format!("{message}\n")))
            }
            CallerMessage::Approve { request, reply } => {
                let decision = tokio::task::spawn_blocking(move || prompt_for_approval(&request)).await;
                let _ = reply.send(decision.unwrap_or(Decision::Decline));
            }
            CallerMessage::Elicit { .. } | CallerMessage::ListRoots { .. } => {}
        }
    }
}

fn prompt_for_approval(request: &ApprovalRequest) -> Decision {
    let saved_options =
        if request.can_save { "always allow this [t]ool, always allow this [s]erver, " } else { "" };
    eprint!("{}\nAllow? [y]es once, {saved_options}[N]o: ", request.describe());
    let line = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Decision::Once,
        "t" | "tool" => Decision::Tool,
        "s" | "server" => Decision::Server,
        _ => Decision::Decline,
    }
}
