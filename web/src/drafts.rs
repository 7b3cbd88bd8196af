//! Keeps the playground's scripts in the browser's storage, which all consoles of one relay URL share.

use gloo::storage::{LocalStorage, SessionStorage, Storage};

const KEY_PREFIX: &str = "1mcp:draft:";
const SELECTION_KEY: &str = "1mcp:selection";

pub const EXAMPLES: [(&str, &str); 5] = [
    ("Summarise data", include_str!("../examples/summarise.ts")),
    ("Files that last", include_str!("../examples/files.ts")),
    ("Live output", include_str!("../examples/live.ts")),
    ("Your servers", include_str!("../examples/tools.ts")),
    ("A denied request", include_str!("../examples/policy.ts")),
];

/// The script in the editor.
#[derive(Clone, PartialEq)]
pub struct Script {
    /// An example's name or a draft's storage key.
    pub key: String,
    pub code: String,
}

/// Returns the key and the code of each draft, oldest first.
pub fn list_drafts() -> Vec<Script> {
    let keys = (0..LocalStorage::length()).filter_map(|index| LocalStorage::raw().key(index).ok()?);
    let mut drafts: Vec<_> =
        keys.filter(|key| key.starts_with(KEY_PREFIX)).filter_map(Script::read_draft).collect();
    drafts.sort_by(|a, b| a.key.cmp(&b.key));
    drafts
}

impl Script {
    fn read_draft(key: String) -> Option<Self> {
        Some(Self { code: LocalStorage::get(&key).ok()?, key })
    }

    /// Opens the script that this tab had open.
    pub fn restore() -> Self {
        Self::open(SessionStorage::get(SELECTION_KEY).unwrap_or_default())
    }

    /// Opens a draft or an example, or else the first example.
    pub fn open(key: String) -> Self {
        let _ = SessionStorage::set(SELECTION_KEY, &key);
        let (name, code) = EXAMPLES.into_iter().find(|(name, _)| *name == key).unwrap_or(EXAMPLES[0]);
        Self::read_draft(key).unwrap_or(Self { key: name.into(), code: code.into() })
    }

    pub fn is_draft(&self) -> bool {
        self.key.starts_with(KEY_PREFIX)
    }

    /// Stores `code`, and returns false if it cannot. An example, or a draft that another tab has changed, becomes a
    /// new draft.
    pub fn save(&mut self, code: String) -> bool {
        if Self::read_draft(self.key.clone()).as_ref() != Some(self) {
            self.key = format!("{KEY_PREFIX}{}", js_sys::Date::now());
            let _ = SessionStorage::set(SELECTION_KEY, &self.key);
        }
        self.code = code;
        LocalStorage::set(&self.key, &self.code).is_ok()
    }

    pub fn delete(&self) {
        LocalStorage::delete(&self.key);
    }
}
