//! The authorization code flow, with PKCE.

use std::sync::Arc;

use onemcp_config::OAuth;
use rmcp::transport::auth::{
    AuthError, AuthorizationRequest, AuthorizationSession, CredentialStore, InMemoryCredentialStore,
    WWWAuthenticateParams,
};
use tokio::time::timeout;
use url::Url;

use super::Tokens;
use super::callback::Callback;
use super::tokens::Login;
use crate::connection::Connection;
use crate::error::UpstreamError;
use crate::process::Process;
use crate::protocol::list_tools;
use crate::upstream::Upstream;

/// Logs in and saves the tokens. Returns a self-hosted server's process, which runs until it is dropped.
pub(crate) async fn login(
    upstream: &Upstream,
    open_url: impl FnOnce(&str) + Send,
) -> Result<Option<Arc<Process>>, UpstreamError> {
    let tokens = upstream.tokens.as_ref().ok_or_else(|| {
        UpstreamError::Fatal(match upstream.server.transport.endpoint() {
            Some(_) => "has an authorization header in its entry, which replaces a login".into(),
            None => "is a stdio server, which has no login: give it its key in \"env\"".into(),
        })
    })?;
    let host = upstream.hosting.start(upstream).await?;
    tokens.synchronize().await;
    // Some servers ask for a login only when a tool is called.
    let challenge = fetch_challenge(upstream).await?.or_else(|| tokens.read_challenge());
    let settings = upstream.server.oauth.clone().unwrap_or_default();
    let login = authorize(tokens, settings, challenge, open_url).await.map_err(|error| {
        let hint = match error {
            AuthError::RegistrationFailed(_) => {
                ". Register 1mcp there yourself, and put the id in the entry's oauth.clientId"
            }
                        AuthError::AuthorizationServerMissingIssuer { .. } => {
                ". Its sign-in page is on another origin. If you trust that page, add \"oauth\": {\"allowMissingIssuer\": true} to the entry"
            }
            _ => "",
        };
        UpstreamError::Fatal(format!("could not be signed in to: {error}{hint}"))
    })?;
    tokens.save(&login).await?;
    Ok(host)
}

/// Returns the `WWW-Authenticate` challenge of an unauthenticated request, which names the authorization
/// server and scopes.
async fn fetch_challenge(upstream: &Upstream) -> Result<Option<String>, UpstreamError> {
    let request = async {
        let connection = Connection::open(upstream, &upstream.output, None).await?;
        list_tools(&connection.channel, &upstream.server.name).await
    };
    let start_timeout = upstream.start_timeout();
    match timeout(start_timeout, request).await {
        Ok(Err(UpstreamError::NeedsLogin { challenge, .. })) => Ok(challenge),
        Ok(Err(error)) if error.is_transient() => Err(error),
        _ => Ok(None),
    }
}

async fn authorize(
    tokens: &Tokens,
    settings: OAuth,
    challenge: Option<String>,
    open_url: impl FnOnce(&str),
) -> Result<Login, AuthError> {
    let store = InMemoryCredentialStore::new();
    let (mut client, metadata) = super::discover(&tokens.url, challenge.as_deref(), &store).await?;
    client.set_allow_missing_response_issuer(settings.allow_missing_issuer);
    let issuer = metadata.issuer.unwrap_or(metadata.token_endpoint);
    let mut scopes =
        if settings.scopes.is_empty() { client.select_initial_scopes(&[]).await } else { settings.scopes };
    let requested =
        tokens.read_challenge().and_then(|text| WWWAuthenticateParams::parse(&text, &tokens.url).scope);
    add_scopes(&mut scopes, requested.unwrap_or_default().split_whitespace().map(String::from));
    match tokens.read() {
        Some(last) if last.credentials.issuer.as_ref() == Some(&issuer) => {
            add_scopes(&mut scopes, last.credentials.granted_scopes.into_iter().chain(last.missing_scopes));
        }
        Some(last)
            if settings.client_secret.is_some()
                && settings.client_id.as_ref() == Some(&last.credentials.client_id) =>
        {
            let reason = format!(
                "its authorization server is now {issuer}. To give that one the entry's client secret, log out first"
            );
            return Err(AuthError::AuthorizationFailed(reason));
        }
        _ => {}
    }

    let callback = Callback::listen(settings.callback_port).await?;
    // Registering before creating the session is the only way to obtain the client secret that a refresh
    // needs.
    let (client_id, client_secret) = match settings.client_id {
        Some(client_id) => (client_id, settings.client_secret),
        None => {
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let registered = client.register_client("1mcp", &callback.redirect_uri, &scopes).await?;
            (registered.client_id, registered.client_secret)
        }
    };
    let mut request = AuthorizationRequest::new(&callback.redirect_uri)
        .with_initial_scope_selection()
        .with_scopes(scopes)
        .with_preregistered_client(client_id);
    request.client_secret.clone_from(&client_secret);
    let session = AuthorizationSession::new(client, request).await.map_err(|(_, error)| error)?;

    let address = Url::parse(session.get_authorization_url())?;
    if !matches!(address.scheme(), "http" | "https") {
        return Err(AuthError::AuthorizationFailed("its sign-in address is not a web page".into()));
    }
    let state =
        address.query_pairs().filter(|(name, _)| name == "state").last().unwrap_or_default().1.into_owned();
    open_url(address.as_str());
    callback.receive(state, async |redirect| session.handle_callback_url(redirect).await.map(drop)).await?;
    let credentials = store.load().await?.ok_or(AuthError::AuthorizationRequired)?;
    Ok(Login::new(credentials, client_secret, challenge))
}

fn add_scopes(scopes: &mut Vec<String>, others: impl Iterator<Item = String>) {
    for scope in others {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
}
