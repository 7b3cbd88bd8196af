//! `1mcp trust`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::ensure;
use onemcp_config::{Loader, Options};

use crate::cli::consent::{confirm_consent, print_pending_consent};
use crate::cli::output::print_line;

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Only show what waits for consent, and exit with 1 if anything does
    #[arg(long, conflicts_with = "yes")]
    check: bool,
    /// Withdraw all consent to this directory's config
    #[arg(long, conflicts_with_all = ["yes", "check"])]
    revoke: bool,
}

pub async fn run(args: Args, options: Options) -> anyhow::Result<ExitCode> {
    let mut loader = Loader::new(options).without_implicit_trust();
    if args.revoke {
        loader.revoke_consent()?;
        print_line!("Consent is withdrawn.");
        return Ok(ExitCode::SUCCESS);
    }
    let config = loader.load()?;
    if config.pending.is_empty() {
        // Record consent anyway, so that a later change to the file cannot silently remove a current restriction.
        if !args.check && config.files.iter().any(|file| file.starts_with(&config.project_dir)) {
            loader.grant_consent(&config)?;
        }
        print_line!("Nothing in {} waits for consent.", config.project_dir.display());
        return Ok(ExitCode::SUCCESS);
    }
    let is_interactive = !args.yes && !args.check && io::stdin().is_terminal();
    if is_interactive {
        print_pending_consent(&config, &mut io::stderr())?;
    } else {
        print_pending_consent(&config, &mut io::stdout())?;
    }
    if args.check || (is_interactive && !confirm_consent()?) {
        return Ok(ExitCode::FAILURE);
    }
    ensure!(
        is_interactive || args.yes,
        "there is no terminal to ask at. To consent to all of this, pass --yes"
    );
    loader.grant_consent(&config)?;
    print_line!("Allowed. A running relay reloads the config automatically.");
    Ok(ExitCode::SUCCESS)
}
