//! The frame around the views.

use std::collections::BTreeMap;

use yew::prelude::*;

use crate::host::{HostSwitch, use_host};
use crate::live::{LiveState, use_event_subscription};
use crate::route::{build_href, use_route};
use crate::sign_in::sign_out;
use crate::views::{Approvals, Files, Playground, Runs, Servers, Tokens, Tools};

const VIEWS: [&str; 7] = ["Playground", "Runs", "Tools", "Servers", "Files", "Approvals", "Tokens"];
/// These stay mounted once they have been opened, so that typed text and uploads outlast a switch to another view.
const STATEFUL_VIEWS: [&str; 4] = ["Playground", "Servers", "Files", "Tokens"];

#[derive(Properties, PartialEq)]
pub struct Props {
    /// Called when the relay no longer accepts the token.
    pub on_rejected: Callback<()>,
}

#[component]
pub fn App(Props { on_rejected }: &Props) -> Html {
    let (route, live, host) = (use_route(), use_event_subscription(on_rejected.clone()), use_host());
    let is_routed = |view: &&str| route.first().is_some_and(|name| view.eq_ignore_ascii_case(name));
    let view = VIEWS.into_iter().find(is_routed).unwrap_or(VIEWS[0]);
    let mounted_routes = use_mut_ref(BTreeMap::<&str, Vec<String>>::new);
    mounted_routes.borrow_mut().retain(|name, _| STATEFUL_VIEWS.contains(name));
    mounted_routes.borrow_mut().insert(view, route);
    let render_view = |(&name, route): (&&'static str, &Vec<String>)| {
        let get_part =
            |index: usize| route.get(index).filter(|part| !part.is_empty()).cloned().map(AttrValue::from);
        let is_visible = name == view;
        html! {
            <main key={name} hidden={!is_visible}>{match name {
                "Playground" => html! { <Playground tab_id={host.status.tab_id.clone()} /> },
                "Runs" => html! { <Runs selected={get_part(1)} /> },
                "Tools" => html! { <Tools selected={get_part(1)} /> },
                "Servers" => html! { <Servers {is_visible} /> },
                "Files" => html! { <Files session={get_part(1)} selected={get_part(2)} {is_visible} /> },
                "Tokens" => html! { <Tokens {is_visible} /> },
                _ => html! { <Approvals /> },
            }}</main>
        }
    };
    let views: Html = mounted_routes.borrow().iter().map(render_view).collect();
    let pending_count = live.approval_requests.len();
    use_effect_with((view, pending_count), |&(view, pending_count)| {
        let count = if pending_count > 0 { format!("({pending_count}) ") } else { String::new() };
        gloo::utils::document().set_title(&format!("{count}{view} · 1mcp"));
    });
    let link = |name: &'static str| {
        html! {
            <a href={build_href(&[&name.to_lowercase()])} aria-current={(name == view).then_some("page")}>
                {name}
                if name == "Approvals" && pending_count > 0 { <span class="count">{pending_count}</span> }
            </a>
        }
    };
    html! {
        <ContextProvider<UseReducerHandle<LiveState>> context={live.clone()}>
            <header>
                <span class="brand">{"1mcp"}</span>
                <nav aria-label="Views">{for VIEWS.map(link)}</nav>
                <HostSwitch host={host.clone()} />
                <button class="quiet" onclick={|_| sign_out()}>{"Sign out"}</button>
            </header>
            <div class="banners" aria-live="polite">
                if live.connected == Some(false) {
                    <p class="banner">{"The relay does not answer. Trying again…"}</p>
                } else if pending_count > 0 && view != "Approvals" {
                    <p class="banner">{"A script is waiting for your approval. "}<a href={build_href(&["approvals"])}>{"Review it"}</a></p>
                }
            </div>
            {views}
        </ContextProvider<UseReducerHandle<LiveState>>>
    }
}
