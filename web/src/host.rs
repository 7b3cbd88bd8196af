//! Attaches this tab as a host for the operator's sessions, through the relay's `/client.js`.

use gloo::storage::{SessionStorage, Storage};
use js_sys::{Array, Function, Promise, Reflect};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use yew::prelude::*;

use crate::relay::{Relay, use_relay};

const KEY: &str = "1mcp:host";

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = import)]
    fn import_module(url: &str) -> Promise;

    type Client;
    #[wasm_bindgen(method, getter, js_name = tabId)]
    fn tab_id(this: &Client) -> String;
    #[wasm_bindgen(method)]
    fn connect(this: &Client) -> Promise;
    #[wasm_bindgen(method)]
    fn disconnect(this: &Client) -> Promise;
    #[wasm_bindgen(method)]
    fn on(this: &Client, kind: &str, listener: &JsValue) -> Function;
}

#[derive(Clone, Default, PartialEq)]
pub struct Status {
    /// The client's connection state.
    state: String,
    reason: Option<String>,
    /// Set while this tab can run scripts.
    pub tab_id: Option<String>,
}

impl Status {
    fn new(state: &str, reason: Option<String>) -> Self {
        Self { state: state.into(), reason, tab_id: None }
    }
}

#[derive(Clone, PartialEq)]
pub struct Host {
    pub enabled: UseStateHandle<bool>,
    pub status: Status,
}

/// Dropping it detaches, and the backend takes over the runs in flight.
struct Attachment {
    client: Client,
    stop_listening: Function,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let _ = self.stop_listening.call0(&JsValue::NULL);
        let _ = self.client.disconnect();
    }
}

fn get_string_property(object: &JsValue, name: &str) -> Option<String> {
    Reflect::get(object, &name.into()).ok()?.as_string()
}

async fn stay_attached(relay: &Relay, set_status: UseStateSetter<Status>) -> Result<(), JsValue> {
    let module = JsFuture::from(import_module(&format!("{}/client.js", relay.url))).await?;
    let class: Function = Reflect::get(&module, &"RelayBrowserClient".into())?.dyn_into()?;
    let options =
        js_sys::JSON::parse(&serde_json::json!({"token": relay.token, "engine": "native"}).to_string())?;
    let client: Client =
        Reflect::construct(&class, &Array::of2(&relay.url.as_str().into(), &options))?.unchecked_into();
    let observed: Client = client.clone().unchecked_into();
    let listener = move |event: JsValue| {
        let state = get_string_property(&event, "state").unwrap_or_default();
        let tab_id = (state == "attached").then(|| observed.tab_id());
        set_status.set(Status { state, reason: get_string_property(&event, "reason"), tab_id });
    };
    let stop_listening = client.on("state", &Closure::<dyn Fn(JsValue)>::new(listener).into_js_value());
    let attachment = Attachment { client, stop_listening };
    JsFuture::from(attachment.client.connect()).await?;
    std::future::pending().await
}

#[hook]
pub fn use_host() -> Host {
    let relay = use_relay();
    let enabled = use_state(|| SessionStorage::get(KEY).unwrap_or(true));
    let status = use_state(|| Status::new("connecting", None));
    let set_status = status.setter();
    use_effect_with(*enabled, move |&enabled| {
        let _ = SessionStorage::set(KEY, enabled);
        set_status.set(Status::new(if enabled { "connecting" } else { "off" }, None));
        let (attach, abort) = futures::future::abortable(async move {
            if enabled && let Err(error) = stay_attached(&relay, set_status.clone()).await {
                set_status.set(Status::new("detached", get_string_property(&error, "message")));
            }
        });
        spawn_local(async { _ = attach.await });
        move || abort.abort()
    });
    Host { enabled, status: (*status).clone() }
}

#[derive(Properties, PartialEq)]
pub struct Props {
    pub host: Host,
}

#[component]
pub fn HostSwitch(Props { host }: &Props) -> Html {
    let (enabled, Status { state, reason, .. }) = (host.enabled.clone(), &host.status);
    let text = match state.as_str() {
        "attached" => "This tab can run scripts",
        "connecting" | "reconnecting" => "Connecting…",
        _ => "This tab runs no scripts",
    };
    html! {
        <label class="switch" title={reason.clone().unwrap_or_else(|| "Whether this tab runs your agent's scripts".into())}>
            <input type="checkbox" role="switch" aria-label="Run scripts in this tab" checked={*enabled} onchange={move |_| enabled.set(!*enabled)} />
            <span role="status" data-state={state.clone()}>{text}{reason.as_ref().filter(|_| state != "reconnecting").map(|reason| format!(": {reason}"))}</span>
        </label>
    }
}
