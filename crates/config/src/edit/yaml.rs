//! Edits block-style YAML line by line. The caller verifies the result by parsing it.

use serde_json::{Map, Value};

use crate::document::{Kind, Node};
use crate::file::ListedServer;

/// Appends `entry` under `label`, or as a list item if `label` is `None`. Values are written as JSON, which
/// is valid YAML.
pub(super) fn append(
    text: &str,
    root: &Node,
    key: &str,
    label: Option<&str>,
    entry: &Map<String, Value>,
) -> Option<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let container =
        if let Kind::Map(pairs) = &root.kind { pairs.iter().find(|(name, _)| name == key) } else { None };
    let last = container.and_then(|(_, servers)| match &servers.kind {
        Kind::List(items) => items.last(),
        Kind::Map(pairs) => pairs.last().map(|(_, node)| node),
        _ => None,
    });
    let (at, depth) = match (container, last) {
        (_, Some(last)) => {
            let (start, end) = find_line_range(&lines, last.line, label.is_none())?;
            (end, count_indent(&lines[start]))
        }
        (Some((_, empty)), None) => {
            let line = lines.get_mut(empty.line.checked_sub(1)?)?;
            *line = line.replacen(" []", "", 1).replacen(" {}", "", 1);
            (empty.line, count_indent(line) + 2)
        }
        (None, None) => {
            lines.push(format!("{key}:"));
            (lines.len(), 2)
        }
    };
    let pad = " ".repeat(depth);
    let fields = entry.iter().enumerate().map(|(index, (key, value))| {
        format!("{pad}{} {key}: {value}", if index == 0 && label.is_none() { '-' } else { ' ' })
    });
    lines
        .splice(at..at, label.map(|label| format!("{pad}{}:", Value::from(label))).into_iter().chain(fields));
    Some(lines.join(newline) + newline)
}

pub(super) fn remove(text: &str, listed: &ListedServer) -> Option<String> {
    let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
    let (start, end) = find_line_range(&lines, listed.node.line, listed.index.is_some())?;
    lines.drain(start..end);
    Some(lines.concat())
}

pub(super) fn set_disabled(text: &str, listed: &ListedServer, is_disabled: bool) -> Option<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let (_, end) = find_line_range(&lines, listed.node.line, listed.index.is_some())?;
    let first_member = lines.get(listed.node.pairs().next()?.1.line.checked_sub(1)?)?;
    let indent = " ".repeat(first_member.find(|c| !matches!(c, ' ' | '-'))?);
    lines.splice(end..end, is_disabled.then(|| format!("{indent}disabled: true")));
    let flags: Vec<_> =
        listed.node.pairs().filter(|(key, _)| ["disabled", "enabled"].contains(key)).collect();
    flags.iter().rev().for_each(|(_, flag)| drop(lines.remove(flag.line - 1)));
    Some(lines.join(newline) + newline)
}

/// Returns the line range of the entry that starts on `line`, excluding trailing comments.
fn find_line_range(lines: &[String], line: usize, in_list: bool) -> Option<(usize, usize)> {
    let start = lines.get(..line)?.iter().rposition(|line| !in_list || line.trim_start().starts_with('-'))?;
    let content =
        lines.iter().enumerate().skip(start + 1).filter(|(_, line)| line.trim().starts_with(|c| c != '#'));
    let last = content.take_while(|(_, line)| count_indent(line) > count_indent(&lines[start])).last();
    Some((start, last.map_or(start, |(index, _)| index) + 1))
}

fn count_indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
