//! Web Locks, which order the requests of all tabs. The browser releases the locks of a tab that closes.

use futures::channel::oneshot;
use js_sys::{Function, Promise};
use serde_json::json;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use super::handles::JsResult;
use crate::js::to_js;

#[wasm_bindgen]
extern "C" {
    /// web-sys has this API only behind a flag for unstable ones.
    #[wasm_bindgen(catch, js_namespace = ["navigator", "locks"], js_name = request)]
    fn request_lock(name: &str, options: &JsValue, callback: &Function) -> JsResult<Promise>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum LockMode {
    Shared,
    Exclusive,
    /// Exclusive, without waiting.
    IfAvailable,
}

/// Dropping it releases the lock.
pub struct LockGuard {
    _release: oneshot::Sender<()>,
}

/// Returns `None` only for [`LockMode::IfAvailable`]. Dropping the future gives up the lock.
pub async fn acquire_lock(name: &str, mode: LockMode) -> JsResult<Option<LockGuard>> {
    let ((grant, granted), (release, released)) = (oneshot::channel(), oneshot::channel::<()>());
    let hold = Closure::once_into_js(move |lock: JsValue| {
        let _ = grant.send(!lock.is_null());
        future_to_promise(async move {
            let _ = released.await;
            Ok(JsValue::UNDEFINED)
        })
    });
    let options = json!({
        "mode": if mode == LockMode::Shared { "shared" } else { "exclusive" },
        "ifAvailable": mode == LockMode::IfAvailable,
    });
    drop(request_lock(name, &to_js(&options), hold.unchecked_ref())?);
    let is_granted = granted.await.map_err(|_| "the lock request was dropped")?;
    Ok(is_granted.then_some(LockGuard { _release: release }))
}
