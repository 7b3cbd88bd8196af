//! The `1mcp mcp` commands that manage upstream servers.

use std::process::ExitCode;

use onemcp_config::{Options, Scope, edit};

use super::scope::create_scope_parser;
use super::{add, import, list, servers};
use crate::cli::output::print_line;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a server, or copy a known one to another scope
    Add(add::Args),
    /// Remove a server
    #[command(alias = "rm")]
    Remove {
        name: String,
        /// Needed only if several scopes have the name
        #[arg(short, long, value_parser = create_scope_parser())]
        scope: Option<Scope>,
    },
    /// Turn a server off, and keep its entry
    Disable { name: String },
    /// Turn a disabled server on
    Enable { name: String },
    /// Show each server's scope, state and number of tools
    #[command(alias = "ls")]
    List(list::Args),
    /// Copy servers from Claude Code, Claude Desktop, Cursor, VS Code, Codex or Gemini CLI
    Import(import::Args),
    /// Fetch servers' tool lists again
    Refresh {
        /// Default: all
        names: Vec<String>,
    },
    /// Sign in to a server with OAuth
    Login {
        name: String,
        /// Only print the address to open
        #[arg(long)]
        no_browser: bool,
    },
    /// Delete a server's OAuth tokens
    Logout { name: String },
}

pub async fn run(command: Command, options: Options) -> anyhow::Result<ExitCode> {
    match command {
        Command::Add(args) => add::run(args, &options),
        Command::Remove { name, scope } => {
            for file in edit::remove(&options, &name, scope)? {
                print_line!("Removed {name} from {}.", file.display());
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Disable { ref name } | Command::Enable { ref name } => {
            let is_disabled = matches!(command, Command::Disable { .. });
            let file = edit::set_disabled(&options, name, is_disabled)?;
            print_line!("{} {name} in {}.", if is_disabled { "Disabled" } else { "Enabled" }, file.display());
            Ok(ExitCode::SUCCESS)
        }
        Command::List(args) => list::run(args, options).await,
        Command::Import(args) => import::run(args, &options),
        Command::Refresh { names } => servers::refresh(&names, options).await,
        Command::Login { name, no_browser } => servers::login(&name, !no_browser, options).await,
        Command::Logout { name } => servers::logout(&name, options).await,
    }
}
