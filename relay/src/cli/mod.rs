//! The command line.

mod approvals;
mod consent;
mod inspect;
mod output;
mod run;
mod runs;
mod serve;
mod sessions;
mod setup;
mod signal;
mod tokens;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use onemcp_config::{Options, Overrides};

use crate::telemetry::{LogFormat, start_telemetry};

/// Reserved address space per thread. It lets the compiler parse an ordinary script without growing the stack.
const STACK_BYTES: usize = 16 << 20;

/// Gives an agent four tools in place of all its MCP servers' tools: it searches for the ones it
/// needs, and chains them in a sandboxed script.
#[derive(Parser)]
#[command(name = "1mcp", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Use this config file, instead of searching the working directory
    #[arg(short, long, global = true, value_name = "PATH")]
    config: Option<PathBuf>,
    /// A run's time limit
    #[arg(long, global = true, value_name = "MS", value_parser = create_positive_parser(), help_heading = "Limits")]
    timeout: Option<u64>,
    /// A run's memory limit
    #[arg(long, global = true, value_name = "MB", value_parser = create_positive_parser(), help_heading = "Limits")]
    max_memory: Option<u64>,
    /// A run's limit on output and return value size
    #[arg(long, global = true, value_name = "BYTES", value_parser = create_positive_parser(), help_heading = "Limits")]
    max_stdout: Option<u64>,
    /// The format of the log on stderr
    #[arg(long, global = true, env = "ONEMCP_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Write 1mcp.config.json with safe defaults
    Init(setup::init::Args),
    /// Serve MCP over HTTP, with the console and browser execution
    Serve(serve::HttpArgs),
    /// Serve MCP over stdio, or manage upstream servers
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Run one script, and exit with its exit code
    Run(run::Args),
    /// List the latest runs, or show one with all its calls
    Runs(runs::Args),
    /// List, allow, decline or revoke approvals
    Approvals(approvals::Args),
    /// Search the servers' tools
    Tools {
        /// What the tool does, or a server's name
        query: Vec<String>,
    },
    /// Write the tools' TypeScript stubs to a directory, for an editor
    Types { dir: PathBuf },
    /// Consent to the config in this directory
    Trust(setup::trust::Args),
    /// List the stored sessions, or remove one
    Sessions {
        #[command(subcommand)]
        command: Option<sessions::Command>,
    },
    /// Print the API token, or manage scoped tokens
    Token(tokens::Args),
    /// Print the public key that verifies capsules
    Key,
    /// Check the setup and explain how to fix each problem
    Doctor(setup::doctor::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum McpCommand {
    /// Serve MCP over stdio
    Serve(serve::StdioArgs),
    #[command(flatten)]
    Setup(setup::mcp::Command),
}

fn create_positive_parser() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(1..)
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    run_cli(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("1mcp: {error:#}");
        ExitCode::FAILURE
    })
}

fn run_cli(cli: Cli) -> anyhow::Result<ExitCode> {
    let serves_http = matches!(cli.command, Command::Serve(_));
    let options = Options {
        home: onemcp_config::find_home_dir()?,
        cwd: std::env::current_dir()?,
        inline: std::env::var("ONEMCP_CONFIG_JSON").ok().filter(|_| cli.config.is_none()),
        explicit: cli.config,
        trust_default_file: serves_http,
        overrides: Overrides {
            timeout_ms: cli.timeout,
            mem_mb: cli.max_memory,
            stdout_bytes: cli.max_stdout,
        },
    };
    let _telemetry = start_telemetry(serves_http, cli.log_format)?;
    // A single thread has the lowest latency for one client. Long engine steps run on the blocking pool.
    let mut builder = if serves_http {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = builder.enable_all().thread_stack_size(STACK_BYTES).build()?;
    let result = runtime.block_on(dispatch_command(cli.command, options));
    // A thread may still be reading stdin.
    runtime.shutdown_background();
    result
}

async fn dispatch_command(command: Command, options: Options) -> anyhow::Result<ExitCode> {
    #[cfg(unix)]
    signal::ignore_file_size_signal()?;
    match command {
        Command::Init(args) => return setup::init::run(args, options).await,
        Command::Mcp(McpCommand::Setup(command)) => return setup::mcp::run(command, options).await,
        Command::Trust(args) => return setup::trust::run(args, options).await,
        Command::Doctor(args) => return setup::doctor::run(args, options).await,
        Command::Run(args) => return run::run(args, options).await,
        Command::Serve(args) => serve::serve_over_http(args, options).await?,
        Command::Mcp(McpCommand::Serve(args)) => serve::serve_over_stdio(args, options).await?,
        Command::Runs(args) => runs::run(args, &options.home).await?,
        Command::Approvals(args) => approvals::run(args, &options.home).await?,
        Command::Tools { query } => inspect::search_tools(&query.join(" "), options).await?,
        Command::Types { dir } => inspect::write_types(&dir, options).await?,
        Command::Sessions { command } => sessions::run(command, &options).await?,
        Command::Token(args) => tokens::run(args, &options.home).await?,
        Command::Key => inspect::print_public_key(options)?,
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "1mcp", &mut std::io::stdout())
        }
    }
    Ok(ExitCode::SUCCESS)
}
