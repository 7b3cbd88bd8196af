//! Implements a script's `fetch` under the network policy.
//!
//! Invariant: a request is sent only to a `Target`, which only the policy check creates, and only over a
//! connection to an address that the policy allows. Each redirect is checked as a new request.

mod connections;
mod destination;
mod failure;
mod request;

use std::sync::Arc;

use connections::ClientPools;
pub use connections::{Lookup, Resolver};
use destination::Target;
use onemcp_protocol::Blob;
use onemcp_protocol::policy::{Policy, policy_error};
use onemcp_protocol::step::{ErrorName, FetchRequest, FetchResponse, Redirect, ScriptError};
use onemcp_system::memory::BufferReservation;
use request::OutgoingRequest;
use reqwest::Response;
use reqwest::header::LOCATION;

/// Sends the requests of all runs. Clients are created on first use.
pub struct Egress {
    connections: ClientPools,
}

impl Default for Egress {
    fn default() -> Self {
        Self::new()
    }
}

impl Egress {
    /// Uses the system's resolver.
    pub fn new() -> Self {
        Self::with_resolver(Arc::new(connections::SystemResolver))
    }

    pub fn with_resolver(resolver: Arc<dyn Resolver>) -> Self {
        Self { connections: ClientPools::new(resolver) }
    }

    /// Checks what can be checked of `url` without resolving its host.
    pub fn check_url(url: &str, policy: &Policy) -> Result<(), ScriptError> {
        Target::parse(url, policy).map(drop)
    }

    /// Sends the request and reads the whole response. Dropping the future aborts it.
    pub async fn fetch(&self, request: FetchRequest, policy: &Policy) -> Result<FetchResponse, ScriptError> {
        let limits = policy.network_limits();
        let mode = request.redirect;
        let mut target = Target::parse(&request.url, policy)?;
        let mut outgoing = OutgoingRequest::new(request)?;
        let mut redirects = 0;
        loop {
            let client = self.connections.get_client(target.blocks_private_ranges()).await?;
            let response = outgoing.send(client, &target).await?;
            let redirects_to =
                matches!(response.status().as_u16(), 301..=303 | 307 | 308) && mode != Redirect::Manual;
            let Some(location) = response.headers().get(LOCATION).filter(|_| redirects_to) else {
                return read_response(response, &target, redirects > 0, limits.max_body_bytes).await;
            };
            if mode == Redirect::Error {
                return Err(failure::network_error(format!(
                    "{} redirects, and `redirect` is \"error\"",
                    target.host()
                )));
            }
            if redirects == limits.max_redirects {
                return Err(policy_error(format!(
                    "{} redirects again after {redirects} redirects, the most that policy.network.maxRedirects allows.",
                    target.host()
                )));
            }
            let next = target.check_redirect(&String::from_utf8_lossy(location.as_bytes()), policy)?;
            outgoing.apply_redirect(response.status(), target.is_same_origin(&next));
            (target, redirects) = (next, redirects + 1);
        }
    }
}

/// Reads the body. `limit` applies to the decompressed bytes.
async fn read_response(
    mut response: Response,
    target: &Target,
    redirected: bool,
    limit: u64,
) -> Result<FetchResponse, ScriptError> {
    let too_large = || {
        policy_error(format!(
            "The response from {} is larger than policy.network.maxBodyBytes ({limit} bytes). \
             Ask for less, or the user raises that limit.",
            target.host()
        ))
    };
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let (mut body, mut reservation) = (Vec::new(), BufferReservation::default());
    while let Some(chunk) = response.chunk().await.map_err(|error| failure::convert_error(&error, target))? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(too_large());
        }
        let reserved = reservation.reserve(body.len() + chunk.len()).await;
        reserved.map_err(|error| ScriptError::new(ErrorName::BusyError, error.to_string()))?;
        body.extend_from_slice(&chunk);
    }
    // Fetch decodes header values as Latin-1.
    let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
    Ok(FetchResponse {
        status: response.status().as_u16(),
        status_text: response.status().canonical_reason().unwrap_or_default().into(),
        url: target.url().as_str().into(),
        redirected,
        headers: response
            .headers()
            .iter()
            .map(|(name, value)| (name.as_str().into(), text(value.as_bytes())))
            .collect(),
        body: Blob::from(body),
    })
}
