//! `1mcp tools`, `types` and `key`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use onemcp_config::{Loader, Options};
use onemcp_core::tools::ToolView;
use onemcp_protocol::step::OutputStream;
use onemcp_vfs::Generated;

use super::consent::load_config_with_consent;
use super::output::write_output;
use crate::keys::load_signer;
use crate::relay::Relay;

/// Waits for every server, so that the command's output is complete.
async fn start_relay(options: Options) -> anyhow::Result<(Relay, Arc<ToolView>)> {
    let relay = Relay::for_command(load_config_with_consent(&mut Loader::new(options))?)?;
    let view = relay.create_tool_view(relay.open_session(None).await?);
    view.wait_for_servers("", || false).await;
    Ok((relay, view))
}

pub async fn search_tools(query: &str, options: Options) -> anyhow::Result<()> {
    let (relay, view) = start_relay(options).await?;
    write_output(OutputStream::Stdout, &format!("{}\n", view.search(query, None).await));
    relay.shut_down().await;
    Ok(())
}

pub async fn write_types(directory: &Path, options: Options) -> anyhow::Result<()> {
    let (relay, view) = start_relay(options).await?;
    relay.shut_down().await;
    let names = view.names();
    let write_stubs = || {
        std::fs::create_dir_all(directory)?;
        names
            .iter()
            .try_for_each(|name| std::fs::write(directory.join(name), view.text(name).unwrap_or_default()))
    };
    write_stubs().with_context(|| format!("cannot write to {}", directory.display()))?;
    println!("Wrote {} files to {}.", names.len(), directory.display());
    for notice in view.describe_unavailable_servers() {
        write_output(OutputStream::Stderr, &format!("{notice}\n"));
    }
    Ok(())
}

/// Finds the key as `serve` does, since that is the key a page must pin.
pub fn print_public_key(options: Options) -> anyhow::Result<()> {
    let config = Loader::new(Options { trust_default_file: true, ..options }).load()?;
    println!("{}", load_signer(&config.signing_key_path)?.public_key());
    Ok(())
}
