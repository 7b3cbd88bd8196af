//! `1mcp mcp add`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use onemcp_config::edit::{self, NewEntry};
use onemcp_config::{Loader, Options, Scope, ServerEntry, SkipReason};
use onemcp_text::escape_unprintable;

use crate::cli::output::print_line;

#[derive(clap::Args)]
pub struct Args {
    /// What scripts call the server
    name: String,
    /// An http(s) address. With a command too, the server is self-hosted
    // A list, so that a command given without `--` reaches our error message instead of clap's.
    url: Vec<String>,
    /// The program to start, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    #[arg(short, long, default_value = "project", value_parser = super::scope::create_scope_parser())]
    scope: Scope,
    /// The path or URL of an OpenAPI document. A URL argument then overrides its base URL
    #[arg(long, value_name = "SOURCE", conflicts_with_all = ["command", "transport"])]
    openapi: Option<String>,
    /// Default: inferred from the URL and the command
    #[arg(short, long, visible_alias = "type", value_name = "stdio|http|sse")]
    transport: Option<String>,
    /// A variable for the program. K alone passes on the relay's own
    #[arg(short, long, value_name = "K=V")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(short = 'H', long, value_name = "K: V")]
    header: Vec<String>,
    /// Tells the model what the server is for
    #[arg(long)]
    description: Option<String>,
    /// Replace the scope's entry of this name
    #[arg(short, long)]
    force: bool,
}

pub fn run(args: Args, options: &Options) -> anyhow::Result<ExitCode> {
    let (name, scope) = (args.name.as_str(), args.scope);
    let is_copy = args.url.is_empty() && args.command.is_empty() && args.openapi.is_none();
    let (mut entry, relative_to) = if is_copy {
        find_existing_entry(&args, options)?
    } else {
        (build_entry(&args)?, options.cwd.clone())
    };
    // These are parsed here and not by clap, whose errors would print the value.
    entry.env.extend(edit::parse_variables(args.env.iter().map(String::as_str)));
    entry.headers.extend(edit::parse_headers(args.header.iter().map(String::as_str))?);
    entry.description = args.description.clone().or(entry.description);
    entry.kind = args.transport.clone().or(entry.kind);
    ensure!(
        args.env.is_empty() || entry.command.is_some(),
        "-e is for a program. A URL takes -H 'Name: value'"
    );
    ensure!(
        args.header.is_empty() || entry.url.is_some() || entry.openapi.is_some(),
        "-H is for a URL. A program takes -e NAME=value"
    );

    let new_entry = NewEntry {
        name,
        entry: &entry,
        scope,
        relative_to: &relative_to,
        replace: args.force,
        consent: true,
    };
    let (file, changed) = edit::add_server(options, new_entry)?;
    print_line!(
        "{} {name} {} {}.",
        if changed { "Added" } else { "Found" },
        if changed { "to" } else { "already in" },
        file.display()
    );
    if scope == Scope::Project && entry.contains_secret() {
        print_line!(
            "That file is tracked by git, and the entry contains a secret. Replace the secret with '${{NAME}}', or use -s local."
        );
    }
    let config =
        Loader::new(options.clone()).load().context("the entry is saved, but the config has an error")?;
    if let Some(shadowed) = config.shadowed.iter().find(|entry| entry.name == name && entry.source == file) {
        print_line!(
            "It has no effect here, since {} has a server of that name.",
            shadowed.shadowed_by.display()
        );
    }
    for skipped in config.skipped_servers.iter().filter(|entry| entry.name == name && entry.source == file) {
        print_line!("{}", skipped.reason);
    }
    Ok(ExitCode::SUCCESS)
}

fn build_entry(args: &Args) -> anyhow::Result<ServerEntry> {
    let is_url = |argument: &String| argument.starts_with("http://") || argument.starts_with("https://");
    ensure!(
        args.url.len() <= 1 && args.url.iter().all(|url| url.contains("://") || url.starts_with("${")),
        "a URL starts with http:// or https://, and a command goes after --, as in: 1mcp mcp add NAME -- npx -y some-server"
    );
    let (url, command) = match args.command.as_slice() {
        [only] if is_url(only) => (Some(only.clone()), &[][..]),
        command => (args.url.first().cloned(), command),
    };
    let kind = (command.is_empty() && args.openapi.is_none())
        .then(|| if url.iter().any(|url| url.ends_with("/sse")) { "sse" } else { "http" });
    Ok(ServerEntry {
        // Claude Code, which may share the file, does not infer a URL's type.
        kind: kind.map(str::to_owned),
        command: command.first().cloned(),
        args: command.iter().skip(1).cloned().collect(),
        url,
        openapi: args.openapi.clone(),
        ..ServerEntry::default()
    })
}

/// Returns the entry of the same name in another scope, and the base directory of its relative paths.
fn find_existing_entry(args: &Args, options: &Options) -> anyhow::Result<(ServerEntry, PathBuf)> {
    let mut entries = edit::list_entries(options)?;
    entries.retain(|located| located.name == args.name);
    let in_other_scope = entries.iter().rfind(|located| located.scope != args.scope);
    let located = in_other_scope.or(entries.last()).with_context(|| {
        let name = escape_unprintable(&args.name);
        format!("no server is named {name}, so there is nothing to copy. Give a URL, or a command after --")
    })?;
    let config = Loader::new(options.clone()).load()?;
    let needs_consent = |kind, name: &str| kind == SkipReason::NeedsConsent && name == args.name;
    // Copying grants consent, so first show an entry that the user has not yet consented to.
    if config.skipped_servers.iter().any(|entry| needs_consent(entry.kind, &entry.name)) {
        print_line!("{} {}", args.name, located.entry.describe_in_full());
    }
    let mut directory = located.file.clone();
    directory.pop();
    Ok((located.entry.clone(), directory))
}
