//! One file's upload: its progress, its outcome, and the question whether to replace a file.

use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

use crate::action::GuardedButton;
use crate::relay::{build_file_route, use_relay};
use crate::transfer::upload_file;

#[derive(Clone, Properties, PartialEq)]
pub struct Props {
    pub session: AttrValue,
    pub path: String,
    pub file: web_sys::File,
    pub on_done: Callback<()>,
}

enum State {
    /// With the percentage that has been sent.
    Sending(u32),
    Conflict,
    Failed(String),
    Skipped,
    Uploaded,
}

#[component]
pub fn Upload(props: &Props) -> Html {
    let (relay, state) = (use_relay(), use_state(|| State::Sending(0)));
    let captured = (relay, props.clone(), state.setter());
    let send = Callback::from(move |mode: &'static str| {
        let (relay, Props { session, path, file, on_done }, setter) = captured.clone();
        setter.set(State::Sending(0));
        spawn_local(async move {
            let (route, progress) =
                (format!("{}&mode={mode}", build_file_route(&session, &path)), setter.clone());
            let (status, body) =
                upload_file(&relay, &route, &file, move |percent| progress.set(State::Sending(percent)))
                    .await;
            setter.set(match status {
                200..300 => State::Uploaded,
                409 if mode == "create" => State::Conflict,
                _ => State::Failed(relay.describe_failure(status, &body)),
            });
            on_done.emit(());
        });
    });
    let (create, setter) = (send.reform(|()| "create"), state.setter());
    let start = create.clone();
    use_effect_with((), move |()| start.emit(()));
    html! {
        <li class="entry">
            <code>{&props.path}</code>
            {match &*state {
                State::Sending(percent) => html! { <progress class="end" max="100" value={percent.to_string()} /> },
                State::Conflict => html! {
                    <>
                        <span class="state busy">{"Already exists"}</span>
                        <GuardedButton layout="" label="Replace" class="danger end" on_click={send.reform(|()| "overwrite")} />
                        <button onclick={move |_| setter.set(State::Skipped)}>{"Skip"}</button>
                    </>
                },
                State::Failed(error) => html! { <>{super::render_error(error)}<button class="end" onclick={create.reform(drop)}>{"Retry"}</button></> },
                State::Skipped => html! { <span class="state end">{"Skipped"}</span> },
                State::Uploaded => html! { <span class="state good end">{"Uploaded"}</span> },
            }}
        </li>
    }
}
