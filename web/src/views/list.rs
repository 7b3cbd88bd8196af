//! A long list of links. It is one tab stop, and the arrow keys move within it.

use wasm_bindgen::JsCast;
use web_sys::HtmlElement;
use yew::prelude::*;

/// A long list starts with this many rows.
pub const PAGE: usize = 100;

pub struct Row {
    /// It also identifies the row.
    pub href: String,
    pub class: Option<&'static str>,
    pub is_selected: bool,
    pub content: Html,
}

/// Renders the first `visible_count` of `items`, and a button that shows more.
pub fn render_paged_list<T>(
    items: &[T],
    visible_count: &UseStateHandle<usize>,
    create_row: impl Fn(&T) -> Row,
) -> Html {
    let (more, hidden) = (visible_count.clone(), items.len().saturating_sub(**visible_count));
    let rows: Vec<_> = items.iter().take(**visible_count).map(create_row).collect();
    let tab_stop = rows.iter().position(|row| row.is_selected).unwrap_or(0);
    let render_row = |(index, Row { href, class, is_selected, content })| {
        let tabindex = if index == tab_stop { "0" } else { "-1" };
        html! {
            <li key={href.as_str()}>
                <a href={href.clone()} {class} {tabindex} aria-current={is_selected.then_some("true")}>{content}</a>
            </li>
        }
    };
    html! {
        <div class="rows">
            <ul onkeydown={|event| _ = move_focus(&event)}>{for rows.into_iter().enumerate().map(render_row)}</ul>
            if hidden > 0 {
                <button class="more" onclick={move |_| more.set(*more + PAGE * 5)}>{format!("Show more ({hidden} left)")}</button>
            }
        </div>
    }
}

fn move_focus(event: &KeyboardEvent) -> Option<()> {
    let item = event.target_dyn_into::<HtmlElement>()?.parent_element()?;
    let next_item = match event.key().as_str() {
        "ArrowDown" => item.next_element_sibling(),
        "ArrowUp" => item.previous_element_sibling(),
        "Home" => item.parent_element()?.first_element_child(),
        "End" => item.parent_element()?.last_element_child(),
        _ => None,
    };
    next_item?.first_element_child()?.unchecked_ref::<HtmlElement>().focus().ok()?;
    event.prevent_default();
    Some(())
}
