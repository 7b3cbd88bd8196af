//! The view of pending approval requests and saved approvals.

use onemcp_protocol::console::{ApprovalRequest, Decision, SavedApprovalRow, escape_hidden_characters};
use yew::prelude::*;

use super::{render_empty_state, render_heading, render_loaded};
use crate::action::{GuardedButton, use_action};
use crate::live::use_live;
use crate::loader::{use_json, use_polling};
use crate::relay::encode;
use crate::route::build_href;

#[component]
pub fn Approvals() -> Html {
    let (live, action, (version, reload)) = (use_live(), use_action(), use_polling(true));
    let saved = use_json::<Vec<SavedApprovalRow>>(Some("/api/approvals".into()), version);
    // The IDs of the cards and rows so far. A change in them moves everything below.
    let mut layout = String::new();
    let render_card = |(id, request): &(String, ApprovalRequest)| {
        let ApprovalRequest { run, session, token, server, tool, arguments, can_save, .. } = request;
        layout += id;
        let render_button = |decision: Decision, label: String, class: &'static str| {
            let path = format!("/session/{session}/approvals/{id}");
            let on_click = action.bind(async move |relay| relay.post(&path, &decision).await);
            html! { <GuardedButton layout={layout.clone()} {label} {class} {on_click} /> }
        };
        html! {
            <section class="card approval" key={id.as_str()}>
                <h2><code>{escape_hidden_characters(&format!("{server}.{tool}"))}</code></h2>
                <p class="faint"><a href={build_href(&["runs", run])}>{"A script"}</a>{token.as_ref().map(|name| format!(" of the token {name}"))}{format!(" in session {session} wants to call this with:")}</p>
                // Show the exact text that will be sent: parsing it could hide a duplicate key or round a
                // number.
                <pre class="block reply" tabindex="0">{escape_hidden_characters(arguments)}</pre>
                <div class="choices">
                    {render_button(Decision::Once, "Allow once".into(), "primary")}
                    if *can_save {
                        {render_button(Decision::Tool, "Always allow this tool".into(), "")}
                        {render_button(Decision::Server, format!("Always allow all of {server}"), "")}
                    }
                    {render_button(Decision::Decline, "Decline".into(), "danger")}
                </div>
            </section>
        }
    };
    let cards: Html = live.approval_requests.iter().map(render_card).collect();
    let mut render_saved = |row: &SavedApprovalRow| {
        layout += &row.id;
        let (path, reload) = (format!("/api/approvals/{}", encode(&row.id)), reload.clone());
        let on_click = action.bind(async move |relay| relay.delete(&path).await.map(|()| reload.emit(())));
        let subject = row
            .tool
            .as_ref()
            .map_or(format!("All of {}", row.server), |tool| format!("{}.{tool}", row.server));
        html! {
            <li class="entry" key={row.id.as_str()}>
                <code>{escape_hidden_characters(&subject)}</code>
                <GuardedButton layout={layout.clone()} label="Revoke" class="danger end" {on_click} />
            </li>
        }
    };
    let saved = render_loaded(&saved, |rows| match rows.len() {
        0 => html! { <p class="entry faint">{"No approval is saved."}</p> },
        _ => html! { <ul>{for rows.iter().map(&mut render_saved)}</ul> },
    });
    html! {
        <>
            {render_heading("Approvals", "A destructive call, or one that your policy lists under “ask”, waits here. Its run's clock is stopped.")}
            if live.approval_requests.is_empty() {
                <div class="card narrow">{render_empty_state("Nothing is waiting", "While this console is open, it is asked along with your MCP client.".into())}</div>
            } else {
                {cards}
            }
            <section class="card narrow" aria-label="Saved approvals"><h2 class="bar">{"Always allowed"}</h2>{saved}</section>
            <div class="toast">{action.render_error()}</div>
        </>
    }
}
