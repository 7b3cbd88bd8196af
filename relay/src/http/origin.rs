//! Invariant: no route is reachable under a Host that another site could rebind to this relay, nor from a page
//! whose origin is not loopback, the relay's own, or listed in `browser.allowedOrigins`.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use onemcp_core::config::LiveConfig;
use onemcp_system::address::is_loopback_host;
use url::{Host, Url};

use super::auth::is_same_origin;
use super::error::HttpError;
use super::state::HttpOptions;

/// Middleware that checks Host and Origin, and adds the CORS headers.
pub(super) async fn check_origin(
    State(config): State<Arc<LiveConfig>>,
    State(options): State<HttpOptions>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let (headers, config) = (request.headers(), config.current());
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let host = host.or_else(|| request.uri().authority().map(Authority::as_str)).unwrap_or_default();
    if !is_host_allowed(host, !options.address.ip().is_loopback(), &config.relay.allowed_hosts) {
        return Err(HttpError::Forbidden(format!(
            "The Host {host:?} is not allowed. Add its name to relay.allowedHosts."
        )));
    }
    let Some(origin) = headers.get(header::ORIGIN).cloned() else { return Ok(next.run(request).await) };
    let origin_text = origin.to_str().unwrap_or_default();
    if !is_same_origin(headers) && !is_origin_allowed(origin_text, &config.browser.allowed_origins) {
        return Err(HttpError::Forbidden(format!(
            "The origin {origin_text:?} is not allowed. Add it to browser.allowedOrigins."
        )));
    }
    let mut response = if request.method() == Method::OPTIONS {
        build_preflight_response(headers)
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("mcp-session-id, retry-after"),
    );
    headers.append(header::VARY, HeaderValue::from_static("origin"));
    Ok(response)
}

fn build_preflight_response(request_headers: &HeaderMap) -> Response {
    let fixed_headers = [
        ("access-control-allow-methods", "GET, POST, PUT, DELETE"),
        ("access-control-allow-private-network", "true"),
        ("access-control-max-age", "7200"),
    ];
    let mut response = (StatusCode::NO_CONTENT, fixed_headers).into_response();
    let requested = request_headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    response.headers_mut().extend(requested.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
    response
}

/// DNS rebinding needs a name, so a relay that listens beyond loopback sets `allow_ip_literals`.
fn is_host_allowed(host_header: &str, allow_ip_literals: bool, allowed_hosts: &[String]) -> bool {
    let url = Url::parse(&format!("http://{host_header}"))
        .ok()
        .filter(|_| !host_header.contains(['@', '/', '\\', '?', '#']));
    url.as_ref().and_then(Url::host).is_some_and(|host| {
        let matches_entry = |entry: &String| {
            entry == "*"
                || entry.eq_ignore_ascii_case(host_header)
                || entry.eq_ignore_ascii_case(&host.to_string())
        };
        is_loopback_host(&host)
            || allow_ip_literals && !matches!(host, Host::Domain(_))
            || allowed_hosts.iter().any(matches_entry)
    })
}

fn is_origin_allowed(origin: &str, allowed_origins: &[String]) -> bool {
    let Some(url) = Url::parse(origin).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
        return false;
    };
    let matches_entry =
        |entry: &String| entry == "*" || Url::parse(entry).is_ok_and(|entry| entry.origin() == url.origin());
    url.host().is_some_and(|host| is_loopback_host(&host)) || allowed_origins.iter().any(matches_entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_only_look_like_loopback_are_rejected() {
        for host in ["localhost:7888", "127.0.0.1", "[::1]:1", "app.localhost"] {
            assert!(
                is_host_allowed(host, false, &[]) && is_origin_allowed(&format!("http://{host}"), &[]),
                "{host}"
            );
        }
        for host in ["localhost.example.com", "127.0.0.1.example.com", "notlocalhost", "192.0.2.1", ""] {
            assert!(
                !is_host_allowed(host, false, &[]) && !is_origin_allowed(&format!("http://{host}"), &[]),
                "{host}"
            );
        }
        assert!(!is_host_allowed("example.com@localhost", false, &[]));
        assert!(!is_origin_allowed("null", &["*".into()]));
    }

    #[test]
    fn an_allowed_origin_covers_only_its_own_scheme_and_port() {
        let allowed = ["https://app.example.com/".to_owned()];
        assert!(is_origin_allowed("https://app.example.com", &allowed));
        assert!(!is_origin_allowed("http://app.example.com", &allowed));
        assert!(!is_origin_allowed("https://app.example.com:8443", &allowed));
    }
}
