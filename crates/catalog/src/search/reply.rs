//! Formats the reply of the `search` tool within a token budget.

use std::sync::Arc;

use onemcp_protocol::files::ROUTINES_DIR;
use onemcp_text::fold_name;

use super::Query;
use crate::names::format_key;
use crate::text::{estimate_tokens, first_sentence, one_line, take_sentences};
use crate::types::Style;
use crate::{Catalog, Server, Shapes, Tool};

const DEFAULT_HITS: usize = 5;
/// [`estimate_tokens`] overestimates, so a default reply stays well under 1,000 tokens.
const REPLY_TOKENS: usize = 850;
/// The token budget for the arguments of the first hit, the second, and each further hit.
const SIGNATURE_TOKENS: [usize; 3] = [320, 110, 70];
const DESCRIPTION_CHARS: [usize; 3] = [200, 110, 80];
const SUMMARY_CHARS: usize = 70;
/// For all servers of one reply together. A stub has the rest.
const INSTRUCTION_CHARS: usize = 900;

impl Catalog {
    /// Formats the best hits with their signatures, a server's tools, or a suggestion. If `max` is set, the
    /// budget grows to hold that many hits. `is_new` returns true for a server whose instructions the model has
    /// not been shown, and is called only for those that fit.
    pub fn render<'a>(
        &self,
        query: impl Into<Query<'a>>,
        max: Option<usize>,
        permitted: impl Fn(&Tool) -> bool,
        shapes: &Shapes,
        is_new: impl Fn(&Server) -> bool,
    ) -> String {
        let full_query = query.into();
        let query = full_query.text;
        let budget =
            max.map_or(REPLY_TOKENS, |max| REPLY_TOKENS.max(max.saturating_mul(SIGNATURE_TOKENS[1] * 2)));
        if fold_name(query).is_empty() {
            return self.format_overview(&permitted);
        }
        let hits = self.search(full_query, max.unwrap_or(DEFAULT_HITS).max(1), &permitted);
        let reply = match self.find_named_server(query).filter(|server| server.name() != ROUTINES_DIR) {
            Some(server) => format_server_tools(server, &permitted, budget),
            None if hits.is_empty() => {
                format!("No tool matches {:?}. {}", one_line(query, 60), self.format_overview(&permitted))
            }
            None => self.format_hits(&hits, shapes, budget),
        };
        [vec![reply], self.format_instructions(&hits, is_new)].concat().join("\n")
    }

    fn format_hits(&self, hits: &[Arc<Tool>], shapes: &Shapes, budget: usize) -> String {
        let entry = |(index, tool): (usize, &Arc<Tool>)| {
            let rank = index.min(2);
            let style = Style { tokens: SIGNATURE_TOKENS[rank], notes: index == 0 };
            let signature = tool.styled_signature(shapes.get(tool).as_deref(), style);
            let description =
                if index == 0 { tool.description() } else { first_sentence(tool.description()).0 };
            match take_sentences(description, DESCRIPTION_CHARS[rank]) {
                description if tool.is_deprecated() => format!("// Deprecated. {description}\n{signature}"),
                description if description.is_empty() => signature,
                description => format!("// {description}\n{signature}"),
            }
        };
        let mut entries = take_within_budget(hits.iter().enumerate().map(entry), budget);
        let is_truncated =
            entries.iter().any(|entry| entry.contains(" more */") || entry.contains(": object"));
        if entries.is_empty() || is_truncated {
            let file =
                self.stubs().iter().find(|(_, tool)| Arc::ptr_eq(tool, &hits[0])).map(|(file, _)| file);
            entries.extend(
                file.map(|file| format!("// Full types and notes are in stubs such as /tools/{file}")),
            );
        }
        entries.join("\n")
    }

    fn format_instructions(&self, hits: &[Arc<Tool>], is_new: impl Fn(&Server) -> bool) -> Vec<String> {
        let (mut lines, mut remaining_chars) = (Vec::new(), INSTRUCTION_CHARS);
        for server in hits.iter().filter_map(|tool| self.server(tool.server())) {
            if remaining_chars > INSTRUCTION_CHARS / 4 && !server.instructions().is_empty() && is_new(server)
            {
                let text = one_line(server.instructions(), remaining_chars);
                remaining_chars = remaining_chars.saturating_sub(text.chars().count());
                let hint = if text.ends_with('…') { " (Its stubs have the rest.)" } else { "" };
                lines.push(format!(
                    "// Instructions of {}: {text}{hint}",
                    one_line(&server.call(), SUMMARY_CHARS)
                ));
            }
        }
        lines
    }

    fn format_overview(&self, permitted: &impl Fn(&Tool) -> bool) -> String {
        let visible =
            self.servers().iter().filter(|server| server.tools().iter().any(|tool| permitted(tool)));
        let line =
            |server: &Arc<Server>| match one_line(first_sentence(server.description()).0, SUMMARY_CHARS) {
                description if description.is_empty() => one_line(server.name(), SUMMARY_CHARS),
                description => format!("{} ({description})", one_line(server.name(), SUMMARY_CHARS)),
            };
        let lines: Vec<String> = visible.map(line).collect();
        if lines.is_empty() {
            return "No server offers a tool here. The user can add one with `1mcp mcp add`.".into();
        }
        format!(
            "Search for an action and its object, or for a server's name to list its tools: {}",
            join_within_budget(lines, REPLY_TOKENS - 80)
        )
    }
}

/// Lists a server's tools, with summaries if they fit in `budget`.
fn format_server_tools(server: &Server, permitted: &impl Fn(&Tool) -> bool, budget: usize) -> String {
    let tools: Vec<&Arc<Tool>> = server.tools().iter().filter(|tool| permitted(tool)).collect();
    let (call, budget) = (one_line(&server.call(), SUMMARY_CHARS), budget - 80);
    if tools.is_empty() {
        return format!("{call} offers no tool here.");
    }
    let heading = format!("{call} has {} tools. Search for one to get its signature.", tools.len());
    let name = |tool: &&Arc<Tool>| format_key(&tool.properties()[0]);
    let summary =
        |tool| format!("{}: {}", name(tool), one_line(first_sentence(tool.description()).0, SUMMARY_CHARS));
    let summaries = take_within_budget(tools.iter().map(summary), budget);
    if summaries.len() == tools.len() {
        return format!("{heading}\n{}", summaries.join("\n"));
    }
    format!("{heading}\n{}", join_within_budget(tools.iter().map(name).collect(), budget))
}

/// Joins as many `items` as fit in `budget`, followed by a count of the rest.
fn join_within_budget(items: Vec<String>, budget: usize) -> String {
    let count = items.len();
    let shown = take_within_budget(items.into_iter(), budget);
    let rest = if shown.len() < count { format!(" and {} more", count - shown.len()) } else { String::new() };
    shown.join(", ") + &rest
}

fn take_within_budget(items: impl Iterator<Item = String>, budget: usize) -> Vec<String> {
    let mut spent = 0;
    let within = |item: &String| {
        spent += estimate_tokens(item) + 1;
        spent <= budget
    };
    items.take_while(within).collect()
}
