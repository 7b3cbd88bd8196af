use std::io::Write;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::write::GzEncoder;
use onemcp_egress::{Egress, Lookup, Resolver};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{ErrorCode, ErrorName, FetchRequest, FetchResponse, Redirect, ScriptError};
use serde_json::json;

use super::policy;
use super::server::{Server, reply};

/// Resolves every name except `missing.test` to loopback.
#[derive(Default)]
struct LoopbackResolver {
    lookups: AtomicUsize,
}

impl Resolver for LoopbackResolver {
    fn lookup(&self, host: &str) -> Lookup {
        self.lookups.fetch_add(1, Ordering::SeqCst);
        let found = if host == "missing.test" { vec![] } else { vec![Ipv4Addr::LOCALHOST.into()] };
        Box::pin(std::future::ready(Ok(found)))
    }
}

fn respond(path: &str, port: u16) -> Vec<u8> {
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(bytes).unwrap();
        reply(200, "content-encoding: gzip\r\n", &encoder.finish().unwrap())
    };
    match path.split('/').collect::<Vec<_>>()[1..] {
        ["to", status, host] => {
            reply(status.parse().unwrap(), &format!("location: http://{host}:{port}/\r\n"), b"")
        }
        ["loop"] => reply(302, "location: /loop\r\n", b""),
        ["bytes", count] => reply(200, "", &vec![b'x'; count.parse().unwrap()]),
        ["gzip", count] => gzip(&vec![b'x'; count.parse().unwrap()]),
        ["endless"] => [b"HTTP/1.1 200 OK\r\n\r\n".as_slice(), &[b'x'; 5_000]].concat(),
        _ => reply(201, "set-cookie: a=1\r\nset-cookie: b=2\r\n", b"hello"),
    }
}

struct Fixture {
    egress: Egress,
    resolver: Arc<LoopbackResolver>,
    server: Arc<Server>,
    policy: Policy,
}

impl Fixture {
    async fn new() -> Self {
        let resolver = Arc::new(LoopbackResolver::default());
        let allowed = ["a.test", "b.test", "missing.test"];
        let policy = policy(
            json!({"allowedDomains": allowed, "blockPrivateRanges": false, "maxBodyBytes": 2_000, "maxRedirects": 2}),
        );
        Self {
            egress: Egress::with_resolver(resolver.clone()),
            resolver,
            server: Server::start(respond).await,
            policy,
        }
    }

    fn request(&self, path: &str) -> FetchRequest {
        let url = format!("http://a.test:{}{path}", self.server.port);
        FetchRequest {
            method: "GET".into(),
            url,
            headers: Vec::new(),
            body: None,
            redirect: Redirect::Follow,
        }
    }

    fn post(&self, path: &str, headers: &[(&str, &str)]) -> FetchRequest {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        FetchRequest {
            method: "POST".into(),
            headers,
            body: Some("data".to_owned().into()),
            ..self.request(path)
        }
    }

    async fn fetch(&self, request: FetchRequest) -> Result<FetchResponse, ScriptError> {
        self.egress.fetch(request, &self.policy).await
    }

    async fn fetch_error_message(&self, request: FetchRequest) -> String {
        self.fetch(request).await.unwrap_err().message
    }

    fn last_request(&self) -> String {
        self.server.requests().pop().unwrap()
    }
}

#[tokio::test]
async fn requests_share_a_connection_and_no_cookies() {
    let fixture = Fixture::new().await;
    let response = fixture.fetch(fixture.post("/#fragment", &[("X-Name", "value")])).await.unwrap();
    assert_eq!((response.status, &*response.body, response.redirected), (201, b"hello".as_slice(), false));
    assert_eq!(response.headers.iter().filter(|(name, _)| name == "set-cookie").count(), 2);
    assert!(
        fixture.last_request().contains("x-name: value") && fixture.last_request().ends_with("\r\n\r\ndata")
    );
    for _ in 0..20 {
        fixture.fetch(fixture.request("/")).await.unwrap();
    }
    assert!(!fixture.last_request().contains("cookie"));
    assert!(fixture.server.connections.load(Ordering::SeqCst) < 10);
}

#[tokio::test]
async fn bypass_by_a_name_for_a_private_address_or_a_connection_left_by_a_looser_policy() {
    let fixture = Fixture::new().await;
    fixture.fetch(fixture.request("/")).await.unwrap();
    let error = fixture
        .egress
        .fetch(fixture.request("/"), &policy(json!({"allowedDomains": ["*"]})))
        .await
        .unwrap_err();
    assert_eq!(error.name, ErrorName::PolicyError);
    assert!(error.message.contains("blockPrivateRanges"), "{error}");
    assert_eq!(fixture.server.requests().len(), 1);
}

#[tokio::test]
async fn bypass_by_dns_rebinding_has_no_second_lookup_to_use() {
    let fixture = Fixture::new().await;
    fixture.fetch(fixture.request("/")).await.unwrap();
    assert_eq!(fixture.resolver.lookups.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn bypass_by_leaking_through_the_lookup_of_a_refused_name() {
    let fixture = Fixture::new().await;
    assert!(fixture.egress.fetch(fixture.request("/"), &Policy::default()).await.is_err());
    assert_eq!(fixture.resolver.lookups.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn bypass_by_a_redirect_to_a_refused_host() {
    let fixture = Fixture::new().await;
    assert!(
        fixture
            .fetch_error_message(fixture.request("/to/302/c.test"))
            .await
            .starts_with("After a redirect from a.test: c.test is not in")
    );
    assert!(
        fixture.fetch_error_message(fixture.request("/to/302/127.0.0.1")).await.contains("denyIpLiterals")
    );
    assert_eq!(fixture.server.requests().len(), 2);
}

#[tokio::test]
async fn bypass_by_credentials_that_follow_a_redirect() {
    let fixture = Fixture::new().await;
    let headers =
        [("Authorization", "secret"), ("Cookie", "secret"), ("X-Api-Key", "secret"), ("Accept", "text/csv")];
    assert!(fixture.fetch(fixture.post("/to/307/b.test", &headers)).await.unwrap().redirected);
    assert!(!fixture.last_request().contains("secret") && fixture.last_request().contains("text/csv"));
    fixture.fetch(fixture.post("/to/307/a.test", &headers)).await.unwrap();
    assert_eq!(fixture.last_request().matches("secret").count(), 3);
}

#[tokio::test]
async fn bypass_by_a_host_header_or_request_smuggling() {
    let fixture = Fixture::new().await;
    fixture
        .fetch(
            fixture
                .post("/", &[("Host", "c.test"), ("Content-Length", "0"), ("Transfer-Encoding", "chunked")]),
        )
        .await
        .unwrap();
    let sent = fixture.last_request();
    assert!(
        !sent.contains("c.test") && !sent.contains("chunked") && sent.contains("content-length: 4"),
        "{sent}"
    );
    assert!(
        fixture
            .fetch_error_message(fixture.post("/", &[("X", "a\r\nHost: c.test")]))
            .await
            .contains("does not allow")
    );
    for method in ["connect", "GET / HTTP/1.1\r\n"] {
        assert!(
            fixture
                .fetch_error_message(FetchRequest { method: method.into(), ..fixture.request("/") })
                .await
                .contains("cannot be used")
        );
    }
}

#[tokio::test]
async fn bypass_by_a_compressed_or_endless_body() {
    let fixture = Fixture::new().await;
    for path in ["/bytes/2000", "/gzip/2000"] {
        assert_eq!(*fixture.fetch(fixture.request(path)).await.unwrap().body, [b'x'; 2_000]);
    }
    for path in ["/bytes/2001", "/gzip/2001", "/gzip/1000000", "/endless"] {
        assert!(
            fixture
                .fetch_error_message(fixture.request(path))
                .await
                .contains("policy.network.maxBodyBytes (2000 bytes)"),
            "{path}"
        );
    }
}

#[tokio::test]
async fn redirects_are_counted_and_obey_the_mode() {
    let fixture = Fixture::new().await;
    assert!(
        fixture.fetch_error_message(fixture.request("/loop")).await.contains("policy.network.maxRedirects")
    );
    assert_eq!(fixture.server.requests().len(), 3);
    assert_eq!(
        fixture
            .fetch(FetchRequest { redirect: Redirect::Manual, ..fixture.request("/loop") })
            .await
            .unwrap()
            .status,
        302
    );
    assert!(
        fixture
            .fetch_error_message(FetchRequest { redirect: Redirect::Error, ..fixture.request("/loop") })
            .await
            .contains("`redirect`")
    );
}

#[tokio::test]
async fn only_some_redirects_keep_the_body() {
    let fixture = Fixture::new().await;
    for (status, kept) in [(301, false), (302, false), (303, false), (307, true), (308, true)] {
        fixture
            .fetch(fixture.post(&format!("/to/{status}/a.test"), &[("Content-Type", "text/csv")]))
            .await
            .unwrap();
        let sent = fixture.last_request();
        assert_eq!(
            [sent.starts_with("POST"), sent.ends_with("data"), sent.contains("text/csv")],
            [kept; 3],
            "{sent}"
        );
    }
}

#[tokio::test]
async fn a_failure_names_the_host_and_not_the_query() {
    let fixture = Fixture::new().await;
    let url = format!("http://missing.test:{}/?key=secret", fixture.server.port);
    let error = fixture.fetch(FetchRequest { url, ..fixture.request("/") }).await.unwrap_err();
    assert_eq!(error.code, Some(ErrorCode::ENOTFOUND));
    assert_eq!(error.message, "fetch failed: no address was found for missing.test.");
}
