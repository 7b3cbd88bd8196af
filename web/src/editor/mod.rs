//! A code editor: a text area with transparent text over a highlighted copy. The browser therefore provides
//! selection, undo, input methods and screen reader support.

mod highlight;
mod keys;

pub use highlight::highlight;
use web_sys::HtmlTextAreaElement;
use yew::prelude::*;

#[derive(Properties, PartialEq)]
pub struct Props {
    pub code: AttrValue,
    pub on_change: Callback<String>,
    /// Ctrl+Enter.
    pub on_run: Callback<()>,
}

#[component]
pub fn Editor(Props { code, on_change, on_run }: &Props) -> Html {
    // Tab indents only after something has been typed, and Escape restores its default, so focus is never
    // trapped.
    let captures_tab = use_mut_ref(|| false);
    let (on_run, on_blur) = (on_run.clone(), captures_tab.clone());
    let key = move |event: KeyboardEvent| {
        let key = event.key();
        if key == "Enter" && (event.ctrl_key() || event.meta_key()) {
            event.prevent_default();
            return if !event.repeat() {
                on_run.emit(())
            };
        }
        if !matches!(&*key, "Tab" | "Shift") {
            captures_tab.replace(key != "Escape");
        }
        if (key != "Tab" || *captures_tab.borrow())
            && keys::handle_key(&event.target_unchecked_into(), &event)
        {
            event.prevent_default();
        }
    };
    let input =
        on_change.reform(|event: InputEvent| event.target_unchecked_into::<HtmlTextAreaElement>().value());
    html! {
        <div class="editor">
            <pre class="gutter" aria-hidden="true">{crate::format::format_line_numbers(code)}</pre>
            <div class="sheet">
                <pre aria-hidden="true">{highlight(code)}{"\n"}</pre>
                <textarea aria-label="Script" wrap="off" spellcheck="false" autocapitalize="off" autocomplete="off" value={code.clone()}
                    oninput={input} onkeydown={key} onblur={move |_| _ = on_blur.replace(false)} />
            </div>
        </div>
    }
}
