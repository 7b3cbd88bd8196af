//! The view and its selection live in the URL's fragment, so links and the back button work.

use gloo::events::EventListener;
use gloo::utils::window;
use yew::prelude::*;

use crate::relay::encode;

pub fn build_href(parts: &[&str]) -> String {
    parts.iter().fold("#".into(), |href, part| href + "/" + &encode(part))
}

pub fn navigate(parts: &[&str]) {
    let _ = window().location().set_hash(&build_href(parts));
}

fn read_current_route() -> Vec<String> {
    let hash = window().location().hash().unwrap_or_default();
    hash.split('/')
        .skip(1)
        .filter_map(|part| js_sys::decode_uri_component(part).ok().map(String::from))
        .collect()
}

#[hook]
pub fn use_route() -> Vec<String> {
    let route = use_state(read_current_route);
    let set = route.setter();
    use_effect_with((), |()| {
        let listener = EventListener::new(&window(), "hashchange", move |_| set.set(read_current_route()));
        || drop(listener)
    });
    (*route).clone()
}
