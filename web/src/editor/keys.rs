//! What keys do in the editor, beyond typing. Edits go through the browser, so that undo works.

use gloo::utils::document;
use wasm_bindgen::JsCast;
use web_sys::{HtmlDocument, HtmlTextAreaElement, KeyboardEvent};

const INDENT: &str = "  ";

/// The text around the selection. A text area counts in UTF-16.
struct Selection<'a> {
    area: &'a HtmlTextAreaElement,
    before: String,
    selected: String,
    after: String,
}

fn count_utf16_units(text: &str) -> u32 {
    text.encode_utf16().count() as u32
}

/// Handles a key press. Returns true if the default action must be prevented.
pub fn handle_key(area: &HtmlTextAreaElement, event: &KeyboardEvent) -> bool {
    let text: Vec<_> = area.value().encode_utf16().collect();
    let (Ok(Some(start)), Ok(Some(end))) = (area.selection_start(), area.selection_end()) else {
        return false;
    };
    let (start, end) = (start as usize, end as usize);
    let [before, selected, after] =
        [&text[..start], &text[start..end], &text[end..]].map(String::from_utf16_lossy);
    let selection = Selection { area, before, selected, after };
    let (key, command) = (event.key(), event.ctrl_key() || event.meta_key());
    match key.as_str() {
        _ if event.is_composing() => return false,
        "/" if command => selection.toggle_comment(),
        _ if command || event.alt_key() => return false,
        "Tab" if event.shift_key() => {
            selection.change_lines(|line| line.strip_prefix(INDENT).unwrap_or(line).into())
        }
        "Tab" if selection.selected.is_empty() => Selection::replace_selection(INDENT),
        "Tab" => selection.change_lines(|line| format!("{INDENT}{line}")),
        _ => return false,
    }
    true
}

impl Selection<'_> {
    fn line_start(&self) -> &str {
        self.before.rsplit('\n').next().unwrap_or_default()
    }

    fn select(&self, start: u32, end: u32) {
        let _ = self.area.set_selection_range(start, end);
    }

    fn replace_selection(text: &str) {
        let _ = document().unchecked_into::<HtmlDocument>().exec_command_with_show_ui_and_value(
            "insertText",
            false,
            text,
        );
    }

    fn get_selected_lines(&self) -> String {
        [self.line_start(), &self.selected, self.after.split('\n').next().unwrap_or_default()].concat()
    }

    fn change_lines(&self, change: impl Fn(&str) -> String) {
        let (old, start) = (
            self.get_selected_lines(),
            count_utf16_units(&self.before) - count_utf16_units(self.line_start()),
        );
        let new = old.split('\n').map(change).collect::<Vec<_>>().join("\n");
        self.select(start, start + count_utf16_units(&old));
        Self::replace_selection(&new);
        if !self.selected.is_empty() {
            self.select(start, start + count_utf16_units(&new));
        }
    }

    fn toggle_comment(&self) {
        let commented = self.get_selected_lines().lines().all(|line| line.trim_start().starts_with("// "));
        self.change_lines(|line| if commented { line.replacen("// ", "", 1) } else { format!("// {line}") });
    }
}
