//! Write a script and run it, as an agent would.

use serde_json::json;
use web_sys::HtmlSelectElement;
use yew::prelude::*;

use super::run::RunView;
use super::{render_empty_state, render_error, render_heading};
use crate::action::{on_single_click, use_action};
use crate::drafts::{EXAMPLES, Script, list_drafts};
use crate::editor::Editor;
use crate::live::use_live;
use crate::relay::encode;

const DRAFT_TITLE_CHARS: usize = 24;

#[derive(Properties, PartialEq)]
pub struct Props {
    /// Set while this tab can run scripts.
    pub tab_id: Option<String>,
}

#[component]
pub fn Playground(Props { tab_id }: &Props) -> Html {
    let (action, live, picker) = (use_action(), use_live(), use_node_ref());
    // Two keys can arrive before one render, so handlers change the script in place.
    let (script, is_saved) = (use_mut_ref(Script::restore), use_state(|| true));
    let (prefers_tab, run_id) = (use_state(|| true), use_state(|| None::<String>));
    let (attached, target_tab) = (tab_id.is_some(), tab_id.as_deref().filter(|_| *prefers_tab));
    let in_tab = target_tab.is_some();
    let run = {
        let query = target_tab.map(|id| format!("?tab={}", encode(id))).unwrap_or_default();
        let (script, run_id) = (script.clone(), run_id.setter());
        action.bind(async move |relay| {
            let request =
                json!({"code": script.borrow().code, "runtime": if in_tab { "browser" } else { "backend" }});
            relay.post(&format!("/session/default/runs{query}"), &request).await.map(|id| run_id.set(id))
        })
    };
    let (edited, setter) = (script.clone(), is_saved.setter());
    let edit = move |code| {
        let is_saved = edited.borrow_mut().save(code);
        setter.set(is_saved);
    };
    let (opened, setter) = (script.clone(), is_saved.setter());
    let open = Callback::from(move |key: String| {
        opened.replace(Script::open(key));
        setter.set(true);
    });
    let current = script.borrow().clone();
    let delete_draft = {
        let (draft, open) = (current.clone(), open.clone());
        move |_| {
            if gloo::utils::window().confirm_with_message("Delete this draft?") == Ok(true) {
                draft.delete();
                open.emit(String::new());
            }
        }
    };
    let (select, key) = (picker.clone(), current.key.clone());
    use_effect(move || select.cast::<HtmlSelectElement>().iter().for_each(|select| select.set_value(&key)));
    let render_draft = |draft: Script| {
        let title: String =
            draft.code.trim().lines().next().unwrap_or_default().chars().take(DRAFT_TITLE_CHARS).collect();
        html! { <option value={draft.key}>{format!("Draft: {title}")}</option> }
    };
    let read_choice = |event: Event| event.target_unchecked_into::<HtmlSelectElement>().value();
    let set_host = prefers_tab.setter();
    let result = match &*run_id {
        None => render_empty_state(
            "Nothing has run yet",
            html! { <>{"Press Run, or "}<kbd>{"Ctrl"}</kbd>{" "}<kbd>{"Enter"}</kbd>{"."}</> },
        ),
        Some(id) => match live.runs.iter().find(|run| run.id == *id) {
            Some(summary) => {
                html! { <RunView key={id.as_str()} summary={summary.clone()} with_code=false /> }
            }
            None => html! { <p class="empty">{"Starting…"}</p> },
        },
    };
    html! {
        <>
            {render_heading("Playground", "Your agent chains MCP tools in a script, and reads only its result. 1mcp signs each script and runs it in a sandbox: in this tab, or on the backend.")}
            <div class="panes">
                <section class="card">
                    <div class="bar">
                        <select ref={picker} aria-label="Example" onchange={open.reform(read_choice)}>
                            {for EXAMPLES.map(|(name, _)| html! { <option value={name}>{name}</option> })}
                            {for list_drafts().into_iter().map(render_draft)}
                        </select>
                        if current.is_draft() { <button class="quiet" onclick={delete_draft}>{"Delete draft"}</button> }
                        <select class="end" aria-label="Where to run" onchange={move |event| set_host.set(read_choice(event) == "In this tab")} key={usize::from(attached)}>
                            <option selected={in_tab} disabled={!attached}>{"In this tab"}</option>
                            <option selected={!in_tab}>{"On the backend"}</option>
                        </select>
                        <button class="primary" onclick={on_single_click(&run)}>{"Run"}</button>
                    </div>
                    <Editor code={current.code} on_change={edit} on_run={run} />
                    if !*is_saved { {render_error("The browser's storage is full or off, so this draft will not outlast a reload.")} }
                </section>
                <section class="card detail" aria-label="Result">{action.render_error()}{result}</section>
            </div>
        </>
    }
}
