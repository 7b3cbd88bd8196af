//! Resolves host names and pools connections.
//!
//! Invariant: the client connects only to addresses that [`FilteringResolver`] returned, so DNS rebinding
//! cannot bypass the check. No proxy is used, because it would resolve names itself.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use onemcp_protocol::step::ScriptError;
use onemcp_system::address::is_non_public;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, redirect, retry};
use tokio::sync::OnceCell;

use crate::failure::network_error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_PER_HOST: usize = 8;

/// A pending DNS lookup.
pub type Lookup = Pin<Box<dyn Future<Output = io::Result<Vec<IpAddr>>> + Send>>;

/// Resolves host names.
pub trait Resolver: Send + Sync {
    fn lookup(&self, host: &str) -> Lookup;
}

pub struct SystemResolver;

impl Resolver for SystemResolver {
    fn lookup(&self, host: &str) -> Lookup {
        let found = tokio::net::lookup_host((host.to_owned(), 0));
        Box::pin(async { Ok(found.await?.map(|socket| socket.ip()).collect()) })
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ResolveError {
    #[error("the name has no address")]
    Unknown,
    #[error("the name has only private addresses")]
    Private,
}

/// Returns the addresses of `host`, without non-public ones if `block_private` is set.
pub async fn resolve_allowed(
    resolver: &dyn Resolver,
    host: &str,
    block_private: bool,
) -> Result<Vec<IpAddr>, ResolveError> {
    let mut addresses =
        resolver.lookup(host).await.ok().filter(|found| !found.is_empty()).ok_or(ResolveError::Unknown)?;
    addresses.retain(|address| !(block_private && is_non_public(*address)));
    if addresses.is_empty() { Err(ResolveError::Private) } else { Ok(addresses) }
}

struct FilteringResolver {
    resolver: Arc<dyn Resolver>,
    block_private: bool,
}

impl Resolve for FilteringResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (resolver, block_private) = (Arc::clone(&self.resolver), self.block_private);
        Box::pin(async move {
            let addresses = resolve_allowed(&*resolver, name.as_str(), block_private).await?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

/// One pool per address rule, so that a connection opened under the permissive rule is never reused under the
/// strict one.
pub struct ClientPools {
    resolver: Arc<dyn Resolver>,
    public: OnceCell<Client>,
    any: OnceCell<Client>,
}

impl ClientPools {
    pub fn new(resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, public: OnceCell::new(), any: OnceCell::new() }
    }

    pub async fn get_client(&self, block_private: bool) -> Result<&Client, ScriptError> {
        let make = || async {
            let resolver = FilteringResolver { resolver: Arc::clone(&self.resolver), block_private };
            // Loading the system's certificates reads the disk.
            let built =
                tokio::task::spawn_blocking(|| build_client(resolver)).await.map_err(network_error)?;
            built.map_err(|error| network_error(format!("TLS could not be set up ({error:?})")))
        };
        if block_private { &self.public } else { &self.any }.get_or_try_init(make).await
    }
}

fn build_client(resolver: FilteringResolver) -> reqwest::Result<Client> {
    onemcp_system::tls::install_tls_provider();
    Client::builder()
        .no_proxy()
        .dns_resolver(resolver)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .user_agent(concat!("1mcp/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(IDLE_PER_HOST)
        .build()
}
