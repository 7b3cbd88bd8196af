//! Asks the user for consent to a project config.

use std::io::{self, IsTerminal, Write};

use onemcp_config::{Config, Loader};
use onemcp_text::escape_unprintable;

/// Loads the config. If part of it needs consent and stdin is a terminal, asks the user once.
pub fn load_config_with_consent(loader: &mut Loader) -> anyhow::Result<Config> {
    let config = loader.load()?;
    if config.pending.is_empty() || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(config);
    }
    print_pending_consent(&config, &mut io::stderr())?;
    if !confirm_consent()? {
        return Ok(config);
    }
    loader.grant_consent(&config)?;
    Ok(loader.load()?)
}

/// Prints every pending item in full, since truncation could hide a harmful argument.
pub fn print_pending_consent(config: &Config, writer: &mut impl Write) -> io::Result<()> {
    for group in config.pending.chunk_by(|a, b| a.source == b.source) {
        writeln!(writer, "{} asks for:", escape_unprintable(&group[0].source.to_string_lossy()))?;
        for pending in group {
            writeln!(writer, "  {}: {}", pending.subject, pending.detail)?;
        }
    }
    Ok(())
}

pub fn confirm_consent() -> io::Result<bool> {
    confirm("Allow all of this?")
}

pub fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
}
