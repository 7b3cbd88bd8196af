//! Bundled packages, stored in the browser's cache by digest and verified on each read.

use js_sys::Array;
use onemcp_protocol::Digest;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Cache, Request, Response};

use crate::js::get_worker_scope;
use crate::relay::{RelayClient, read_body};

const CACHE: &str = "1mcp-layers";
/// The oldest layers are evicted beyond this count.
const MAX_CACHED_LAYERS: u32 = 64;

pub async fn load(relay: &RelayClient, session: &str, run: &str, digest: Digest) -> Result<Vec<u8>, String> {
    let key = format!("{}/capsules/{digest}", relay.url());
    if let Some(layer) = read_cached(&key).await.filter(|layer| Digest::of(layer) == digest) {
        return Ok(layer);
    }
    let mut layer = relay.get(&format!("/capsules/{session}/{digest}"), Some(run)).await?;
    if Digest::of(&layer) != digest {
        return Err("a package does not match the digest in its capsule".into());
    }
    // A full cache costs only another download.
    let _ = write_cached(&key, &mut layer).await;
    Ok(layer)
}

async fn open_cache() -> Result<Cache, JsValue> {
    Ok(JsFuture::from(get_worker_scope().caches()?.open(CACHE)).await?.unchecked_into())
}

async fn read_cached(key: &str) -> Option<Vec<u8>> {
    let found = JsFuture::from(open_cache().await.ok()?.match_with_str(key)).await.ok()?;
    read_body(&found.dyn_into().ok()?).await.ok()
}

async fn write_cached(key: &str, layer: &mut [u8]) -> Result<(), JsValue> {
    let cache = open_cache().await?;
    JsFuture::from(cache.put_with_str(key, &Response::new_with_opt_u8_array(Some(layer))?)).await?;
    let keys: Array = JsFuture::from(cache.keys()).await?.unchecked_into();
    for oldest in keys.iter().take(keys.length().saturating_sub(MAX_CACHED_LAYERS) as usize) {
        JsFuture::from(cache.delete_with_request(oldest.unchecked_ref::<Request>())).await?;
    }
    Ok(())
}
