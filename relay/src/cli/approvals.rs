//! `1mcp approvals`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, ensure};
use onemcp_core::broker::ApprovalStore;
use onemcp_core::record::{PendingApproval, RunStore, SavedApproval, list_pending_approvals};
use onemcp_protocol::console::Decision;
use onemcp_protocol::step::OutputStream::Stdout;
use serde_json::{Value, json};

use super::consent::confirm;
use super::output::{print_line, write_output};
use super::runs::StoreArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the lists as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Allow a waiting call
    Allow {
        /// An approval's ID, or a run's ID for all of its waiting calls
        id: String,
        /// Also allow the tool, or its whole server, from now on
        #[arg(long, value_name = "SCOPE", num_args = 0..=1, require_equals = true, default_missing_value = "tool")]
        always: Option<SavedScope>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Decline a waiting call
    Decline {
        /// An approval's ID, or a run's ID for all of its waiting calls
        id: String,
    },
    /// Remove a saved approval
    Revoke { id: String },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SavedScope {
    Tool,
    Server,
}

pub async fn run(args: Args, home: &Path) -> anyhow::Result<()> {
    let (runs, saved) = (
        args.store.open(home).await?,
        ApprovalStore::new(home, args.store.connect_shared_state(home).await?),
    );
    let (id, decision, needs_confirmation) = match args.command {
        None => return print_lists(&list_pending(&*runs).await?, &saved, args.json).await,
        Some(Command::Revoke { id }) => {
            let revoked = saved
                .revoke(&id)
                .await?
                .with_context(|| format!("there is no saved approval {id:?}. `1mcp approvals` lists them"))?;
            print_line!("Revoked the approval of {}.", format_saved_name(&revoked));
            return Ok(());
        }
        Some(Command::Decline { id }) => (id, Decision::Decline, false),
        Some(Command::Allow { id, always: None, yes }) => (id, Decision::Once, !yes),
        Some(Command::Allow { id, always: Some(SavedScope::Tool), yes }) => (id, Decision::Tool, !yes),
        Some(Command::Allow { id, always: Some(SavedScope::Server), yes }) => (id, Decision::Server, !yes),
    };
    let mut selected = list_pending(&*runs).await?;
    selected.retain(|approval| approval.id == id || approval.details.request.run == id);
    ensure!(!selected.is_empty(), "no approval {id:?} is waiting. `1mcp approvals` lists them");
    for approval in &selected {
        print_line!("{}", approval.details.request.describe());
        let is_saved = matches!(decision, Decision::Tool | Decision::Server);
        ensure!(
            !is_saved || approval.details.saved_approval.is_some(),
            "a narrower policy asks for this call each time. Leave out --always"
        );
    }
    if needs_confirmation {
        ensure!(io::stdin().is_terminal(), "there is no terminal to ask at. To allow this, pass --yes");
        ensure!(confirm("Allow this?")?, "nothing was allowed");
    }
    for approval in &selected {
        ensure!(
            saved.decide(&*runs, approval, decision).await?,
            "approval {} is no longer waiting",
            approval.id
        );
    }
    let verb = if decision == Decision::Decline { "Declined" } else { "Allowed" };
    print_line!("{verb}. Tell the agent to resume run {}.", selected[0].details.request.run);
    Ok(())
}

/// Lists the approvals of stopped runs. A run that is still executing is asking its client or its console.
async fn list_pending(runs: &dyn RunStore) -> anyhow::Result<Vec<PendingApproval>> {
    let mut stopped = Vec::new();
    for header in runs.list_open(None).await? {
        if header.summary.ending.is_some() || !runs.is_other_live_owner(&header.owner).await {
            stopped.push(header);
        }
    }
    list_pending_approvals(runs, &stopped).await
}

fn format_saved_name(approval: &SavedApproval) -> String {
    format!("{}.{}", approval.server, approval.tool.as_deref().unwrap_or("*"))
}

async fn print_lists(
    pending: &[PendingApproval],
    saved: &ApprovalStore,
    as_json: bool,
) -> anyhow::Result<()> {
    let saved = saved.list().await?;
    if as_json {
        let describe_pending = |PendingApproval { id, details }: &PendingApproval| {
            let request = &details.request;
            json!({"id": id, "run": request.run, "session": request.session, "token": request.token, "server": request.server, "tool": request.tool, "arguments": request.arguments})
        };
        let describe_saved = |approval: &SavedApproval| json!({"id": approval.compute_id(), "server": approval.server, "tool": approval.tool});
        let (pending, saved): (Value, Value) =
            (pending.iter().map(describe_pending).collect(), saved.iter().map(describe_saved).collect());
        write_output(Stdout, &format!("{}\n", json!({"pending": pending, "saved": saved})));
        return Ok(());
    }
    print_line!("Waiting:{}", if pending.is_empty() { " none" } else { "" });
    for PendingApproval { id, details } in pending {
        print_line!("  {id}  {} (run {})", details.request.describe(), details.request.run);
    }
    print_line!("Saved:{}", if saved.is_empty() { " none" } else { "" });
    for approval in &saved {
        print_line!("  {}  {}", approval.compute_id(), format_saved_name(approval));
    }
    Ok(())
}
