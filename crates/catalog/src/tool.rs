//! One tool and the data derived from its definition.

use std::sync::{Arc, OnceLock};

use onemcp_protocol::Digest;
use onemcp_protocol::journal::SideEffect;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_text::fold_name;
use serde_json::{Value, json};

use crate::Shape;
use crate::check::ArgumentValidator;
use crate::names::{format_member, server_expression};
use crate::text::{one_line, words};
use crate::types::{Style, Type, Types};

const ARGUMENT_TOKENS: usize = 300;
const RESULT_TOKENS: usize = 150;
const LISTED_DESCRIPTION: usize = 300;

/// A tool of an upstream server or of an app.
pub struct Tool {
    server: Arc<str>,
    globals: Arc<[String]>,
    server_instructions: Arc<str>,
    definition: Arc<Value>,
    /// The property names that resolve only to this tool, preferred first.
    properties: Vec<String>,
    /// `server.tool` in each spelling, the listed one first.
    spellings: Vec<String>,
    call: String,
    argument_type: OnceLock<Types>,
    result_type: OnceLock<Types>,
    check: OnceLock<Option<ArgumentValidator>>,
    embedding_key: OnceLock<Digest>,
}

impl Tool {
    pub(crate) fn new(
        server: Arc<str>,
        globals: Arc<[String]>,
        server_instructions: Arc<str>,
        definition: Arc<Value>,
        properties: Vec<String>,
    ) -> Self {
        let listed = format!("{server}.{}", definition["name"].as_str().unwrap_or_default());
        let mut spellings = vec![listed];
        for object in globals.iter().map(String::as_str).chain([&*server]) {
            for spelling in properties.iter().map(|property| format!("{object}.{property}")) {
                if !spellings.contains(&spelling) {
                    spellings.push(spelling);
                }
            }
        }
        Self {
            call: format_member(&server_expression(&server, &globals), &properties[0]),
            server,
            globals,
            server_instructions,

            definition,
            properties,
            spellings,
            argument_type: OnceLock::new(),
            result_type: OnceLock::new(),
            check: OnceLock::new(),
            embedding_key: OnceLock::new(),
        }
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    /// The name as the server lists it.
    pub fn name(&self) -> &str {
        self.definition["name"].as_str().unwrap_or_default()
    }

    /// `server.tool`, both as listed.
    pub fn qualified_name(&self) -> &str {
        &self.spellings[0]
    }

    /// Each way a policy may write `server.tool`, the listed one first.
    pub fn spellings(&self) -> Vec<&str> {
        self.spellings.iter().map(String::as_str).collect()
    }

    /// The expression a script calls, such as `github.getMe`.
    pub fn call(&self) -> &str {
        &self.call
    }

    /// The description, or failing that the title.
    pub fn description(&self) -> &str {
        let texts = [
            &self.definition["description"],
            &self.definition["title"],
            &self.definition["annotations"]["title"],
        ];
        texts.into_iter().filter_map(Value::as_str).find(|text| !text.is_empty()).unwrap_or_default()
    }

    /// The tool's entry in `tools/list`.
    pub fn definition(&self) -> &Value {
        &self.definition
    }

    /// Returns true if the tool is not read-only and is destructive. As in the MCP specification,
    /// `readOnlyHint: false` implies `destructiveHint: true`.
    pub fn is_destructive(&self) -> bool {
        let annotations = &self.definition["annotations"];
        let by_default = annotations["readOnlyHint"] == false;
        annotations["destructiveHint"].as_bool().unwrap_or(by_default) && !self.has_hint("readOnlyHint")
    }

    /// Returns true if the tool has behavior hints and is not read-only.
    pub fn declares_side_effects(&self) -> bool {
        let hints = self.definition["annotations"].as_object();
        hints.is_some_and(|hints| hints.keys().any(|name| name.ends_with("Hint")))
            && !self.has_hint("readOnlyHint")
    }

    /// A tool that declares nothing may have any side effect.
    pub fn side_effect(&self) -> SideEffect {
        match (self.has_hint("readOnlyHint"), self.has_hint("idempotentHint")) {
            (true, _) => SideEffect::None,
            (false, true) => SideEffect::Idempotent,
            (false, false) => SideEffect::NonIdempotent,
        }
    }

    /// The hash of [`Self::format_embedding_texts`].
    pub fn embedding_key(&self) -> Digest {
        *self.embedding_key.get_or_init(|| Digest::of(self.format_embedding_texts().join("\n")))
    }

    /// Whether its server runs it only as a task.
    pub fn requires_task(&self) -> bool {
        self.definition["execution"]["taskSupport"] == "required"
    }

    /// Returns false if its name and description rule out that a call of it adds the tool `name`.
    pub fn may_add_tool(&self, name: &str) -> bool {
        let text = format!("{} {}", self.name(), self.description());
        let words: Vec<_> = words(&text).map(str::to_lowercase).collect();
        // "This tool" is the tool itself.
        let mentions_tools = words.windows(2).any(|pair| pair[1].starts_with("tool") && pair[0] != "this");
        self.description().is_empty() || mentions_tools || fold_name(&text).contains(&fold_name(name))
    }

    pub(crate) fn server_instructions(&self) -> &str {
        &self.server_instructions
    }

    /// Whether its structured result is FastMCP's `{result}` wrapper.
    pub fn wraps_result(&self) -> bool {
        self.definition["outputSchema"]["x-fastmcp-wrap-result"] == true
    }

    /// Returns a one-line signature. `shape` is used if the result type is undeclared.
    pub fn signature(&self, shape: Option<&Shape>) -> String {
        self.styled_signature(shape, Style { tokens: ARGUMENT_TOKENS, notes: false })
    }

    /// Returns the tool's entry in the result of a script's `search`.
    pub fn to_search_result(&self, shape: Option<&Shape>) -> Value {
        json!({
            "server": self.server(),
            "tool": self.name(),
            "call": self.call(),
            "description": one_line(self.description(), LISTED_DESCRIPTION),
            "signature": self.signature(shape),
        })
    }

    /// Rejects the JSON text `arguments` if it definitely violates the tool's schema.
    pub fn check_arguments(&self, arguments: &str) -> Result<(), ScriptError> {
        let check = self.check.get_or_init(|| ArgumentValidator::compile(&self.definition["inputSchema"]));
        let Some(errors) = check.as_ref().and_then(|check| check.describe_errors(arguments)) else {
            return Ok(());
        };
        let signature = self.styled_signature(None, Style { tokens: ARGUMENT_TOKENS, notes: true });
        Err(ScriptError::new(
            ErrorName::TypeError,
            format!("{} was not called: {errors}. Call it as:\n{signature}", self.call),
        ))
    }

    pub(crate) fn styled_signature(&self, shape: Option<&Shape>, style: Style) -> String {
        if let Some(usage) = self.routine_usage() {
            return usage.into();
        }
        let arguments = self.argument_type().line(style);
        let arguments = if arguments == "{}" { "" } else { &arguments };
        let learned = self.inferred_type(shape);
        let result = learned.as_ref().unwrap_or(self.result_type());
        match result.line(Style { tokens: RESULT_TOKENS.min(style.tokens), notes: false }).as_str() {
            "any" => format!("{}({arguments})", self.call),
            result => format!("{}({arguments}): Promise<{result}>", self.call),
        }
    }

    pub(crate) fn is_deprecated(&self) -> bool {
        ["DEPRECATED", "Deprecated"].iter().any(|mark| self.description().contains(mark))
    }

    pub(crate) fn globals(&self) -> &[String] {
        &self.globals
    }

    pub(crate) fn properties(&self) -> &[String] {
        &self.properties
    }

    pub(crate) fn shared_definition(&self) -> Arc<Value> {
        Arc::clone(&self.definition)
    }

    pub(crate) fn argument_type(&self) -> &Types {
        self.argument_type.get_or_init(|| Types::from_input_schema(&self.definition["inputSchema"]))
    }

    /// The declared type of what a call resolves to.
    pub(crate) fn result_type(&self) -> &Types {
        self.result_type.get_or_init(|| {
            let schema = &self.definition["outputSchema"];
            if !self.wraps_result() {
                return Types::from_output_schema(schema, schema);
            }
            let unwrapped = Types::from_output_schema(schema, &schema["properties"]["result"]);
            // A wrapped string is parsed if it contains JSON, so the result can have any type.
            if unwrapped.root.may_be_string() { Type::Any.into() } else { unwrapped }
        })
    }

    /// Returns the type of `shape`, unless the tool declares a specific result type.
    pub(crate) fn inferred_type(&self, shape: Option<&Shape>) -> Option<Types> {
        shape.filter(|_| self.result_type().root.is_vague()).map(|shape| shape.to_type().into())
    }

    fn has_hint(&self, name: &str) -> bool {
        self.definition["annotations"][name] == true
    }
}

impl std::fmt::Debug for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.qualified_name())
    }
}
