//! The view of the upstream servers: their state, their errors, and the actions on them.

use onemcp_protocol::console::{ConfigStatus, ServerRow, escape_hidden_characters};
use yew::prelude::*;

use super::server_form::ServerForm;
use super::{VisibilityProps, render_empty_state, render_error, render_heading, render_loaded};
use crate::action::{GuardedButton, on_single_click, use_action};
use crate::format::format_count;
use crate::loader::{use_json, use_polling};
use crate::relay::encode;

#[component]
pub fn Servers(&VisibilityProps { is_visible }: &VisibilityProps) -> Html {
    let (consent, (version, reload)) = (use_action(), use_polling(is_visible));
    let servers = use_json::<Vec<ServerRow>>(Some("/api/servers".into()), version);
    let config = use_json::<ConfigStatus>(Some("/api/config".into()), version)
        .and_then(Result::ok)
        .unwrap_or_default();
    let digest = config.digest.clone();
    let grant_consent = consent.bind(async move |relay| relay.post("/api/config/consent", &digest).await);
    let hint = html! { <>{"Add one below, or bring in the ones that you have with "}<code>{"1mcp mcp import"}</code>{"."}</> };
    let render_rows = |servers: &Vec<ServerRow>| match servers.len() {
        0 => render_empty_state("No servers yet", hint),
        _ => {
            html! { <ul>{for servers.iter().map(|server| html! { <Server key={server.name.as_str()} server={server.clone()} reload={reload.clone()} /> })}</ul> }
        }
    };
    html! {
        <>
            {render_heading("Servers", "The MCP servers and APIs that scripts can call. Each starts when it is first needed.")}
            if let Some(error) = &config.error {
                <div class="card narrow">{render_error(&format!("The last good config is still in use. {error}"))}</div>
            }
            if !config.pending.is_empty() {
                <section class="card approval" aria-label="Consent">
                    <h2>{"This project's config needs your consent"}</h2>
                    {for config.pending.iter().map(|[file, subject, detail]| html! {
                        <pre class="block reply">{escape_hidden_characters(&format!("{subject} in {file}"))}{"\n"}{escape_hidden_characters(detail)}</pre>
                    })}
                    <div class="choices"><GuardedButton layout={format!("{}{:?}", config.digest, config.error)} label="Give consent" class="primary" on_click={grant_consent} /></div>
                    {consent.render_error()}
                </section>
            }
            <div class="card servers">{render_loaded(&servers, render_rows)}</div>
            <ServerForm on_added={reload.clone()} />
        </>
    }
}

#[derive(Properties, PartialEq)]
struct Props {
    server: ServerRow,
    reload: Callback<()>,
}

#[component]
fn Server(Props { server, reload }: &Props) -> Html {
    let (action, login_url) = (use_action(), use_state(|| None::<String>));
    let url_setter = login_url.setter();
    use_effect_with((server.state.clone(), server.error.clone()), move |_| url_setter.set(None));
    let format_path = |verb: &str| format!("/api/servers/{}/{verb}", encode(&server.name));
    let render_button = |label: &'static str, on_click: Callback<()>| {
        html! { <button aria-label={format!("{label} {}", server.name)} aria-busy={action.is_running().to_string()} onclick={on_single_click(&on_click)}>{label}</button> }
    };
    let bind_post = |verb: &str, body: bool| {
        let (path, reload) = (format_path(verb), reload.clone());
        action.bind(async move |relay| relay.post(&path, &body).await.map(|()| reload.emit(())))
    };
    let (path, url_setter) = (format_path("login"), login_url.setter());
    let start_login =
        action.bind(async move |relay| relay.post(&path, &()).await.map(|url| url_setter.set(url)));
    let class_name = match server.state.as_str() {
        "connected" => "good",
        "starting" | "needs-login" | "needs-consent" => "busy",
        "failed" => "bad",
        _ => "",
    };
    html! {
        <li>
            <div class="server">
                <strong>{&server.name}</strong>
                <span class={classes!("state", class_name)}>{server.state.replace('-', " ")}</span>
                <span>{server.tools.map(|count| format_count(count, "tool"))}</span>
                <span class="faint">{format!("{} scope", server.scope)}{server.usable.then(|| format!(" · {}", server.transport))}</span>
                <div class="choices">
                    if server.can_log_in { {render_button("Log in", start_login)} }
                    if server.usable { {render_button("Restart", bind_post("refresh", true))} }
                    {match server.state == "disabled" {
                        true => render_button("Enable", bind_post("disabled", false)),
                        false => render_button("Disable", bind_post("disabled", true)),
                    }}
                </div>
            </div>
            if let Some(url) = login_url.as_ref().filter(|url| url.starts_with("http")) {
                <p><a href={url.clone()} target="_blank" rel="noopener noreferrer">{"Continue to the sign-in page"}</a></p>
            }
            {action.render_error().or_else(|| server.error.as_deref().map(render_error))}
            if !server.stderr.is_empty() { <details><summary>{"stderr"}</summary><pre class="block reply">{&server.stderr}</pre></details> }
        </li>
    }
}
