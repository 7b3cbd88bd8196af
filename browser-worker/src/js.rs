//! The boundary with JavaScript: the worker's scope, its messages and its errors.

use gloo::events::EventListener;
use js_sys::Reflect;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use web_sys::{DedicatedWorkerGlobalScope, EventTarget, MessageEvent};

pub fn get_worker_scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

/// A thrown value as text.
pub fn describe_exception(thrown: &JsValue) -> String {
    let message = || Reflect::get(thrown, &"message".into()).ok()?.as_string();
    thrown.as_string().or_else(message).unwrap_or_else(|| "an unknown error".into())
}

/// Plain objects and arrays, ready for `postMessage`.
pub fn to_js(value: &impl Serialize) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).expect_throw("a message serializes")
}

/// Passes each message that `target` receives to `handle`, until the listener is dropped.
pub fn on_message<T: DeserializeOwned>(
    target: &EventTarget,
    mut handle: impl FnMut(Result<T, String>) + 'static,
) -> EventListener {
    EventListener::new(target, "message", move |event| {
        let data = event.unchecked_ref::<MessageEvent>().data();
        handle(serde_wasm_bindgen::from_value(data).map_err(|error| error.to_string()));
    })
}

/// A longer delay would overflow `setTimeout` and fire at once.
pub async fn sleep(ms: u32) {
    gloo::timers::future::TimeoutFuture::new(ms.min(i32::MAX as u32)).await;
}
