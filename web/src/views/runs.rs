//! The live list of runs, and the search of the stored ones.

use std::collections::HashMap;
use std::rc::Rc;

use onemcp_protocol::console::RunSummary;
use yew::prelude::*;

use super::list::{PAGE, Row, render_paged_list};
use super::run::{RunView, get_status};
use super::{render_empty_state, render_error, render_heading, render_search_box, render_split_view};
use crate::format::{format_bytes, format_count, format_duration, format_time};
use crate::live::use_live;
use crate::loader::use_json;
use crate::relay::encode;
use crate::route::build_href;

/// How many more stored runs each request for older ones asks for.
const STORED_PAGE: usize = 1000;

#[derive(Properties, PartialEq)]
pub struct Props {
    pub selected: Option<AttrValue>,
}

#[component]
pub fn Runs(Props { selected }: &Props) -> Html {
    let (live, filter, visible_count) = (use_live(), use_state(String::new), use_state(|| PAGE));
    let (older_count, query) = (use_state(|| 0), filter.trim());
    let limit = *older_count + if query.is_empty() { live.runs.len() } else { PAGE };
    let path = (!query.is_empty() || *older_count > 0)
        .then(|| format!("/api/runs?query={}&limit={limit}", encode(query)));
    // A search is repeated when a run ends.
    let last_ended = live.runs.iter().find(|run| run.ending.is_some()).map_or(0, |run| run.started_at);
    let stored = use_json::<Vec<RunSummary>>(path.clone(), last_ended).filter(|_| path.is_some());
    let live_runs: HashMap<_, _> = live.runs.iter().map(|run| (&run.id, run)).collect();
    let stored_runs = stored.iter().flatten().flat_map(|runs| runs.iter());
    let runs: Vec<&RunSummary> = match query.is_empty() {
        true => live
            .runs
            .iter()
            .map(Rc::as_ref)
            .chain(stored_runs.filter(|run| !live_runs.contains_key(&run.id)))
            .collect(),
        false => stored_runs.map(|run| live_runs.get(&run.id).map_or(run, |live| live.as_ref())).collect(),
    };
    let may_have_older = runs.len() >= limit.max(PAGE);
    let can_load_older = may_have_older && runs.len() <= *visible_count;
    let count_prefix = if may_have_older { "The latest " } else { "" };
    let load_older = {
        let (older_count, visible_count) = (older_count.clone(), visible_count.clone());
        move |_| {
            older_count.set(*older_count + STORED_PAGE);
            visible_count.set(*visible_count + PAGE);
        }
    };
    let listed_run = runs
        .iter()
        .copied()
        .chain(live.runs.iter().map(Rc::as_ref))
        .find(|run| selected.as_deref() == Some(&run.id));
    let lookup_path = selected.as_ref().filter(|_| listed_run.is_none() && !live.runs.is_empty());
    let found = use_json::<Vec<RunSummary>>(
        lookup_path.map(|id| format!("/api/runs?query={}&limit=1", encode(id))),
        0,
    );
    let found_run =
        found.iter().flatten().flat_map(|runs| runs.iter()).find(|run| selected.as_deref() == Some(&run.id));
    let saved_bytes: u64 = runs
        .iter()
        .filter_map(|run| Some(run.result_bytes.saturating_sub(run.ending.as_ref()?.reply_bytes)))
        .sum();
    let row = |run: &&RunSummary| {
        let (label, class_name) = get_status(run);
        let ending = run.ending.iter().flat_map(|ending| {
            [
                if ending.in_browser { "browser" } else { "backend" }.into(),
                format_duration(ending.duration_ms),
            ]
        });
        let facts: Vec<_> = [format_time(run.started_at)]
            .into_iter()
            .chain(ending)
            .chain([format_count(run.calls, "call"), run.session.clone()])
            .collect();
        let content = html! {
            <>
                <code>{if run.title.is_empty() { "(empty)" } else { &run.title }}</code>
                <small><span class={classes!("state", class_name)}>{label}</span>{facts.join(" · ")}</small>
            </>
        };
        let is_selected = selected.as_deref() == Some(&run.id);
        Row { href: build_href(&["runs", &run.id]), class: None, is_selected, content }
    };
    let list = html! {
        <>
            <div class="bar">{render_search_box("Search code, tools, arguments and errors", &filter)}</div>
            {match &stored {
                Some(Err(error)) => render_error(error),
                None if path.is_some() => html! { <p class="tally">{"Searching…"}</p> },
                _ => html! { <p class="tally">{format!("{count_prefix}{} · {} kept out of context", format_count(runs.len(), "run"), format_bytes(saved_bytes))}</p> },
            }}
            {render_paged_list(&runs, &visible_count, row)}
            if can_load_older { <button class="more" onclick={load_older}>{"Load older runs"}</button> }
        </>
    };
    let detail = listed_run
        .or(found_run)
        .map(|run| html! { <RunView key={run.id.as_str()} summary={Rc::new(run.clone())} with_code=true /> });
    html! {
        <>
            {render_heading("Runs", "Each script that was sent, with the calls that the chat does not show.")}
            if live.runs.is_empty() {
                <div class="card">{render_empty_state("No runs yet", html! { <>{"They show here as your agent makes them. To make one now, try the "}<a href={build_href(&["playground"])}>{"playground"}</a>{"."}</> })}</div>
            } else {
                {render_split_view(list, detail, build_href(&["runs"]), "Pick a run to see its script, result and calls.")}
            }
        </>
    }
}
