//! `1mcp token`.

use std::path::Path;

use anyhow::ensure;
use onemcp_core::tokens::{Token, TokenStore, parse_lifetime_ms};
use onemcp_system::time::format_timestamp;
use serde_json::{Value, json};

use super::output::print_line;
use super::runs::StoreArgs;
use crate::keys::ApiToken;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a token for the MCP routes, and print it this once
    Create {
        name: String,
        /// A glob over `server.tool` that the token may call. Default: every tool
        #[arg(long, value_name = "GLOB")]
        allow: Vec<String>,
        /// Its lifetime, such as 30d, 12h, 15m or 10s. Default: unlimited
        #[arg(long, value_name = "DURATION", value_parser = parse_lifetime_ms)]
        expires: Option<u64>,
    },
    /// List the scoped tokens
    #[command(alias = "ls")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Revoke a scoped token, and stop its runs
    Revoke { name: String },
}

pub async fn run(args: Args, home: &Path) -> anyhow::Result<()> {
    let Some(command) = args.command else {
        println!("{}", ApiToken::load(home)?.reveal());
        return Ok(());
    };
    let store = TokenStore::new(home, args.store.connect_shared_state(home).await?);
    match command {
        Command::Create { name, allow, expires } => {
            println!("{}", store.create(&name, &allow, expires).await?)
        }
        Command::List { json } => print_tokens(&store.list().await?, json),
        Command::Revoke { name } => {
            ensure!(store.revoke(&name).await?, "there is no token {name:?}. `1mcp token list` shows them");
            print_line!("Revoked the token {name}.");
        }
    }
    Ok(())
}

fn print_tokens(tokens: &[Token], as_json: bool) {
    if as_json {
        let describe = |token: &Token| {
            let (created_at, expires_at) =
                (format_timestamp(token.created_at), token.expires_at.map(format_timestamp));
            json!({"name": token.name, "allow": token.allow, "createdAt": created_at, "expiresAt": expires_at})
        };
        return println!("{}", tokens.iter().map(describe).collect::<Value>());
    }
    let width = tokens.iter().map(|token| token.name.len()).fold("TOKEN".len(), usize::max);
    print_line!("{:width$}  {:20}  ALLOWS", "TOKEN", "EXPIRES");
    for token in tokens {
        let expiry = match token.expires_at {
            _ if token.is_expired() => "expired".into(),
            time => time.map_or("never".into(), format_timestamp),
        };
        print_line!("{:width$}  {expiry:20}  {}", token.name, token.allow.join(" "));
    }
}
