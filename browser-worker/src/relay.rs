//! Requests to the relay.

use std::cell::RefCell;

use js_sys::Uint8Array;
use onemcp_protocol::tab::RUN_HEADER;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{AbortSignal, Headers, RequestCredentials, RequestInit, Response};

use crate::js::{describe_exception, get_worker_scope};

/// An HTTP client for one relay, with this tab's token.
pub struct RelayClient {
    url: String,
    token: RefCell<String>,
}

/// A request that did not succeed.
pub struct RequestError {
    /// Absent if there was no reply.
    pub status: Option<u16>,
    pub message: String,
}

impl RequestError {
    pub fn from_response(status: u16, body: &[u8]) -> Self {
        #[derive(serde::Deserialize)]
        struct ErrorBody {
            error: String,
        }
        // An error response from a proxy has a different body.
        let message = serde_json::from_slice(body)
            .map_or_else(|_| format!("HTTP {status}"), |ErrorBody { error }| error);
        Self { status: Some(status), message }
    }
}

impl From<JsValue> for RequestError {
    fn from(thrown: JsValue) -> Self {
        Self {
            status: None,
            message: format!("the relay could not be reached: {}", describe_exception(&thrown)),
        }
    }
}

impl From<RequestError> for String {
    fn from(failure: RequestError) -> Self {
        failure.message
    }
}

impl RelayClient {
    pub fn new(url: String) -> Self {
        Self { url, token: RefCell::default() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn token(&self) -> String {
        self.token.borrow().clone()
    }

    pub fn set_token(&self, token: String) {
        self.token.replace(token);
    }

    pub async fn get(&self, path: &str, run: Option<&str>) -> Result<Vec<u8>, RequestError> {
        read_body(&self.send(path, &RequestInit::new(), run).await?).await
    }

    /// Sends a GET, or a POST of `text`, and returns the response with its body unread.
    pub async fn open(
        &self,
        path: &str,
        text: Option<&str>,
        signal: &AbortSignal,
    ) -> Result<Response, RequestError> {
        let request = RequestInit::new();
        request.set_signal(Some(signal));
        if let Some(text) = text {
            request.set_method("POST");
            request.set_body(&text.into());
        }
        self.send(path, &request, None).await
    }

    pub async fn post(&self, path: &str, run: &str, bytes: &[u8]) -> Result<Vec<u8>, RequestError> {
        let request = RequestInit::new();
        request.set_method("POST");
        request.set_body(&Uint8Array::from(bytes));
        read_body(&self.send(path, &request, Some(run)).await?).await
    }

    /// Browsers cache a CORS preflight by URL, so the run id goes in a header.
    async fn send(
        &self,
        path: &str,
        request: &RequestInit,
        run: Option<&str>,
    ) -> Result<Response, RequestError> {
        let headers = Headers::new()?;
        run.map(|run| headers.set(RUN_HEADER, run)).transpose()?;
        headers.set("authorization", &format!("Bearer {}", self.token.borrow()))?;
        request.set_headers(&headers);
        request.set_credentials(RequestCredentials::Omit);
        let sent = get_worker_scope().fetch_with_str_and_init(&format!("{}{path}", self.url), request);
        let response: Response = JsFuture::from(sent).await?.unchecked_into();
        if response.ok() {
            return Ok(response);
        }
        Err(RequestError::from_response(response.status(), &read_body(&response).await?))
    }
}

pub async fn read_body(response: &Response) -> Result<Vec<u8>, RequestError> {
    if response.status() == 204 {
        return Ok(Vec::new());
    }
    Ok(Uint8Array::new(&JsFuture::from(response.array_buffer()?).await?).to_vec())
}
