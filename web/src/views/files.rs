//! A session's files: view, upload, download and remove.

use std::collections::BTreeSet;

use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::list::{PAGE, Row, render_paged_list};
use super::uploads::{self, Upload};
use super::{bind_input, render_empty_state, render_field, render_heading, render_loaded, render_split_view};
use crate::action::{on_single_click, use_action};
use crate::format::{format_bytes, format_count};
use crate::live::use_live;
use crate::loader::{use_json, use_polling, use_text};
use crate::relay::{build_file_route, encode};
use crate::route::{build_href, navigate};
use crate::transfer::download_file;

const PREVIEW_BYTES: u64 = 100_000;

#[derive(Properties, PartialEq)]
pub struct Props {
    pub session: Option<AttrValue>,
    pub selected: Option<AttrValue>,
    pub is_visible: bool,
}

#[component]
pub fn Files(Props { session, selected, is_visible }: &Props) -> Html {
    let (live, visible_count, directory) = (use_live(), use_state(|| PAGE), use_state(|| "/out".to_owned()));
    let (session, typed_session) = (session.clone().unwrap_or("default".into()), use_state(String::new));
    let setter = typed_session.setter();
    use_effect_with(session.clone(), move |session| setter.set(session.to_string()));
    let (uploads, (version, reload)) = (use_state(Vec::<uploads::Props>::new), use_polling(*is_visible));
    let files =
        use_json::<Vec<(String, u64)>>(Some(format!("/session/{}/listing", encode(&session))), version);
    let upload = {
        let (session, directory, uploads, reload) =
            (session.clone(), directory.clone(), uploads.clone(), reload.clone());
        move |event: Event| {
            let input: HtmlInputElement = event.target_unchecked_into();
            let Some(selection) = input.files() else { return };
            let added = (0..selection.length()).filter_map(|index| selection.get(index)).map(|file| {
                let path = format!("{}/{}", directory.trim().trim_end_matches('/'), file.name());
                uploads::Props { session: session.clone(), path, file, on_done: reload.clone() }
            });
            uploads.set(uploads.iter().cloned().chain(added).collect());
            input.set_value("");
        }
    };
    let row = |(path, size): &(String, u64)| Row {
        href: build_href(&["files", &session, path]),
        class: Some("file"),
        is_selected: selected.as_deref() == Some(path),
        content: html! { <><code>{path}</code><small>{format_bytes(*size)}</small></> },
    };
    let listed = |files: &Vec<(String, u64)>| match files.len() {
        0 => render_empty_state("No files yet", "What scripts write shows here.".into()),
        count => {
            html! { <><p class="tally">{format_count(count, "file")}{" · "}{format_bytes(files.iter().map(|file| file.1).sum())}</p>{render_paged_list(files, &visible_count, row)}</> }
        }
    };
    let sessions: BTreeSet<_> = live.runs.iter().map(|run| run.session.as_str()).chain(["default"]).collect();
    let open_session =
        |event: Event| navigate(&["files", event.target_unchecked_into::<HtmlInputElement>().value().trim()]);
    let list = html! {
        <>
            <div class="bar fields">
                <label>{"Session"}<input list="sessions" value={(*typed_session).clone()} oninput={bind_input(&typed_session)} onchange={open_session} /></label>
                <datalist id="sessions">{for sessions.iter().take(PAGE).map(|id| html! { <option value={id.to_string()} /> })}</datalist>
                {render_field("Upload to", "/out", &directory)}
                <label class="button">{"Upload"}<input type="file" multiple=true onchange={upload} /></label>
            </div>
            <ul class="uploads" aria-label="Uploads">{for uploads.iter().map(|props| html! { <Upload ..props.clone() /> })}</ul>
            {render_loaded(&files, listed)}
        </>
    };
    let selection = files
        .iter()
        .flatten()
        .flat_map(|files| files.iter())
        .find(|(path, _)| selected.as_deref() == Some(path));
    let detail = selection.map(|(path, size)| html! { <File key={path.as_str()} session={session.clone()} path={path.clone()} size={*size} {version} reload={reload.clone()} /> });
    html! {
        <>
            {render_heading("Files", "Each session has a private filesystem. Its files last from run to run.")}
            {render_split_view(list, detail, build_href(&["files", &session]), "Pick a file to view it.")}
        </>
    }
}

#[derive(Properties, PartialEq)]
struct FileProps {
    session: AttrValue,
    path: AttrValue,
    size: u64,
    version: u64,
    reload: Callback<()>,
}

#[component]
fn File(FileProps { session, path, size, version, reload }: &FileProps) -> Html {
    let (action, route) = (use_action(), build_file_route(session, path));
    let start = use_text(format!("{route}&length={PREVIEW_BYTES}"), *version);
    let download = {
        let (route, name) = (route.clone(), path.rsplit('/').next().unwrap_or_default().to_owned());
        action.bind(async move |relay| download_file(relay, &route, &name).await)
    };
    let (question, session, reload) = (format!("Remove {path}?"), session.clone(), reload.clone());
    let remove = action.bind(async move |relay| {
        if gloo::utils::window().confirm_with_message(&question) == Ok(true) {
            relay.delete(&route).await?;
            navigate(&["files", &session]);
            reload.emit(());
        }
        Ok(())
    });
    let show = |text: &String| match text.contains('\0') {
        true => html! { <p class="empty">{"This is not text. Download it to open it."}</p> },
        false => html! { <pre class="full-text" tabindex="0">{text}</pre> },
    };
    html! {
        <>
            <div class="bar">
                <code>{path}</code>
                <button class="end" onclick={on_single_click(&download)}>{"Download"}</button>
                <button class="danger" onclick={on_single_click(&remove)}>{"Remove"}</button>
            </div>
            {action.render_error()}
            if *size > PREVIEW_BYTES { <p class="tally">{format!("The first {} of {}", format_bytes(PREVIEW_BYTES), format_bytes(*size))}</p> }
            {render_loaded(&start, show)}
        </>
    }
}
