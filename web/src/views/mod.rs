//! One module for each view, and the components that they share.

mod approvals;
mod files;
mod list;
mod playground;
mod run;
mod runs;
mod server_form;
mod servers;
mod tokens;
mod tools;
mod uploads;

pub use approvals::Approvals;
pub use files::Files;
pub use playground::Playground;
pub use runs::Runs;
pub use servers::Servers;
pub use tokens::Tokens;
pub use tools::Tools;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::loader::Loaded;

fn render_heading(title: &'static str, lead: &'static str) -> Html {
    html! { <div class="heading"><h1>{title}</h1><p>{lead}</p></div> }
}

fn render_empty_state(title: &'static str, hint: Html) -> Html {
    html! { <div class="empty"><h2>{title}</h2><p>{hint}</p></div> }
}

pub fn render_error(text: &str) -> Html {
    html! { <p class="problem" role="alert">{text}</p> }
}

fn render_loaded<T>(loaded: &Loaded<T>, show: impl FnOnce(&T) -> Html) -> Html {
    match loaded {
        None => html! { <p class="empty">{"Loading…"}</p> },
        Some(Err(error)) => render_error(error),
        Some(Ok(value)) => show(value),
    }
}

#[derive(Properties, PartialEq)]
pub struct VisibilityProps {
    /// A hidden view does not poll.
    pub is_visible: bool,
}

/// Returns a handler that copies the value of an input, a text area or a select into `text`.
fn bind_input(text: &UseStateHandle<String>) -> Callback<InputEvent> {
    let setter = text.setter();
    Callback::from(move |event: InputEvent| {
        setter.set(event.target_unchecked_into::<HtmlInputElement>().value())
    })
}

fn render_search_box(label: &'static str, text: &UseStateHandle<String>) -> Html {
    html! { <input type="search" aria-label={label} placeholder={label} value={(**text).clone()} oninput={bind_input(text)} /> }
}

fn render_field(label: &'static str, example: &'static str, text: &UseStateHandle<String>) -> Html {
    html! { <label>{label}<input placeholder={example} spellcheck="false" autocapitalize="off" value={(**text).clone()} oninput={bind_input(text)} /></label> }
}

/// Returns a form's handler that calls `callback` instead of leaving the page.
fn on_submit(callback: Callback<()>) -> Callback<SubmitEvent> {
    callback.reform(|event: SubmitEvent| event.prevent_default())
}

/// Renders a list beside the selected item's detail. A narrow screen shows one at a time, with a link to
/// `back`.
fn render_split_view(list: Html, detail: Option<Html>, back: String, hint: &'static str) -> Html {
    html! {
        <div class={classes!("split", detail.is_some().then_some("chosen"))}>
            <section class="card list">{list}</section>
            <section class="card detail">
                <a class="back" href={back}>{"← Back to the list"}</a>
                {detail.unwrap_or_else(|| html! { <p class="empty">{hint}</p> })}
            </section>
        </div>
    }
}
