//! The method, headers and body of a request, and how a redirect changes them.

use bytes::Bytes;
use onemcp_protocol::step::{FetchRequest, ScriptError};
use reqwest::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode};

use crate::destination::Target;
use crate::failure::{convert_error, network_error};

const MAX_HEADERS: usize = 200;
const MAX_HEADER_BYTES: usize = 64 << 10;

/// Headers that only the client sets. A script's values could change the host, break the message framing, or
/// request an encoding that is not decoded.
const RESERVED_HEADERS: &[&str] = &[
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const BODY_HEADERS: &[&str] = &["content-encoding", "content-language", "content-location", "content-type"];
/// The only headers forwarded on a cross-origin redirect, because any other header may hold a credential.
const CROSS_ORIGIN_HEADERS: &[&str] = &["accept", "accept-language", "cache-control", "range", "user-agent"];

pub struct OutgoingRequest {
    method: Method,
    headers: HeaderMap,
    body: Option<Bytes>,
}

impl OutgoingRequest {
    pub fn new(request: FetchRequest) -> Result<Self, ScriptError> {
        let method = Method::from_bytes(request.method.to_ascii_uppercase().as_bytes()).ok();
        let method = method.filter(|method| !matches!(method.as_str(), "CONNECT" | "TRACE" | "TRACK"));
        let method = method.ok_or_else(|| {
            network_error(format!(
                "the method {:.40} cannot be used",
                request.method.escape_debug().to_string()
            ))
        })?;
        let bytes: usize = request.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        if request.headers.len() > MAX_HEADERS || bytes > MAX_HEADER_BYTES {
            return Err(network_error(format!(
                "a request may have {MAX_HEADERS} headers of {MAX_HEADER_BYTES} bytes in all"
            )));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            let invalid =
                || network_error(format!("the header {name:?} has a character that HTTP does not allow"));
            let name = HeaderName::from_bytes(name.as_bytes()).map_err(|_| invalid())?;
            // Fetch encodes header values as Latin-1.
            let bytes: Vec<u8> =
                value.chars().map(u8::try_from).collect::<Result<_, _>>().map_err(|_| invalid())?;
            let value = HeaderValue::from_bytes(&bytes).map_err(|_| invalid())?;
            if !RESERVED_HEADERS.contains(&name.as_str()) {
                headers.append(name, value);
            }
        }
        Ok(Self { method, headers, body: request.body.map(|body| body.0) })
    }

    pub async fn send(&self, client: &Client, target: &Target) -> Result<Response, ScriptError> {
        let request = client.request(self.method.clone(), target.url().clone()).headers(self.headers.clone());
        let request = match &self.body {
            Some(body) if !body.is_empty() => request.body(body.clone()),
            // Some servers reject these methods without a Content-Length.
            _ if matches!(self.method, Method::POST | Method::PUT | Method::PATCH) => {
                request.header(CONTENT_LENGTH, 0)
            }
            _ => request,
        };
        request.send().await.map_err(|error| convert_error(&error, target))
    }

    /// Updates the request for a redirect with `status`.
    pub fn apply_redirect(&mut self, status: StatusCode, same_origin: bool) {
        let becomes_get = match status {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
        }
        let is_forwarded = |name: &str| match BODY_HEADERS.contains(&name) {
            true => !becomes_get,
            false => same_origin || CROSS_ORIGIN_HEADERS.contains(&name),
        };
        let headers = self.headers.iter().filter(|(name, _)| is_forwarded(name.as_str()));
        self.headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
}
