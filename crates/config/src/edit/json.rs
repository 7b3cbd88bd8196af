//! Edits JSON through its syntax tree, which preserves comments, indentation and line endings.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use crate::document::json_options;
use crate::file::ListedServer;

/// Appends `entry` to the object at `key` under `label`, or to the list at `key` if `label` is `None`.
pub(super) fn append(text: &str, key: &str, label: Option<&str>, entry: &Value) -> Option<String> {
    let root = CstRootNode::parse(text, &json_options()).ok()?;
    let top = root.object_value_or_set();
    match label {
        Some(label) => drop(top.object_value_or_set(key).append(label, to_cst_value(entry))),
        None => drop(top.array_value_or_set(key).append(to_cst_value(entry))),
    }
    Some(root.to_string())
}

pub(super) fn remove(text: &str, listed: &ListedServer) -> Option<String> {
    let root = CstRootNode::parse(text, &json_options()).ok()?;
    let top = root.object_value()?;
    match listed.index {
        Some(index) => top.array_value(listed.key)?.elements().into_iter().nth(index)?.remove(),
        None => top.object_value(listed.key)?.get(&listed.name)?.remove(),
    }
    Some(root.to_string())
}

pub(super) fn set_disabled(text: &str, listed: &ListedServer, is_disabled: bool) -> Option<String> {
    let root = CstRootNode::parse(text, &json_options()).ok()?;
    let top = root.object_value()?;
    let entry = match listed.index {
        Some(index) => top.array_value(listed.key)?.elements().get(index)?.as_object()?,
        None => top.object_value(listed.key)?.object_value(&listed.name)?,
    };
    ["disabled", "enabled"].into_iter().filter_map(|key| entry.get(key)).for_each(|member| member.remove());
    if is_disabled {
        entry.append("disabled", CstInputValue::Bool(true));
    }
    Some(root.to_string())
}

fn to_cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(*switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst_value).collect()),
        Value::Object(pairs) => CstInputValue::Object(
            pairs.iter().map(|(key, value)| (key.clone(), to_cst_value(value))).collect(),
        ),
    }
}
