//! The public static files: the client, the worker, the engine and the console page.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use onemcp_assets::{ASSETS, Asset, CLIENT_MODULES, ENGINE_MODULES, NATIVE_GLUE};
use onemcp_compiler::{CompileError, bundle_modules};
use onemcp_protocol::Digest;
use onemcp_sandbox::{ENGINE_TABLES, ENGINE_WASM, engine_digest};
use tokio::sync::OnceCell;

use super::static_file::StaticFile;
use crate::http::auth::Authenticator;
use crate::http::error::HttpError;
use crate::http::state::{HttpOptions, HttpState};

/// The console holds the API token, so it loads nothing from other origins and cannot be framed.
const CONSOLE_CONTENT_SECURITY_POLICY: &str = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; \
    worker-src blob:; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Invariant: a script on the browser's own engine has an opaque origin, and can make no request. A worker inherits
/// this policy from the frame.
const NATIVE_CONTENT_SECURITY_POLICY: &str = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' blob:; worker-src blob:";
const NATIVE_ALIASES: &[(&str, &str)] =
    &[("onemcp:engine", "native/engine"), ("onemcp:platform", "native/platform")];

pub fn create_routes() -> Router<HttpState> {
    let engine = ("/engine.wasm".to_owned(), "application/wasm", engine_digest(), ENGINE_WASM);
    let tables = ENGINE_TABLES.map(|(digest, bytes)| {
        (format!("/engine-tables/{digest}"), "application/octet-stream", digest, bytes)
    });
    let router = tables.into_iter().chain([engine]).fold(
        Router::new().route("/client.js", get(serve_client)).route("/native.js", get(serve_native_engine)),
        |router, (path, content_type, digest, bytes)| {
            let file = StaticFile::new(content_type, digest, bytes);
            router.route(&path, get(async move |headers: HeaderMap| file.serve(&headers).await))
        },
    );
    ASSETS.iter().fold(router, |router, asset| {
        let file = StaticFile::new(asset.content_type, asset.digest, asset.bytes);
        let serve =
            move |options, authenticator, headers| serve_asset(asset, file, options, authenticator, headers);
        router.route(asset.path, get(serve))
    })
}

async fn serve_asset(
    asset: &'static Asset,
    file: Arc<StaticFile>,
    State(options): State<HttpOptions>,
    State(authenticator): State<Arc<Authenticator>>,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    if asset.console && !options.serves_console {
        return Err(HttpError::NotFound("The console is off (--no-ui).".into()));
    }
    let mut response = file.serve(&headers).await;
    // The page contains no data. Without the token it shows only its sign-in form.
    if asset.path == "/" && response.status().is_success() && !authenticator.is_operator(&headers) {
        *response.status_mut() = StatusCode::UNAUTHORIZED;
    }
    let policy = match asset.path {
        "/native.html" => Some(NATIVE_CONTENT_SECURITY_POLICY),
        _ => asset.console.then_some(CONSOLE_CONTENT_SECURITY_POLICY),
    };
    let policy_header = policy.map(|policy| [(header::CONTENT_SECURITY_POLICY, policy)]);
    Ok((policy_header, response).into_response())
}

async fn serve_client(headers: HeaderMap) -> Result<Response, HttpError> {
    static SCRIPT: OnceCell<Arc<StaticFile>> = OnceCell::const_new();
    let build = async {
        let bundle = bundle_modules(CLIENT_MODULES, &[], "browser/index").await?;
        Ok(format!(
            "export const {{ OneMcpError, RelayBrowserClient, RunError, executeInWorker }} = {bundle};\n"
        ))
    };
    serve_bundle(&SCRIPT, build, headers).await
}

async fn serve_native_engine(headers: HeaderMap) -> Result<Response, HttpError> {
    static SCRIPT: OnceCell<Arc<StaticFile>> = OnceCell::const_new();
    let build = async {
        let bundle = bundle_modules(ENGINE_MODULES, NATIVE_ALIASES, "native/main").await?;
        let start = format!(
            "wasm_bindgen.initSync({{ module: data.wasm }}); {bundle}.serve(ports[0], data.locales);"
        );
        // The name hides these frames from stack traces.
        Ok(format!(
            "{{{NATIVE_GLUE}\naddEventListener('message', ({{ data, ports }}) => {{ {start} }}, {{ once: true }});}}\n//# sourceURL=onemcp:native\n"
        ))
    };
    serve_bundle(&SCRIPT, build, headers).await
}

/// Awaits `build` only on first use.
async fn serve_bundle(
    script: &OnceCell<Arc<StaticFile>>,
    build: impl Future<Output = Result<String, CompileError>>,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let create_asset = async || {
        let bytes = build.await.map_err(|error| HttpError::Unavailable(error.message))?.leak().as_bytes();
        Ok::<_, HttpError>(StaticFile::new("text/javascript; charset=utf-8", Digest::of(bytes), bytes))
    };
    Ok(script.get_or_try_init(create_asset).await?.serve(&headers).await)
}
