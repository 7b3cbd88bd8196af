//! OAuth for HTTP servers. rmcp performs discovery, registration and token exchange; this module stores
//! tokens and receives the redirect.

mod callback;
mod login;
mod replication;
mod tokens;

pub(crate) use login::login;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, InMemoryCredentialStore,
};
pub(crate) use tokens::Tokens;
use url::Url;

/// Discovers the current authorization server of `url`. Returns a client for it and its metadata.
async fn discover(
    url: &Url,
    challenge: Option<&str>,
    store: &InMemoryCredentialStore,
) -> Result<(AuthorizationManager, AuthorizationMetadata), AuthError> {
    onemcp_system::tls::install_tls_provider();
    // Only a server in a private network may refer to other private addresses.
    let mut client = match is_private(url).await {
        true => AuthorizationManager::new_allowing_private_addresses(url.clone()).await?,
        false => AuthorizationManager::new(url.clone()).await?,
    };
    client.set_credential_store(store.clone());
    let metadata = client.resolve_metadata_from_challenge(challenge).await?.metadata;
    client.set_metadata(metadata.clone());
    Ok((client, metadata))
}

async fn is_private(url: &Url) -> bool {
    let Some(name) = url.domain() else { return false };
    let addresses: Vec<_> = tokio::net::lookup_host((name, 0)).await.into_iter().flatten().collect();
    !addresses.is_empty()
        && addresses.iter().all(|address| onemcp_system::address::is_private_network(address.ip()))
}
