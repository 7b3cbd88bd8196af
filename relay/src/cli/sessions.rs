//! `1mcp sessions`.

use std::path::Path;

use anyhow::{anyhow, ensure};
use onemcp_config::Options;
use onemcp_core::record::SqliteRunStore;
use onemcp_core::session::{DiskSessionStore, SessionStore};

use super::output::print_line;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Delete a session and its files
    #[command(alias = "rm")]
    Remove { name: String },
}

/// Removes a session's files and the records of its runs. Returns false if it had no files.
pub async fn remove_session(home: &Path, id: &str) -> anyhow::Result<bool> {
    SqliteRunStore::new(home).remove_session(id).await?;
    Ok(DiskSessionStore::new(home).remove(id)?)
}

pub async fn run(command: Option<Command>, options: &Options) -> anyhow::Result<()> {
    let store = DiskSessionStore::new(&options.home);
    if let Some(Command::Remove { name }) = command {
        ensure!(
            remove_session(&options.home, &name).await?,
            "there is no session {name:?}. `1mcp sessions` lists them"
        );
        print_line!("Removed the session {name}.");
        return Ok(());
    }
    let ids = store.list_ids()?;
    let width = ids.iter().map(String::len).fold("SESSION".len(), usize::max);
    print_line!("{:width$}  {:>7}  {:>12}", "SESSION", "FILES", "BYTES");
    for id in ids {
        let files = store.create_files(&id).list().await.map_err(|error| anyhow!("session {id}: {error}"))?;
        let byte_count: u64 = files.iter().map(|(_, size)| size).sum();
        print_line!("{id:width$}  {:>7}  {byte_count:>12}", files.len());
    }
    Ok(())
}
