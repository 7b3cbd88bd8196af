//! Hooks that fetch data from the relay and keep it current.

use std::rc::Rc;

use gloo::timers::callback::Interval;
use serde::de::DeserializeOwned;
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

use crate::live::use_live;
use crate::relay::use_relay;

const POLL_INTERVAL_MS: u32 = 1000;

/// `None` until the first response.
pub type Loaded<T> = Option<Result<Rc<T>, String>>;

/// One request is in flight at a time, and none is aborted, so a fast-changing `version` cannot starve the view.
#[hook]
fn use_parsed<T: 'static>(
    path: Option<String>,
    version: u64,
    parse: fn(String) -> Result<T, String>,
) -> Loaded<T> {
    let (relay, live, loaded) = (use_relay(), use_live(), use_state(|| None));
    let (next_path, is_loading, setter) =
        (use_mut_ref(|| None::<String>), use_mut_ref(|| false), loaded.setter());
    use_effect_with((path, version, live.connected), move |(path, ..)| {
        next_path.replace(path.clone());
        if !is_loading.replace(true) {
            spawn_local(async move {
                while let Some(path) = next_path.take() {
                    setter.set(Some(relay.get_text(&path).await.and_then(parse).map(Rc::new)));
                }
                is_loading.replace(false);
            });
        }
    });
    (*loaded).clone()
}

/// Fetches again when `path` or `version` changes or the relay returns. Meanwhile it gives the previous response.
#[hook]
pub fn use_json<T: DeserializeOwned + 'static>(path: Option<String>, version: u64) -> Loaded<T> {
    use_parsed(path, version, |text| serde_json::from_str(&text).map_err(|error| error.to_string()))
}

#[hook]
pub fn use_text(path: String, version: u64) -> Loaded<String> {
    use_parsed(Some(path), version, Ok)
}

/// Returns a version that changes every second while `is_active`, and a callback that changes it now.
#[hook]
pub fn use_polling(is_active: bool) -> (u64, Callback<()>) {
    let version = use_state(|| 0);
    let setter = version.setter();
    let reload = use_callback((), move |(), ()| setter.set(js_sys::Date::now() as u64));
    use_effect_with((reload.clone(), is_active), |(reload, is_active)| {
        let reload = reload.clone();
        let timer = is_active.then(|| {
            reload.emit(());
            Interval::new(POLL_INTERVAL_MS, move || reload.emit(()))
        });
        || drop(timer)
    });
    (*version, reload)
}
