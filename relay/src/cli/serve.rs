//! `1mcp serve` and `1mcp mcp serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::FutureExt;
use onemcp_cluster::{Cluster, Identity};
use onemcp_config::{Loader, Options};
use onemcp_core::session::{DEFAULT_SESSION, derive_directory_session_id};
use onemcp_system::fs::write_private;
use serde_json::json;
use tokio::net::TcpListener;

use super::consent::load_config_with_consent;
use super::sessions::remove_session;
use super::signal::listen_for_stop_signal;
use crate::http::{HttpOptions, serve_http};
use crate::keys::{ApiToken, load_signer};
use crate::mcp::serve_stdio;
use crate::relay::Relay;

#[derive(clap::Args)]
pub struct HttpArgs {
    /// The port; 0 picks a free one
    #[arg(short, long, default_value_t = 7888)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_parser = parse_bind_address)]
    bind: IpAddr,
    /// Do not serve the console
    #[arg(long)]
    no_ui: bool,
    /// Open the console in a browser, signed in
    #[arg(long, conflicts_with = "no_ui")]
    open: bool,
    /// Do not require the API token (loopback only)
    #[arg(long)]
    no_auth: bool,
    /// Join other relays through these NATS servers, separated by commas
    #[arg(long, value_name = "URL", env = "ONEMCP_CLUSTER", hide_env_values = true)]
    cluster: Option<String>,
    /// Stop when stdin closes, as it does when the parent process ends
    #[arg(long)]
    exit_with_stdin: bool,
}

#[derive(clap::Args)]
pub struct StdioArgs {
    /// Use this named session instead of the working directory's own
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Use a session that ends with the process
    #[arg(long, conflicts_with = "session")]
    ephemeral: bool,
}

fn parse_bind_address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}

pub async fn serve_over_http(args: HttpArgs, options: Options) -> anyhow::Result<()> {
    ensure!(
        !args.no_auth || args.bind.is_loopback(),
        "--no-auth works on loopback only, and --bind is {}",
        args.bind
    );
    // Each attached browser and each waiting client holds a descriptor.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let mut loader = Loader::new(options);
    let config = load_config_with_consent(&mut loader)?;
    let token = ApiToken::load(&config.home)?;
    let address = SocketAddr::new(args.bind, args.port);
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}. Try another --port"))?;
    let cluster = match &args.cluster {
        Some(urls) => {
            let public_key = load_signer(&config.signing_key_path)?.public_key();
            let identity = Identity::new(token.fingerprint(), public_key, &config.relay.trusted_keys);
            Some(Cluster::join(urls, identity, &config.home).await?)
        }
        None => None,
    };
    let (home, token_text) = (config.home.clone(), token.reveal().to_owned());
    let relay = Relay::for_serving(config, loader, cluster)?;
    let options = HttpOptions {
        address: listener.local_addr()?,
        requires_token: !args.no_auth,
        serves_console: !args.no_ui,
    };
    let router = relay.start_http(token, options).await?;
    let signal = listen_for_stop_signal()?;
    let console_url = print_banner(options, &token_text);
    if args.open
        && let Err(error) = open_console(&home, &console_url)
    {
        tracing::warn!("cannot open a browser ({error}): open the link above");
    }
    let stdin_closed = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
    let stop = async {
        tokio::select! {
            () = signal => {}
            _ = stdin_closed, if args.exit_with_stdin => relay.admission().cancel_all(),
        }
    };
    serve_until(&relay, serve_http(router, listener, relay.wait_until_closed()).map(Ok), stop).await
}

pub async fn serve_over_stdio(args: StdioArgs, options: Options) -> anyhow::Result<()> {
    let name = args.session.or_else(|| (!args.ephemeral).then(|| derive_directory_session_id(&options.cwd)));
    let home = options.home.clone();
    let mut loader = Loader::new(options);
    let relay = Relay::for_serving(loader.load()?, loader, None)?;
    let session = relay.open_session(name.as_deref()).await?;
    let signal = listen_for_stop_signal()?;
    // A client that sends a signal has stopped reading, and is about to kill the process.
    let stop = async {
        signal.await;
        relay.admission().cancel_all();
    };
    let result = serve_until(&relay, serve_stdio(relay.mcp_handler(), session.clone()), stop).await;
    if args.ephemeral {
        remove_session(&home, session.id()).await?;
    }
    result
}

/// Keeps serving while the relay drains, so that active runs can reply. A second signal cancels them.
async fn serve_until(
    relay: &Relay,
    serving: impl Future<Output = anyhow::Result<()>>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut serving = std::pin::pin!(futures::future::maybe_done(serving));
    tokio::select! {
        () = serving.as_mut() => relay.admission().cancel_all(),
        () = stop => tracing::info!("stopping once the runs in flight have ended"),
    }
    let second_signal = listen_for_stop_signal()?;
    let cancel_on_signal = async {
        second_signal.await;
        relay.admission().cancel_all();
        std::future::pending().await
    };
    let flush_timeout = async {
        relay.wait_until_closed().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    let flush = async {
        tokio::select! {
            () = serving.as_mut() => {}
            () = flush_timeout => {}
        }
    };
    tokio::select! {
        _ = futures::future::join(relay.shut_down(), flush) => {}
        () = cancel_on_signal => {}
    }
    serving.take_output().unwrap_or(Ok(()))
}

/// Prints how to connect, and returns the console's sign-in URL.
fn print_banner(options: HttpOptions, token: &str) -> String {
    let base_url = options.format_local_url();

    let mut entry = json!({"type": "http", "url": format!("{base_url}/session/{DEFAULT_SESSION}/mcp")});
    if options.requires_token {
        entry["headers"] = json!({"Authorization": format!("Bearer {token}")});
    }
    // A fragment is never sent to a server, so the token stays out of logs.
    let link = format!(
        "{base_url}/console#token={}",
        percent_encoding::utf8_percent_encode(token, FRAGMENT_ENCODE_SET)
    );
    let console = format!("Open the console. While its tab is open, scripts run there:\n\n  {link}\n\n");
    println!(
        "1mcp is listening on {base_url}\n\n{}Add this to your agent's MCP config:\n\n{:#}\n",
        if options.serves_console { &console } else { "" },
        json!({"mcpServers": {"1mcp": entry}})
    );
    link
}

const FRAGMENT_ENCODE_SET: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Other users can read a command line, so the browser gets a private file that redirects to `link`.
fn open_console(home: &Path, link: &str) -> std::io::Result<()> {
    let page = home.join("console.html");
    write_private(&page, format!("<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={link}\">"))?;
    open::that_detached(page)
}
