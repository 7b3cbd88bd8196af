//! HTTP requests to one server, with its headers and its token.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use onemcp_config::Endpoint;
use reqwest::{Client, Response, redirect};
use serde::Deserialize;
use url::{Host, Url};

use super::events::Events;
use crate::error::{RpcError, UpstreamError, root_cause};
use crate::oauth::Tokens;

/// How much of an error response's body is read.
const MAX_ERROR_BODY_BYTES: usize = 16 << 10;

/// Lazily created connection pools, indexed by whether they use TLS and whether the host is local.
#[derive(Default)]
pub(crate) struct Clients([[OnceLock<Result<Client, String>>; 2]; 2]);

impl Clients {
    pub(super) fn get(&self, url: &Url) -> Result<Client, UpstreamError> {
        let tls = url.scheme() == "https";
        let local = match url.host() {
            Some(Host::Ipv4(Ipv4Addr::UNSPECIFIED) | Host::Ipv6(Ipv6Addr::UNSPECIFIED)) => true,
            host => host.is_some_and(|host| onemcp_system::address::is_loopback_host(&host)),
        };
        let client = self.0[usize::from(tls)][usize::from(local)]
            .get_or_init(|| build_client(tls, local).map_err(|error| root_cause(&error)));
        client.clone().map_err(|cause| UpstreamError::Fatal(format!("cannot be reached: {cause}")))
    }
}

fn build_client(tls: bool, local: bool) -> reqwest::Result<Client> {
    onemcp_system::tls::install_tls_provider();
    // Any other redirect would send the entry's headers to another origin, or turn a POST into a GET.
    let redirects = redirect::Policy::custom(|attempt| {
        let same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
        let follow =
            same_origin && matches!(attempt.status().as_u16(), 307 | 308) && attempt.previous().len() < 5;
        if follow { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = Client::builder()
        .user_agent(concat!("1mcp/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        // Below the keep-alive timeouts of Node and uvicorn (5 s) and common proxies (60 s), so that no call
        // uses a closing connection.
        .pool_idle_timeout(Duration::from_secs(if tls { 50 } else { 4 }))
        .redirect(redirects);
    if !tls {
        // Loading the system's root certificates takes longer than a local request.
        builder = builder.tls_certs_only([]);
    }
    if local { builder.no_proxy().build() } else { builder.build() }
}

#[derive(Clone)]
pub(crate) struct HttpEndpoint {
    pub url: Url,
    client: Client,
    headers: HeaderMap,
    tokens: Option<Arc<Tokens>>,
}

impl HttpEndpoint {
    pub fn new(
        endpoint: &Endpoint,
        clients: &Clients,
        tokens: Option<Arc<Tokens>>,
    ) -> Result<Self, UpstreamError> {
        let headers = parse_headers(&endpoint.headers)?;
        Ok(Self { url: endpoint.url.clone(), client: clients.get(&endpoint.url)?, headers, tokens })
    }

    /// Returns true if anything responds at the URL.
    pub async fn is_up(&self) -> bool {
        self.client.head(self.url.clone()).send().await.is_ok()
    }

    /// Sends a request. Fails if a login is required; a rejected token is refreshed once.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        extra_headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, UpstreamError> {
        let mut token = match &self.tokens {
            Some(tokens) => tokens.get_token().await,
            None => None,
        };
        let mut refreshed = false;
        loop {
            let mut headers = self.headers.clone();
            headers.extend(extra_headers.clone());
            if let Some(bearer) = token.as_ref().and_then(|token| secret_header(&format!("Bearer {token}"))) {
                headers.insert(AUTHORIZATION, bearer);
            }
            let request = self.client.request(method.clone(), url.clone()).headers(headers);
            let response = if body.is_empty() { request } else { request.body(body.clone()) }.send().await?;
            let status = response.status();
            if !matches!(status.as_u16(), 401 | 403) || self.headers.contains_key(AUTHORIZATION) {
                return Ok(response);
            }
            let challenges =
                response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
            let challenge = Some(challenges.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
            let reason = match (&self.tokens, &token) {
                (Some(tokens), Some(rejected)) if status == StatusCode::UNAUTHORIZED => {
                    if !refreshed && let Some(fresh) = tokens.refresh(rejected).await? {
                        (token, refreshed) = (Some(fresh), true);
                        continue;
                    }
                    "no longer accepts the saved login".into()
                }
                _ if status == StatusCode::UNAUTHORIZED => "needs a login (HTTP 401)".into(),
                (Some(tokens), _) => match tokens.record_missing_scopes(challenge.as_deref()).await {
                    Some(scopes) => format!("needs a login with more permissions ({scopes})"),
                    None => return Ok(response),
                },
                (None, _) => return Ok(response),
            };
            if let Some((tokens, challenge)) = self.tokens.as_ref().zip(challenge.as_deref()) {
                tokens.record_challenge(challenge);
            }
            return Err(UpstreamError::NeedsLogin { reason, challenge });
        }
    }

    /// GETs the URL as an event stream.
    pub async fn open_stream(&self, mut headers: HeaderMap) -> Result<Response, UpstreamError> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let response = self.send(Method::GET, &self.url, headers, Bytes::new()).await?;
        if response.status().is_success() && Events::is_stream(&response) {
            Ok(response)
        } else {
            Err(self.read_error(response).await)
        }
    }

    /// Converts an unsuccessful response to an error.
    pub async fn read_error(&self, mut response: Response) -> UpstreamError {
        #[derive(Deserialize)]
        struct ErrorBody {
            #[serde(rename = "jsonrpc")]
            _jsonrpc: String,
            error: Box<RpcError>,
        }
        let status = response.status().as_u16();
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|value| parse_retry_after(value.to_str().ok()?));
        let mut body = Vec::new();
        let read = async {
            while body.len() < MAX_ERROR_BODY_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(2), read).await;
        let mut body = String::from_utf8_lossy(&body).into_owned();
        if let Some(token) = self.tokens.as_ref().and_then(|tokens| tokens.saved_token()) {
            body = body.replace(&token, "[redacted]");
        }
        let detail = match status {
            300..=399 => ": a redirect that is not followed. Put the address it leads to in the entry".into(),
            401 => ": check the entry's authorization header".into(),
            _ if body.trim().is_empty() || body.trim_start().starts_with('<') => String::new(),
            _ => format!(": {}", body.trim()),
        };
        match (status, serde_json::from_str::<ErrorBody>(&body)) {
            (408 | 429 | 502..=504, _) | (500, Err(_)) => UpstreamError::Busy { status, retry_after, detail },
            (400 | 404 | 500, Ok(body)) => UpstreamError::Rpc(body.error),
            _ => UpstreamError::Rejected { status, detail },
        }
    }
}

pub(super) fn parse_headers(headers: &BTreeMap<String, String>) -> Result<HeaderMap, UpstreamError> {
    let parse_header = |(name, value): (&String, &String)| {
        let parsed = HeaderName::try_from(name).ok().zip(secret_header(value));
        parsed.ok_or_else(|| UpstreamError::Fatal(format!("has a header, {name:?}, that HTTP cannot carry")))
    };
    headers.iter().map(parse_header).collect()
}

fn secret_header(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Parses `Retry-After`, which is a number of seconds or a date.
fn parse_retry_after(value: &str) -> Option<Duration> {
    let until_date =
        || Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}
