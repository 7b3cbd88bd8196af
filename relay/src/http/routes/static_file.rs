//! Serves one file that never changes while the relay runs, with revalidation and compression.

use std::sync::{Arc, Once, OnceLock};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use onemcp_assets::{compress_brotli, compress_gzip};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

pub(super) struct StaticFile {
    content_type: &'static str,
    /// A weak validator, because it applies to every encoding.
    etag: String,
    plain: &'static [u8],
    gzip: OnceCell<Bytes>,
    brotli: OnceLock<Bytes>,
    brotli_start: Once,
}

impl StaticFile {
    pub fn new(content_type: &'static str, digest: impl ToString, plain: &'static [u8]) -> Arc<Self> {
        let (etag, (gzip, brotli)) = (format!("W/\"{}\"", digest.to_string()), Default::default());
        Arc::new(Self { content_type, etag, plain, gzip, brotli, brotli_start: Once::new() })
    }

    pub async fn serve(self: &Arc<Self>, headers: &HeaderMap) -> Response {
        // `no-cache` revalidates on each use, so that a tab never mixes the files of two builds.
        let cache_headers = [
            (header::ETAG, self.etag.as_str()),
            (header::CACHE_CONTROL, "no-cache"),
            (header::VARY, "accept-encoding, origin"),
        ];
        if get_header(headers, header::IF_NONE_MATCH).contains(&self.etag) {
            return (StatusCode::NOT_MODIFIED, cache_headers).into_response();
        }
        let type_headers =
            [(header::CONTENT_TYPE, self.content_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        let (encoding, body) = self.compress(headers).await.unzip();
        let encoding_header = encoding.map(|encoding| [(header::CONTENT_ENCODING, encoding)]);
        (cache_headers, type_headers, encoding_header, body.unwrap_or(self.plain.into())).into_response()
    }

    /// Brotli takes seconds, so it is computed in the background, and requests get gzip until it is ready.
    async fn compress(self: &Arc<Self>, headers: &HeaderMap) -> Option<(&'static str, Bytes)> {
        let plain = self.plain;
        if should_use_encoding(headers, "br") {
            if let Some(bytes) = self.brotli.get() {
                return Some(("br", bytes.clone()));
            }
            let this = self.clone();
            // A blocking task of the runtime would delay its shutdown.
            self.brotli_start.call_once(|| {
                std::thread::spawn(move || compress_brotli(plain).map(|bytes| this.brotli.set(bytes.into())));
            });
        }
        if !should_use_encoding(headers, "gzip") {
            return None;
        }
        let compress = async || spawn_blocking(move || compress_gzip(plain).map(Bytes::from)).await?;
        Some(("gzip", self.gzip.get_or_try_init(compress).await.ok()?.clone()))
    }
}

fn get_header(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Over loopback, decompressing takes longer than transferring the plain file.
fn should_use_encoding(headers: &HeaderMap, encoding: &str) -> bool {
    let is_loopback = ["localhost:", "127.0.0.1:", "[::1]:"]
        .iter()
        .any(|prefix| get_header(headers, header::HOST).starts_with(prefix));
    !is_loopback && get_header(headers, header::ACCEPT_ENCODING).split(',').any(|it| it.trim() == encoding)
}
