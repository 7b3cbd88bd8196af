//! Requests to the relay, with the API token.

use std::rc::Rc;

use gloo::net::http::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsValue;
use yew::prelude::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    pub url: String,
    pub token: String,
}

pub const INVALID_TOKEN: &str = "That token is invalid.";

pub fn encode(part: &str) -> String {
    js_sys::encode_uri_component(part).into()
}

pub fn build_file_route(session: &str, path: &str) -> String {
    format!("/session/{}/file?path={}", encode(session), encode(path))
}

impl Relay {
    /// Sends a request. The error is a message for the user.
    pub async fn send(&self, method: Method, path: &str, body: JsValue) -> Result<Response, String> {
        let request = RequestBuilder::new(&format!("{}{path}", self.url))
            .method(method)
            .header("authorization", &format!("Bearer {}", self.token))
            .header("content-type", "application/json")
            .body(body);
        let unreachable = |_| self.describe_failure(0, "");
        let response = request.map_err(unreachable)?.send().await.map_err(unreachable)?;
        if response.ok() {
            return Ok(response);
        }
        Err(self.describe_failure(response.status(), &response.text().await.unwrap_or_default()))
    }

    /// Returns the message for a failed request. A `status` of 0 means that there was no response.
    pub fn describe_failure(&self, status: u16, body: &str) -> String {
        #[derive(Deserialize)]
        struct ErrorBody {
            error: String,
        }
        match (status, serde_json::from_str(body)) {
            (0, _) => format!("The relay at {} does not answer.", self.url),
            (401, _) => INVALID_TOKEN.into(),
            (_, Ok(ErrorBody { error })) => error,
            _ => format!("The relay answered {status}."),
        }
    }

    pub async fn check_token(&self) -> Result<(), String> {
        self.get_text("/api/config").await.map(drop)
    }

    pub async fn get_text(&self, path: &str) -> Result<String, String> {
        self.send(Method::GET, path, JsValue::NULL).await?.text().await.map_err(|error| error.to_string())
    }

    /// Posts `body`. An empty response parses as `()`.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, String> {
        let body = serde_json::to_string(body).map_err(|error| error.to_string())?;
        let response = self.send(Method::POST, path, body.into()).await?;
        let text = response.text().await.map_err(|error| error.to_string())?;
        serde_json::from_str(if text.is_empty() { "null" } else { &text }).map_err(|error| error.to_string())
    }

    pub async fn delete(&self, path: &str) -> Result<(), String> {
        self.send(Method::DELETE, path, JsValue::NULL).await.map(drop)
    }
}

#[hook]
pub fn use_relay() -> Rc<Relay> {
    use_context().expect("`SignIn` provides the context")
}
