//! `1mcp mcp import`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use onemcp_config::edit::{self, NewEntry};
use onemcp_config::import::{Client, ImportedEntry, read_entries};
use onemcp_config::{Loader, Options, Scope};
use onemcp_text::fold_name;

use crate::cli::output::print_line;

#[derive(clap::Args)]
pub struct Args {
    /// claude-code, claude-desktop, cursor, vscode, codex, gemini, or a file of theirs. Default: all that are found
    #[arg(value_name = "CLIENT|FILE")]
    from: Vec<String>,
    /// Default: the scope that matches the source file's
    #[arg(short, long, value_parser = super::scope::create_scope_parser())]
    scope: Option<Scope>,
    /// Replace entries of the same name
    #[arg(short, long)]
    force: bool,
    /// Only show what is found
    #[arg(short = 'n', long)]
    dry_run: bool,
}

pub fn run(args: Args, options: &Options) -> anyhow::Result<ExitCode> {
    let files = find_source_files(&args.from, &options.cwd)?;
    let (mut entry_count, mut failed) = (0, false);
    for (file, scope) in &files {
        for imported in read_entries(file, *scope, &options.cwd).unwrap_or_else(|error| vec![Err(error)]) {
            entry_count += 1;
            if let Err(error) = imported
                .map_err(anyhow::Error::from)
                .and_then(|imported| import_entry(&imported, &args, options))
            {
                print_line!("Skipped: {error}");
                failed = true;
            }
        }
    }
    if entry_count == 0 {
        print_line!("Found no servers in:");
        files.iter().for_each(|(file, _)| print_line!("  {}", file.display()));
    } else if !args.dry_run {
        print_line!("The clients' own files are unchanged. Once 1mcp works, remove these servers there.");
        Loader::new(options.clone()).load()?.consent_notice().inspect(|notice| print_line!("{notice}"));
    }
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn find_source_files(from: &[String], cwd: &Path) -> anyhow::Result<Vec<(PathBuf, Scope)>> {
    if from.is_empty() {
        return Ok(Client::ALL.iter().flat_map(|client| client.files(cwd)).collect());
    }
    let mut files = Vec::new();
    for source in from {
        if let Some(client) =
            Client::ALL.iter().find(|client| fold_name(&client.to_string()) == fold_name(source))
        {
            files.extend(client.files(cwd));
        } else {
            let clients = Client::ALL.map(|client| client.to_string()).join(", ");
            ensure!(cwd.join(source).exists(), "{source:?} is neither a file nor one of {clients}");
            files.push((cwd.join(source), Scope::User));
        }
    }
    Ok(files)
}

fn import_entry(imported: &ImportedEntry, args: &Args, options: &Options) -> anyhow::Result<()> {
    let ImportedEntry { name, entry, file, notes, .. } = imported;
    let scope =
        args.scope.unwrap_or(if options.explicit.is_some() { Scope::Project } else { imported.scope });
    // A client's file in the project directory may come from a cloned repository, so it needs consent too.
    let consent = imported.scope != Scope::Project;
    ensure!(
        consent || scope != Scope::User,
        "{name} in {} belongs to this project, and the user scope needs no consent. Import it without -s, then copy it with `1mcp mcp add`.",
        file.display()
    );
    if args.dry_run {
        print_line!("Would import {name} from {} to the {scope} scope.", file.display());
    } else {
        let new_entry =
            NewEntry { name, entry, scope, relative_to: &options.cwd, replace: args.force, consent };
        match edit::add_server(options, new_entry)? {
            (to, true) => print_line!("Imported {name} from {} to {}.", file.display(), to.display()),
            (to, false) => print_line!("{name} is already in {}.", to.display()),
        }
    }
    notes.iter().for_each(|note| print_line!("  {name}: {note}"));
    if scope == Scope::Project && entry.contains_secret() {
        print_line!(
            "  {name}: it contains a secret, and the project's file is tracked by git. Replace the secret with \"${{NAME}}\"."
        );
    }
    Ok(())
}
