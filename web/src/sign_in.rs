//! Gets the API token, from the sign-in link or a form. It is kept for this tab alone.

use std::rc::Rc;

use gloo::events::EventListener;
use gloo::storage::{SessionStorage, Storage};
use gloo::utils::{document, window};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::spawn_local;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::app::App;
use crate::relay::{INVALID_TOKEN, Relay};

const KEY: &str = "1mcp:relay";

/// Returns the default relay URL of a console that is hosted separately from the relay.
fn get_configured_relay_url() -> Option<String> {
    document().query_selector("meta[name=onemcp-relay]").ok()??.get_attribute("content")
}

fn get_initial_relay() -> Relay {
    let location = window().location();
    let stored = SessionStorage::get(KEY).ok();
    let url = get_configured_relay_url().or_else(|| location.origin().ok()).unwrap_or_default();
    let Some(token) = location
        .hash()
        .ok()
        .and_then(|hash| js_sys::decode_uri_component(hash.strip_prefix("#token=")?).ok())
    else {
        return stored.unwrap_or(Relay { url, token: String::new() });
    };
    // The token must not stay in the address bar or the history.
    let _ =
        window().history().and_then(|history| history.replace_state_with_url(&JsValue::NULL, "", Some("#/")));
    Relay { url, token: token.into() }
}

pub fn sign_out() {
    SessionStorage::delete(KEY);
    let _ = window().location().reload();
}

#[component]
pub fn SignIn() -> Html {
    let relay = use_state(|| Rc::new(get_initial_relay()));
    let sign_in_result = use_state(|| None);
    let (url, token, attempt_count) = (use_node_ref(), use_node_ref(), use_state(|| 0));
    use_effect_with((), |()| {
        let listener = EventListener::new(&window(), "hashchange", |_| {
            // A sign-in link was pasted into this tab.
            if window().location().hash().is_ok_and(|hash| hash.starts_with("#token=")) {
                let _ = window().location().reload();
            }
        });
        || drop(listener)
    });
    let setter = sign_in_result.setter();
    use_effect_with(((*relay).clone(), *attempt_count), move |(relay, _)| {
        let relay = relay.clone();
        spawn_local(async move {
            let result = if relay.token.is_empty() { Err(String::new()) } else { relay.check_token().await };
            setter.set(Some(result.map(|()| _ = SessionStorage::set(KEY, &*relay))));
        });
    });
    let error = match &*sign_in_result {
        None => return Html::default(),
        Some(Ok(())) => {
            let setter = sign_in_result.setter();
            let on_rejected = move |()| setter.set(Some(Err(INVALID_TOKEN.into())));
            return html! { <ContextProvider<Rc<Relay>> context={(*relay).clone()}><App {on_rejected} /></ContextProvider<Rc<Relay>>> };
        }
        Some(Err(error)) => error.clone(),
    };
    let submit = {
        let (relay, url, token) = (relay.clone(), url.clone(), token.clone());
        move |event: SubmitEvent| {
            event.prevent_default();
            let value = |field: &NodeRef| {
                field
                    .cast::<HtmlInputElement>()
                    .map(|input| input.value().trim().trim_end_matches('/').to_owned())
            };
            let token = token
                .cast::<HtmlInputElement>()
                .map(|input| input.value().trim().to_owned())
                .filter(|token| !token.is_empty())
                .unwrap_or_else(|| relay.token.clone());
            attempt_count.set(*attempt_count + 1);
            relay.set(Rc::new(Relay { url: value(&url).unwrap_or_else(|| relay.url.clone()), token }));
        }
    };
    html! {
        <form class="sign-in card" onsubmit={submit}>
            <h1>{"Sign in to 1mcp"}</h1>
            <p>{"Open the link that "}<code>{"1mcp serve"}</code>{" printed, or paste what "}<code>{"1mcp token"}</code>{" prints."}</p>
            if get_configured_relay_url().is_some() {
                <label>{"Relay"}<input ref={url} name="relay" type="url" required=true value={relay.url.clone()} /></label>
            }
            <label>{"API token"}<input ref={token} name="token" type="password" autocomplete="off" autofocus=true /></label>
            if !error.is_empty() { <p class="problem" role="alert">{error}</p> }
            <button class="primary">{"Sign in"}</button>
        </form>
    }
}
