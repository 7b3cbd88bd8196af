//! A server's tools, and the resolution of property names to them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use onemcp_protocol::APP_SERVER;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_text::{fold_name, name_similarity};
use serde_json::Value;

use crate::Tool;
use crate::names::{camel_case, format_member, globals_among, is_identifier, server_expression};
use crate::schema::elements;
use crate::search::{Index, rank};
use crate::text::one_line;

const SUGGESTIONS: usize = 3;
/// The similarity above which a name is treated as a typo of a tool's name.
const TYPO_SIMILARITY: f64 = 0.75;

/// One server's tools. Types, validators and the search index are built on first use and cached.
pub struct Server {
    name: Arc<str>,
    description: String,
    instructions: Arc<str>,

    globals: Arc<[String]>,
    tools: Vec<Arc<Tool>>,
    by_property: HashMap<String, usize>,
    index: OnceLock<Index>,
}

impl Server {
    /// `tools` are entries of `tools/list`; those of [`APP_SERVER`] may also have `aliases`. Unnamed and
    /// duplicate entries are skipped.
    pub fn new(name: &str, description: &str, tools: &[Value]) -> Arc<Self> {
        Self::with_instructions(name, description, "", tools)
    }

    /// `instructions` are the server's own, for the model.
    pub fn with_instructions(
        name: &str,
        description: &str,
        instructions: &str,
        tools: &[Value],
    ) -> Arc<Self> {
        let mut seen = HashSet::new();
        let named = tools.iter().filter(|tool| tool["name"].as_str().is_some_and(|name| seen.insert(name)));
        Self::build(
            name,
            description,
            instructions.trim().into(),
            globals_among(name, &[]),
            named.cloned().map(Arc::new).collect(),
        )
    }

    /// Returns a copy with different globals.
    pub(crate) fn with_globals(&self, globals: Vec<String>) -> Arc<Self> {
        let definitions = self.tools.iter().map(|tool| tool.shared_definition()).collect();
        Self::build(&self.name, &self.description, self.instructions.clone(), globals, definitions)
    }

    fn build(
        name: &str,
        description: &str,
        instructions: Arc<str>,
        globals: Vec<String>,
        definitions: Vec<Arc<Value>>,
    ) -> Arc<Self> {
        let (name, globals): (Arc<str>, Arc<[String]>) = (name.into(), globals.into());
        let properties = assign_properties(&definitions, &*name == APP_SERVER);
        let numbered = properties.iter().enumerate();
        let by_property =
            numbered.flat_map(|(index, names)| names.iter().map(move |name| (name.clone(), index))).collect();
        let tool = |(definition, properties)| {
            Arc::new(Tool::new(name.clone(), globals.clone(), instructions.clone(), definition, properties))
        };
        let tools = definitions.into_iter().zip(properties).map(tool).collect();
        Arc::new(Self {
            name,
            description: description.into(),
            instructions,
            globals,
            tools,
            by_property,
            index: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn description(&self) -> &str {
        &self.description
    }

    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The globals through which scripts reach it, the preferred one first.
    pub fn globals(&self) -> &[String] {
        &self.globals
    }

    /// The expression for the server in a script, such as `github` or `tools.fetch`.
    pub fn call(&self) -> String {
        server_expression(&self.name, &self.globals)
    }

    pub fn tools(&self) -> &[Arc<Tool>] {
        &self.tools
    }

    /// Resolves `property` to a tool by its listed name, in any case style, and with or without the server's
    /// name as a prefix. An ambiguous name is an error. Errors suggest only visible tools.
    pub fn resolve(
        &self,
        property: &str,
        is_visible: impl Fn(&Tool) -> bool,
    ) -> Result<&Arc<Tool>, ScriptError> {
        if let Some(&index) = self.by_property.get(property) {
            return Ok(&self.tools[index]);
        }
        let (folded_name, server) = (fold_name(property), fold_name(&self.name));
        let unprefixed =
            folded_name.strip_prefix("mcp").unwrap_or(&folded_name).strip_prefix(&server).unwrap_or_default();
        for spelling in [&folded_name, &format!("{server}{folded_name}"), unprefixed] {
            let matches_spelling =
                |tool: &&Arc<Tool>| tool.properties().iter().any(|name| fold_name(name) == spelling);
            let mut found: Vec<_> =
                self.tools.iter().filter(|_| !spelling.is_empty()).filter(matches_spelling).collect();
            if found.len() > 1 {
                found.retain(|tool| is_visible(tool));
            }
            match found[..] {
                [] => {}
                [tool] => return Ok(tool),
                _ => {
                    return Err(self.resolution_error(
                        property,
                        "could mean more than one tool. Use one of",
                        found,
                    ));
                }
            }
        }
        Err(self.unknown_tool_error(property, is_visible))
    }

    pub(crate) fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::new(self))
    }

    /// Returns true if `property` is more likely a mistyped name of a tool than the name of a new one.
    pub fn has_similar_tool(&self, property: &str) -> bool {
        self.tools.iter().any(|tool| name_similarity(property, tool.name()) >= TYPO_SIMILARITY)
    }

    pub fn unknown_tool_error(&self, property: &str, is_visible: impl Fn(&Tool) -> bool) -> ScriptError {
        let mut similar: Vec<_> = self
            .tools
            .iter()
            .filter(|tool| is_visible(tool))
            .map(|tool| (name_similarity(property, tool.name()), tool))
            .collect();
        similar.sort_by(|a, b| b.0.total_cmp(&a.0));
        let typos = similar
            .iter()
            .take_while(|(similarity, _)| *similarity >= TYPO_SIMILARITY)
            .map(|(_, tool)| *tool);
        let related = rank(&[self], property, None).map(|(_, tool)| tool).filter(|tool| is_visible(tool));
        let mut seen = HashSet::new();
        let nearest = typos.take(SUGGESTIONS - 1).chain(related).chain(similar.iter().map(|(_, tool)| *tool));
        let nearest: Vec<_> = nearest.filter(|tool| seen.insert(tool.name())).take(SUGGESTIONS).collect();
        let problem = match similar.len() {
            0 if self.tools.is_empty() => "is not a tool: that server lists none".into(),
            0 => "is not a tool, and the policy allows none of that server's".into(),
            1..=SUGGESTIONS => "is not a tool. There are only".into(),
            count => format!("is not a tool (search {:?} to list all {count}). The nearest", self.name()),
        };
        self.resolution_error(property, &problem, nearest)
    }

    fn resolution_error(&self, property: &str, problem: &str, tools: Vec<&Arc<Tool>>) -> ScriptError {
        let signatures: String =
            tools.iter().take(SUGGESTIONS * 2).map(|tool| format!("\n{}", tool.signature(None))).collect();
        let (written, end) =
            (format_member(&self.call(), &one_line(property, 100)), if tools.is_empty() { '.' } else { ':' });
        ScriptError::new(ErrorName::TypeError, format!("{written} {problem}{end}{signatures}"))
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// Returns each tool's unambiguous property names, preferred first. The listed name is always included.
fn assign_properties(definitions: &[Arc<Value>], is_app: bool) -> Vec<Vec<String>> {
    let listed: Vec<&str> = definitions.iter().filter_map(|definition| definition["name"].as_str()).collect();
    let extras = |(definition, name): (&Arc<Value>, &&str)| {
        let aliases = elements(&definition["aliases"]).iter().filter(|_| is_app).filter_map(Value::as_str);
        let mut extras: Vec<String> = aliases.map(String::from).collect();
        extras.extend(Some(camel_case(name)).filter(|camel| is_identifier(camel)));
        extras.sort();
        extras.dedup();
        extras
    };
    let extras: Vec<Vec<String>> = definitions.iter().zip(&listed).map(extras).collect();
    let mut claims: HashMap<&str, usize> = HashMap::new();
    for name in listed.iter().copied().chain(extras.iter().flatten().map(String::as_str)) {
        *claims.entry(name).or_default() += 1;
    }
    let of_tool = |(name, extras): (&&str, &Vec<String>)| {
        let mut properties: Vec<String> =
            extras.iter().filter(|extra| claims[extra.as_str()] == 1).cloned().collect();
        // An app's author chose the listed name for scripts to use.
        properties.insert(if is_app { 0 } else { properties.len() }, (*name).to_owned());
        properties
    };
    listed.iter().zip(&extras).map(of_tool).collect()
}
