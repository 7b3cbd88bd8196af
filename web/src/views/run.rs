//! The detail of one run: its host, its reply and its calls.

use std::rc::Rc;

use onemcp_protocol::console::{CallRecord, ExportRecord, RunDetail, RunStatus, RunSummary};
use yew::prelude::*;

use super::render_loaded;
use crate::action::{GuardedButton, on_single_click, use_action};
use crate::editor::highlight;
use crate::format::{format_bytes, format_count, format_duration, format_line_numbers, format_time};
use crate::loader::use_json;
use crate::route::build_href;
use crate::transfer::download_file;

#[derive(Properties, PartialEq)]
pub struct Props {
    pub summary: Rc<RunSummary>,
    pub with_code: bool,
}

/// Returns the run's status label and its CSS class.
pub fn get_status(run: &RunSummary) -> (&'static str, &'static str) {
    match run.ending.as_ref().map(|ending| (ending.status, ending.exit_code)) {
        None => ("Running", "busy"),
        Some((RunStatus::Succeeded, _)) => ("Succeeded", "good"),
        Some((RunStatus::AwaitingApproval, _)) => ("Awaiting approval", "busy"),
        Some((RunStatus::Cancelled, _)) => ("Cancelled", "bad"),
        Some((_, 124)) => ("Timed out", "bad"),
        Some((_, 137)) => ("Out of memory", "bad"),
        Some(_) => ("Failed", "bad"),
    }
}

#[component]
pub fn RunView(Props { summary, with_code }: &Props) -> Html {
    let (action, (label, class_name), ending) = (use_action(), get_status(summary), summary.ending.as_ref());
    let path = format!("/session/{}/runs/{}", summary.session, summary.id);
    let detail = use_json::<RunDetail>(
        Some(path.clone()),
        summary.started_at + summary.revision * 2 + u64::from(ending.is_some()),
    );
    let (cancel_path, resume_path) = (path.clone(), format!("{path}/resume"));
    let cancel = action.bind(async move |relay| relay.delete(&cancel_path).await);
    let resume = action.bind(async move |relay| relay.post(&resume_path, &()).await);
    let render_export = |(index, export): (usize, &ExportRecord)| {
        let (route, name) = (format!("{path}/exports/{index}"), export.name.clone());
        let download = action.bind(async move |relay| download_file(relay, &route, &name).await);
        html! {
            <p class="entry">
                <code>{export.path.as_ref().unwrap_or(&export.name)}</code>
                if export.path.is_some() { <button class="end" onclick={on_single_click(&download)}>{"Download"}</button> }
            </p>
        }
    };
    let body = render_loaded(
        &detail,
        |RunDetail { code, text, elapsed_ms, calls, images, exports, summary: loaded }| {
            html! {
                <>
                    if *with_code {
                        <h2>{"Script"}</h2>
                        <div class="listing" tabindex="0">
                            <pre class="gutter" aria-hidden="true">{format_line_numbers(code.trim_end())}</pre>
                            <pre class="block">{highlight(code.trim_end())}</pre>
                        </div>
                    }
                    <h2>{if loaded.ending.is_some() { "What the model read" } else { "Output so far" }}</h2>
                    <div class={classes!("output", loaded.ending.is_none().then_some("following"))} tabindex="0"><pre class="block reply">{text}</pre></div>
                    {for images.iter().map(|url| html! { <img src={url.clone()} alt="An image in the reply" /> })}
                    if !exports.is_empty() { <h2>{"Exported files"}</h2>{for exports.iter().enumerate().map(render_export)} }
                    if !calls.is_empty() {
                        <h2>{format_count(loaded.calls, "call")}{(loaded.calls > calls.len()).then(|| format!(", of which the first {} are shown", calls.len()))}</h2>
                        <div class="waterfall">{for calls.iter().map(|call| render_call_row(call, *elapsed_ms))}</div>
                    }
                </>
            }
        },
    );
    html! {
        <article class="run">
            <div class="bar">
                <span class={classes!("state", class_name)} role="status">{label}</span>
                if let Some(ending) = ending {
                    <span>{if ending.in_browser { "in the browser" } else { "on the backend" }}{", in "}{format_duration(ending.duration_ms)}</span>
                }
                <span class="end faint">
                    {format_time(summary.started_at)}{summary.token.as_ref().map(|name| format!(" · token {name}"))}{" · "}
                    <a href={build_href(&["files", &summary.session])} title="This session's files">{&summary.session}</a>
                </span>
                {match ending.map(|ending| ending.status) {
                    None => html! { <button onclick={on_single_click(&cancel)}>{"Cancel"}</button> },
                    Some(RunStatus::Succeeded) => Html::default(),
                    Some(_) => html! { <GuardedButton layout={label} label="Resume" on_click={resume} /> },
                }}
            </div>
            {action.render_error()}
            if let Some(reason) = ending.and_then(|ending| ending.fallback.as_ref()) { <p class="note">{"Not in the browser: "}{reason}</p> }
            {render_savings(summary)}
            {body}
        </article>
    }
}

fn render_savings(run: &RunSummary) -> Option<Html> {
    let reply = run.ending.as_ref()?.reply_bytes;
    let saved_bytes = run.result_bytes.checked_sub(reply).filter(|&saved_bytes| saved_bytes > 0)?;
    let share = (saved_bytes as f64 * 1000.0 / run.result_bytes as f64).floor() / 10.0;
    Some(html! {
        <p class="saving">
            <strong>{format!("{} kept out of the model's context ({share}%).", format_bytes(saved_bytes))}</strong>
            {format!(" Calls returned {}, and the reply was {}.", format_bytes(run.result_bytes), format_bytes(reply))}
        </p>
    })
}

fn render_call_row(call: &CallRecord, total_ms: f64) -> Html {
    let end = call.end.as_ref();
    let share = |ms: f64| 100.0 * ms / total_ms.max(0.001);
    let duration_ms = end.map_or(total_ms - call.began_ms, |end| end.took_ms);
    let class_name = end.map_or("busy", |end| if end.ok { "good" } else { "bad" });
    html! {
        <details>
            <summary>
                <code>{&call.name}</code>
                <svg class={class_name} aria-hidden="true">
                    <rect x={format!("{:.2}%", share(call.began_ms).min(99.0))} width={format!("{:.2}%", share(duration_ms).max(1.0))} height="100%" rx="2" />
                </svg>
                <span>{format_duration(duration_ms)}</span>
                <span>{end.map_or_else(|| "unfinished".into(), |end| if end.ok { format_bytes(end.bytes) } else { "failed".into() })}</span>
            </summary>
            <h3>{"Arguments"}</h3>
            <pre class="block reply">{&call.arguments}</pre>
            if let Some(end) = end { <h3>{if end.ok { "Result" } else { "Error" }}</h3><pre class="block reply">{&end.result}</pre> }
        </details>
    }
}
