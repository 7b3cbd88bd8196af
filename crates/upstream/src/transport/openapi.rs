//! Answers `tools/call` by sending the HTTP request of an OpenAPI operation.

use std::sync::Arc;

use http::header::LOCATION;
use http::{HeaderMap, Method};
use onemcp_config::{DocumentLocation, OpenApi};
use onemcp_openapi::{Api, Description, Source, format_result};
use onemcp_system::memory::BufferReservation;
use parking_lot::Mutex;
use reqwest::{Client, Request, Response};
use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::remote::parse_headers;
use super::{Frame, Line};
use crate::Listing;
use crate::context::UpstreamContext;
use crate::error::{RpcError, UpstreamError};
use crate::protocol::MessageDispatcher;

const MAX_DOCUMENT_BYTES: usize = 128 << 20;
const MAX_REDIRECTS: usize = 5;

pub(crate) struct OpenApiTransport {
    entry: OpenApi,
    headers: HeaderMap,
    context: Arc<UpstreamContext>,
    dispatcher: Arc<MessageDispatcher>,
    /// `None` until the document has been loaded.
    api: Mutex<Option<Arc<Api>>>,
}

#[derive(Deserialize)]
struct CallRequest<'a> {
    #[serde(borrow)]
    params: CallParams<'a>,
}

#[derive(Deserialize)]
struct CallParams<'a> {
    name: String,
    #[serde(borrow)]
    arguments: &'a RawValue,
}

impl OpenApiTransport {
    pub fn new(
        entry: &OpenApi,
        context: Arc<UpstreamContext>,
        dispatcher: Arc<MessageDispatcher>,
    ) -> Result<Self, UpstreamError> {
        let headers = parse_headers(&entry.headers)?;
        Ok(Self { entry: entry.clone(), headers, context, dispatcher, api: Mutex::default() })
    }

    /// Loads the document again.
    pub async fn list_tools(&self, server: &str) -> Result<Listing, UpstreamError> {
        let (_, Description { tools, instructions, unsupported }) = self.load_document().await?;
        for (operation, reason) in &unsupported {
            tracing::warn!(server, "the operation {operation:?} is not supported: {reason}");
        }
        Ok(Listing { tools, instructions, unsupported })
    }

    pub async fn send(&self, frame: Frame) -> Result<(), UpstreamError> {
        let Some(id) = frame.id else { return Ok(()) };
        let reject = |message| {
            UpstreamError::Rpc(Box::new(RpcError { code: ErrorCode::INVALID_PARAMS.0, message, data: None }))
        };
        let CallRequest { params } =
            serde_json::from_str(&frame.json).map_err(|error| reject(error.to_string()))?;
        let loaded = self.api.lock().clone();
        let api = match loaded {
            Some(api) => api,
            None => self.load_document().await.map_err(|error| UpstreamError::NotSent(error.to_string()))?.0,
        };
        let mut request =
            Request::try_from(api.build_request(&params.name, params.arguments).map_err(reject)?)?;
        for (name, value) in &self.headers {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        let mut response = send_request(&self.context.clients.get(api.base_url())?, request).await?;
        let mut reservation = BufferReservation::default();
        match read_body(&mut response, &mut reservation, |length| self.dispatcher.accepts_length(length))
            .await?
        {
            Some(body) => {
                let result = format_result(response.status(), response.headers(), &body);
                let message = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
                self.dispatcher.receive(Line::Whole(message.into()), Some(id));
            }
            None => self.dispatcher.fail_as_too_large(id),
        }
        Ok(())
    }

    async fn load_document(&self) -> Result<(Arc<Api>, Description), UpstreamError> {
        let convert_error =
            |problem: String| UpstreamError::Fatal(format!("has an OpenAPI document that {problem}"));
        let (bytes, document_url) = match &self.entry.document {
            DocumentLocation::File(path) => (read_file(path).await, None),
            DocumentLocation::Url(url) => (self.download_document(url).await?, Some(url.clone())),
        };
        let (bytes, entry) = (bytes.map_err(convert_error)?, self.entry.clone());
        let load = move || {
            let (document_url, base_url) = (document_url.as_ref(), entry.base_url.as_ref());
            Api::load(&Source { bytes: &bytes, document_url, base_url, headers: &entry.headers })
        };
        let loaded = tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string()).flatten();
        let (api, description) = loaded.map_err(convert_error)?;
        Ok((self.api.lock().insert(Arc::new(api)).clone(), description))
    }

    /// The inner error completes a sentence about the document.
    async fn download_document(&self, url: &Url) -> Result<Result<Vec<u8>, String>, UpstreamError> {
        let mut request = Request::new(Method::GET, url.clone());
        if self.entry.base_url.as_ref().is_some_and(|base_url| base_url.origin() == url.origin()) {
            request.headers_mut().extend(self.headers.clone());
        }
        let mut response = send_request(&self.context.clients.get(url)?, request).await?;
        let hint = match response.status().as_u16() {
            200..300 => {
                let fits = |length| length <= MAX_DOCUMENT_BYTES;
                let body = read_body(&mut response, &mut BufferReservation::default(), fits).await?;
                return Ok(body.ok_or_else(describe_size_limit));
            }
            300..=399 => ". Give the address that it redirects to",
            401 | 403 => {
                ". The entry's headers are sent for it only if the entry has a \"url\" on the same origin"
            }
            _ => "",
        };
        Ok(Err(format!("cannot be downloaded (HTTP {}){hint}", response.status().as_u16())))
    }
}

fn describe_size_limit() -> String {
    format!("is over {} MiB, the limit", MAX_DOCUMENT_BYTES >> 20)
}

async fn read_file(path: &str) -> Result<Vec<u8>, String> {
    let convert_error = |error| format!("cannot be read: {path}: {error}");
    match tokio::fs::metadata(path).await.map_err(convert_error)? {
        metadata if !metadata.is_file() => Err(format!("is not a regular file: {path}")),
        metadata if metadata.len() > MAX_DOCUMENT_BYTES as u64 => Err(describe_size_limit()),
        _ => tokio::fs::read(path).await.map_err(convert_error),
    }
}

/// Follows the redirects of a GET or a HEAD that stay on its origin.
async fn send_request(client: &Client, mut request: Request) -> Result<Response, UpstreamError> {
    for _ in 0..MAX_REDIRECTS {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        let Some(copy) = is_read.then(|| request.try_clone()).flatten() else { break };
        let response = client.execute(copy).await?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        match location.and_then(|location| response.url().join(location.to_str().ok()?).ok()) {
            Some(url) if url.origin() == request.url().origin() => *request.url_mut() = url,
            _ => return Ok(response),
        }
    }
    Ok(client.execute(request).await?)
}

/// Returns `None` as soon as `fits` rejects the body's length.
async fn read_body(
    response: &mut Response,
    reservation: &mut BufferReservation,
    fits: impl Fn(usize) -> bool,
) -> Result<Option<Vec<u8>>, UpstreamError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if !fits(body.len() + chunk.len()) {
            return Ok(None);
        }
        reservation.reserve(body.len() + chunk.len()).await?;
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
