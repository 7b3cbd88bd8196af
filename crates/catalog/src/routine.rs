//! Saved routines as the tools of a server that exists only in searches.

use std::collections::HashSet;
use std::sync::Arc;

use onemcp_protocol::files::ROUTINES_DIR;
use serde_json::{Value, json};

use crate::names::{camel_case, is_identifier};
use crate::text::one_line;
use crate::{Server, Tool};

const MAX_SIGNATURE_CHARS: usize = 400;

/// A documented export of the module at `path`.
pub struct Routine {
    pub path: String,
    pub name: String,
    /// Empty unless it is a function.
    pub signature: String,
    pub description: String,
}

impl Server {
    pub fn from_routines(routines: &[Routine]) -> Arc<Self> {
        let mut names = HashSet::new();
        let describe = |Routine { path, name, signature, description }: &Routine| {
            let stem = path.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or_default();
            let (call, binding) = match name.as_str() {
                "default" => {
                    let call =
                        Some(camel_case(stem)).filter(|it| is_identifier(it)).unwrap_or("routine".into());
                    (call.clone(), call)
                }
                _ => (name.clone(), format!("{{ {name} }}")),
            };
            let signature = match one_line(signature, MAX_SIGNATURE_CHARS) {
                bare if !bare.is_empty() && !bare.starts_with('(') => format!("({bare})"),
                signature => signature,
            };
            json!({
                "name": if names.insert(call.clone()) { call.clone() } else { format!("{call} {path}") },
                "title": stem,
                "description": description,
                "usage": format!("import {binding} from {}; {call}{signature}", Value::from(path.as_str())),
            })
        };
        Self::new(ROUTINES_DIR, "", &routines.iter().map(describe).collect::<Vec<_>>())
    }
}

impl Tool {
    /// Returns the import and the signature if this is a routine.
    pub fn routine_usage(&self) -> Option<&str> {
        self.definition()["usage"].as_str().filter(|_| self.server() == ROUTINES_DIR)
    }
}
