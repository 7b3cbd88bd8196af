//! `1mcp mcp refresh`, `login` and `logout`.

use std::process::ExitCode;

use anyhow::{anyhow, bail};
use futures::future::join_all;
use onemcp_config::{Config, Loader, Options, edit};
use onemcp_upstream::{Settings, Upstreams};

use crate::cli::consent::load_config_with_consent;
use crate::cli::output::print_line;

pub(super) const NO_SERVERS: &str =
    "No servers are configured. Add some with `1mcp mcp add` or `1mcp mcp import`.";

/// Creates a pool that starts each server on first use.
pub(super) fn create_upstreams(config: &Config) -> Upstreams {
    let upstreams = Upstreams::new(&config.home, Settings { probe: false, ..Settings::from(config) });
    upstreams.configure(&config.servers, config.secrets());
    upstreams
}

/// Loads the config, and fails unless each of `names` is a usable server.
fn load_config_for_servers(names: &[impl AsRef<str>], options: Options) -> anyhow::Result<Config> {
    let config = load_config_with_consent(&mut Loader::new(options))?;
    let usable = || config.servers.iter().map(|server| server.name.as_str());
    if let Some(name) = names.iter().map(AsRef::as_ref).find(|name| !usable().any(|usable| usable == *name)) {
        match config.skipped_servers.iter().find(|entry| entry.name == name) {
            Some(entry) => bail!("{}", entry.reason),
            None => bail!(edit::unknown_server_error(name, usable())),
        }
    }
    Ok(config)
}

pub async fn refresh(names: &[String], options: Options) -> anyhow::Result<ExitCode> {
    let config = load_config_for_servers(names, options)?;
    let upstreams = &create_upstreams(&config);
    let selected = config
        .servers
        .iter()
        .map(|server| &server.name)
        .filter(|name| names.is_empty() || names.contains(name));
    let successes = join_all(selected.map(|name| async move {
        let listing = upstreams.refresh(name).await;
        match &listing {
            Ok(listing) => {
                print_line!("{name}: {} tools", listing.tools.len());
                for (operation, reason) in &listing.unsupported {
                    print_line!("  {operation} is not supported: {reason}.");
                }
            }
            Err(error) => error.message.lines().for_each(|line| print_line!("{line}")),
        }
        listing.is_ok()
    }))
    .await;
    upstreams.shutdown().await;
    if names.is_empty() {
        config.skipped_servers.iter().for_each(|entry| print_line!("{}", entry.reason));
    }
    if successes.is_empty() && config.skipped_servers.is_empty() {
        print_line!("{}", NO_SERVERS);
    }
    Ok(if successes.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub async fn login(name: &str, open_browser: bool, options: Options) -> anyhow::Result<ExitCode> {
    let upstreams = create_upstreams(&load_config_for_servers(&[name], options)?);
    let show_url = |url: &str| {
        print_line!("To sign in to {name}, open {url}");
        if open_browser && std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            // The URL is already printed, so a failure to open a browser is harmless.
            let _ = open::that_detached(url);
        }
    };
    let result = upstreams.login(name, show_url).await;
    upstreams.shutdown().await;
    result.map_err(|error| anyhow!(error.message))?;
    print_line!("Signed in to {name}.");
    Ok(ExitCode::SUCCESS)
}

pub async fn logout(name: &str, options: Options) -> anyhow::Result<ExitCode> {
    let upstreams = create_upstreams(&load_config_for_servers(&[name], options)?);
    let had_tokens = upstreams.logout(name).await;
    upstreams.shutdown().await;
    match had_tokens.map_err(|error| anyhow!(error.message))? {
        true => print_line!("Signed out of {name}."),
        false => print_line!("Not signed in to {name}."),
    }
    Ok(ExitCode::SUCCESS)
}
