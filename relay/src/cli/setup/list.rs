//! `1mcp mcp list`.

use std::path::Path;
use std::process::ExitCode;

use futures::future::join_all;
use onemcp_config::{Config, Loader, Options, Scope};
use onemcp_upstream::{State, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::servers::NO_SERVERS;
use crate::cli::output::print_line;

/// Caps `relay.serverStartMs`, so that one slow server does not block the listing.
const MAX_START_MS: u64 = 10_000;

const SLOW_START_HINT: &str =
    "A server's first start may have to download it. `1mcp doctor` waits for longer, and shows its output.";

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One server entry. Command lines and URLs are omitted because they can contain secrets.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServerRow<'a> {
    name: &'a str,
    scope: Scope,
    source: &'a Path,
    state: Value,
    transport: Option<&'static str>,
    tools: Option<usize>,
    error: Option<&'a str>,
    shadowed_by: Option<&'a Path>,
}

impl<'a> ServerRow<'a> {
    fn new(name: &'a str, scope: Scope, source: &'a Path, state: Value) -> Self {
        Self { name, scope, source, state, transport: None, tools: None, error: None, shadowed_by: None }
    }
}

pub async fn run(args: Args, options: Options) -> anyhow::Result<ExitCode> {
    let mut config = Loader::new(options).load()?;
    config.relay.server_start_ms = config.relay.server_start_ms.min(MAX_START_MS);
    let upstreams = super::servers::create_upstreams(&config);
    let listings =
        join_all(config.servers.iter().map(|server| upstreams.wait_for_listing(&server.name))).await;
    let mut statuses = upstreams.list_statuses();
    upstreams.shutdown().await;
    for (server, listing) in config.servers.iter().zip(listings) {
        if let Some(status) = statuses.iter_mut().find(|status| status.name == server.name) {
            // The timeout message names `serverStartMs`, which this command has overridden.
            let failure = listing.err().filter(|_| status.state != State::Starting);
            status.error = failure.map(|error| error.message).or(status.error.take());
        }
    }

    let rows = build_rows(&config, &statuses);
    if args.json {
        let pending = config
            .pending
            .iter()
            .map(|pending| json!({"source": pending.source, "subject": pending.subject}));
        let report = json!({"servers": serde_json::to_value(rows)?, "pending": pending.collect::<Value>(), "warnings": config.warnings});
        std::io::Write::write_all(&mut std::io::stdout(), format!("{report:#}\n").as_bytes())?;
    } else {
        print_table(&rows, &config);
    }
    Ok(ExitCode::SUCCESS)
}

fn build_rows<'a>(config: &'a Config, statuses: &'a [Status]) -> Vec<ServerRow<'a>> {
    let usable = config.servers.iter().filter_map(|server| {
        let status = statuses.iter().find(|status| status.name == server.name)?;
        Some(ServerRow {
            transport: Some(server.transport.kind()),
            tools: status.tools,
            error: status.error.as_deref(),
            ..ServerRow::new(&server.name, server.scope, &server.source, json!(status.state))
        })
    });
    let skipped = config.skipped_servers.iter().map(|entry| ServerRow {
        error: Some(&entry.reason),
        ..ServerRow::new(&entry.name, entry.scope, &entry.source, json!(entry.kind))
    });
    let shadowed = config.shadowed.iter().map(|entry| ServerRow {
        shadowed_by: Some(&entry.shadowed_by),
        ..ServerRow::new(&entry.name, entry.scope, &entry.source, json!("shadowed"))
    });
    let mut rows: Vec<_> = usable.chain(skipped).chain(shadowed).collect();
    rows.sort_by_key(|row| row.name);
    rows
}

fn print_table(rows: &[ServerRow], config: &Config) {
    let relative_path =
        |path: &Path| path.strip_prefix(&config.project_dir).unwrap_or(path).display().to_string();
    let width = rows.iter().map(|row| row.name.chars().count()).fold("NAME".len(), usize::max);
    let print_row = |[name, scope, transport, state, tools, file]: [&str; 6]| {
        print_line!("{name:width$}  {scope:7}  {transport:11}  {state:14}  {tools:>5}  {file}");
    };
    if rows.is_empty() {
        print_line!("{NO_SERVERS}");
    } else {
        print_row(["NAME", "SCOPE", "TRANSPORT", "STATE", "TOOLS", "FILE"]);
    }
    for row in rows {
        let tools = row.tools.map_or("-".into(), |count| count.to_string());
        let file = relative_path(row.source)
            + &row.shadowed_by.map(|by| format!(" (by {})", relative_path(by))).unwrap_or_default();
        let state = row.state.as_str().unwrap_or_default();
        print_row([row.name, &row.scope.to_string(), row.transport.unwrap_or("-"), state, &tools, &file]);
    }
    // A disabled server needs no explanation, and the consent notice covers all that need consent.
    let with_errors = rows.iter().filter(|row| row.state != "disabled" && row.state != "needs-consent");
    let slow = rows.iter().any(|row| row.state == "starting").then_some(SLOW_START_HINT);
    let notice = config.consent_notice();
    for note in with_errors
        .filter_map(|row| row.error)
        .chain(slow)
        .chain(config.warnings.iter().chain(&notice).map(String::as_str))
    {
        print_line!("");
        note.lines().for_each(|line| print_line!("{line}"));
    }
}
