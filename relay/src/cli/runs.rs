//! `1mcp runs`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use onemcp_cluster::{JetStreamRunStore, connect_state, find_local_cluster};
use onemcp_core::record::{RunHeader, RunRecord, RunStore, SqliteRunStore};
use onemcp_core::run::{describe_outcome, mark_if_interrupted};
use onemcp_protocol::journal::JournalEntry;
use onemcp_protocol::step::OutputStream::Stdout;
use onemcp_system::cluster_state::ClusterState;
use onemcp_system::time::format_timestamp;
use serde_json::{Value, json};

use super::output::{print_line, write_output};

#[derive(clap::Args)]
pub struct Args {
    /// Show this run, with all its calls
    id: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How many of the latest runs to list
    #[arg(short = 'n', long, default_value_t = 50, value_name = "COUNT")]
    limit: usize,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Args)]
pub struct StoreArgs {
    /// Use the cluster on these NATS servers
    #[arg(long, global = true, value_name = "URL", env = "ONEMCP_CLUSTER", hide_env_values = true)]
    cluster: Option<String>,
}

impl StoreArgs {
    /// Without `--cluster`, a replica that runs with this `home` decides, so that a revocation cannot miss it.
    pub async fn connect_shared_state(&self, home: &Path) -> anyhow::Result<Option<Arc<dyn ClusterState>>> {
        match self.cluster.clone().or_else(|| find_local_cluster(home)) {
            Some(urls) => connect_state(&urls).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn open(&self, home: &Path) -> anyhow::Result<Box<dyn RunStore>> {
        Ok(match &self.cluster {
            Some(urls) => Box::new(JetStreamRunStore::connect(urls).await?),
            None => Box::new(SqliteRunStore::new(home)),
        })
    }
}

pub async fn run(args: Args, home: &Path) -> anyhow::Result<()> {
    let store = args.store.open(home).await?;
    match &args.id {
        Some(run_id) => show_run(&*store, run_id, args.json).await,
        None => list_runs(&*store, args.limit, args.json).await,
    }
}

async fn list_runs(store: &dyn RunStore, max_count: usize, as_json: bool) -> anyhow::Result<()> {
    let mut headers = store.list_recent(max_count).await?;
    headers.reverse();
    for header in &mut headers {
        mark_if_interrupted(store, header).await;
    }
    if as_json {
        write_output(Stdout, &format!("{}\n", headers.iter().map(describe_header).collect::<Value>()));
        return Ok(());
    }
    let width = headers.iter().map(|header| header.summary.session.len()).fold("SESSION".len(), usize::max);
    print_line!(
        "{:24}  {:20}  {:17}  {:>5}  {:width$}  SCRIPT",
        "RUN",
        "STARTED",
        "STATUS",
        "CALLS",
        "SESSION"
    );
    for header in &headers {
        let (summary, status) = (&header.summary, header.status().as_str());
        let token = summary.token.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
        let (started, title) = (
            format_timestamp(summary.started_at),
            token + &onemcp_text::truncate_with_ellipsis(&summary.title, 60),
        );
        print_line!(
            "{:24}  {started:20}  {status:17}  {:>5}  {:width$}  {title}",
            summary.id,
            summary.calls,
            summary.session
        );
    }
    Ok(())
}

async fn show_run(store: &dyn RunStore, run_id: &str, as_json: bool) -> anyhow::Result<()> {
    let stored = store.read(run_id, true).await?;
    let mut stored = stored.with_context(|| format!("there is no run {run_id:?}. `1mcp runs` lists them"))?;
    let has_ended = stored.header.summary.ending.is_some();
    mark_if_interrupted(store, &mut stored.header).await;
    let record = RunRecord::parse(&stored)?;
    let detail = record.parse_ending()?.filter(|_| has_ended).map(|ending| ending.detail);
    let calls: Vec<_> = record.entries.iter().filter(|entry| entry.is_sent_call()).collect();
    if as_json {
        let mut object = describe_header(&stored.header);
        let describe = |call: &&JournalEntry| {
            let JournalEntry { name, arguments, .. } = call;
            json!({"name": name, "arguments": arguments, "sideEffect": call.has_side_effect(), "outcome": describe_outcome(call)})
        };
        object["calls"] = calls.iter().map(describe).collect();
        (object["code"], object["reply"]) =
            detail.map(|detail| (detail.code.into(), detail.text.into())).unwrap_or_default();
        write_output(Stdout, &format!("{object}\n"));
        return Ok(());
    }
    let summary = &stored.header.summary;
    let (status, started) = (stored.header.status().as_str(), format_timestamp(summary.started_at));
    let token = summary.token.as_ref().map(|name| format!(" by the token {name}")).unwrap_or_default();
    print_line!("Run {run_id}: {status}, started {started} in session {}{token}", summary.session);
    write_output(Stdout, &format!("\n{}\n\n", detail.as_ref().map_or(&summary.title, |detail| &detail.code)));
    for (index, call) in calls.iter().enumerate() {
        print_line!("{:>4}. {}({}) {}", index + 1, call.name, call.arguments, describe_outcome(call));
    }
    detail.iter().for_each(|detail| write_output(Stdout, &format!("\nReply:\n{}\n", detail.text)));
    Ok(())
}

fn describe_header(header: &RunHeader) -> Value {
    let (summary, ending) = (&header.summary, header.summary.ending.as_ref());
    json!({
        "id": summary.id,
        "status": header.status(),
                "session": summary.session,
        "token": summary.token,
        "startedAt": format_timestamp(summary.started_at),
        "durationMs": ending.map(|ending| ending.duration_ms),
        "exitCode": ending.map(|ending| ending.exit_code),
        "callCount": summary.calls,
        "title": summary.title,
    })
}
