//! Search the tools as the model does, and read their stubs.

use onemcp_protocol::console::ToolRow;
use yew::prelude::*;

use super::list::{PAGE, Row, render_paged_list};
use super::{render_empty_state, render_heading, render_loaded, render_search_box, render_split_view};
use crate::editor::highlight;
use crate::format::format_count;
use crate::live::use_live;
use crate::loader::{use_json, use_text};
use crate::relay::{build_file_route, encode};
use crate::route::build_href;

#[derive(Properties, PartialEq)]
pub struct Props {
    /// The path of a stub.
    pub selected: Option<AttrValue>,
}

#[component]
pub fn Tools(Props { selected }: &Props) -> Html {
    let (query, visible_count) = (use_state(String::new), use_state(|| PAGE));
    let live = use_live();
    let tools =
        use_json::<Vec<ToolRow>>(Some(format!("/api/tools?query={}", encode(&query))), live.tools_version);
    let row = |tool: &ToolRow| Row {
        href: build_href(&["tools", &tool.stub]),
        class: None,
        is_selected: selected.as_deref() == Some(&tool.stub),
        content: html! { <><code>{&tool.call}</code><small>{&tool.summary}</small></> },
    };
    let found = |tools: &Vec<ToolRow>| match (tools.len(), query.is_empty()) {
        (0, true) => render_empty_state(
            "No tools yet",
            html! { <>{"Add a "}<a href={build_href(&["servers"])}>{"server"}</a>{", and its tools show here."}</> },
        ),
        (0, false) => render_empty_state("No match", "Try other words, or a server's name.".into()),
        (count, _) => {
            html! { <><p class="tally" role="status">{format_count(count, "tool")}</p>{render_paged_list(tools, &visible_count, row)}</> }
        }
    };
    let list = html! {
        <>
            <div class="bar">
                {render_search_box("What should it do?", &query)}
                <a href={build_href(&["tools", "/tools/sandbox.d.ts"])}>{"Script API"}</a>
            </div>
            {render_loaded(&tools, found)}
        </>
    };
    let detail = selected.clone().map(|path| html! { <Stub key={path.as_str()} path={path.clone()} /> });
    html! {
        <>
            {render_heading("Tools", "The search that your agent uses, and the TypeScript stubs that it writes against.")}
            {render_split_view(list, detail, build_href(&["tools"]), "Pick a tool to read its stub.")}
        </>
    }
}

#[derive(Properties, PartialEq)]
struct StubProps {
    path: AttrValue,
}

#[component]
fn Stub(StubProps { path }: &StubProps) -> Html {
    let live = use_live();
    let stub = use_text(build_file_route("default", path), live.tools_version);
    html! {
        <>
            <div class="bar"><code>{path}</code></div>
            {render_loaded(&stub, |stub| html! { <pre class="full-text" tabindex="0">{highlight(stub)}</pre> })}
        </>
    }
}
