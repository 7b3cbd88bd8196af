//! The form that adds a server.

use onemcp_protocol::console::{NewServer, ServerKind};
use yew::prelude::*;

use super::{bind_input, on_submit, render_field};
use crate::action::use_action;

#[derive(Properties, PartialEq)]
pub struct Props {
    pub on_added: Callback<()>,
}

#[component]
pub fn ServerForm(Props { on_added }: &Props) -> Html {
    let (name, target, base_url, settings) =
        (use_state(String::new), use_state(String::new), use_state(String::new), use_state(String::new));
    let (action, kind_name, scope) = (use_action(), use_state(String::new), use_state(|| "user".to_owned()));
    let (kind, target_label, target_example) = match kind_name.as_str() {
        "url" => (ServerKind::Url, "URL", "https://example.com/mcp"),
        "openapi" => (ServerKind::OpenApi, "Document", "https://example.com/openapi.json"),
        _ => (ServerKind::Command, "Command", "npx -y @modelcontextprotocol/server-memory"),
    };
    let (settings_label, settings_example) = match kind {
        ServerKind::Command => ("Variables, one on each line", "API_KEY=…"),
        _ => ("Headers, one on each line", "Authorization: Bearer …"),
    };
    let server = NewServer {
        name: name.trim().into(),
        kind,
        target: (*target).clone(),
        base_url: (*base_url).clone(),
        settings: (*settings).clone(),
        scope: (*scope).clone(),
    };
    let (fields, on_added) =
        ([&name, &target, &base_url, &settings].map(UseStateHandle::setter), on_added.clone());
    let add_server = action.bind(async move |relay| {
        relay.post::<()>("/api/servers", &server).await?;
        fields.iter().for_each(|field| field.set(String::new()));
        on_added.emit(());
        Ok(())
    });
    html! {
        <form class="card narrow form" aria-label="Add a server" onsubmit={on_submit(add_server)}>
            <h2>{"Add a server"}</h2>
            // The fields are cleared on success, so they take no text meanwhile.
            <fieldset disabled={action.is_running()}>
                {render_field("Name", "memory", &name)}
                <label>{"Kind"}<select oninput={bind_input(&kind_name)}>
                    <option value="command" selected=true>{"A program"}</option>
                    <option value="url">{"A remote MCP server"}</option>
                    <option value="openapi">{"An OpenAPI description"}</option>
                </select></label>
                <label>{"Scope"}<select oninput={bind_input(&scope)}>
                    <option value="user" selected=true>{"Me, in every project"}</option>
                    <option value="local">{"Me, in this project"}</option>
                    <option value="project">{"Everyone in this project"}</option>
                </select></label>
                <div class="wide">{render_field(target_label, target_example, &target)}</div>
                if kind == ServerKind::OpenApi { <div class="wide">{render_field("Base URL, to override its own", "", &base_url)}</div> }
                <label class="wide">{settings_label}<textarea rows="2" spellcheck="false" placeholder={settings_example} value={(*settings).clone()} oninput={bind_input(&settings)} /></label>
            </fieldset>
            <button class="primary">{"Add"}</button>
            {action.render_error()}
        </form>
    }
}
