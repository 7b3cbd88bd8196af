//! A tool's declaration file. Stubs are global scripts whose interfaces merge, so any set of them compiles.

use std::fmt::Write;

use onemcp_protocol::APP_SERVER;

use crate::names::format_key;
use crate::text::{escape_comment, quoted};
use crate::types::Types;
use crate::{Shape, Tool};

const MAX_DESCRIPTION: usize = 8_000;
/// File systems allow 255 bytes.
const MAX_FILE_STEM: usize = 200;

/// Plausible server names that TypeScript's libraries declare as globals. A script may use such a global, but
/// redeclaring it would not compile.
const TYPESCRIPT_GLOBALS: &str = "Animation Audio CSS Cache Clipboard Comment Credential Crypto Document Element \
    External GPU Gamepad Geolocation Highlight History Image Location Lock Navigation Navigator Node Notification \
    Option Origin Performance Permissions Plugin Range Sanitizer Scheduler Screen Selection Serial Storage Temporal \
    Text Touch Window Worker alert blur caches close closed confirm document event external focus frames history \
    length localStorage location menubar name navigation navigator open opener orientation origin parent print \
    prompt scheduler screen scroll sessionStorage status statusbar stop toolbar top window";

impl Tool {
    /// Generates the tool's `.d.ts` file. `shape` is used if the result type is undeclared.
    pub fn stub(&self, shape: Option<&Shape>) -> String {
        let is_app = self.server() == APP_SERVER;
        let interface =
            if is_app { "McpServers".into() } else { format!("Mcp_{}", escape_identifier(self.server())) };
        let learned = self.inferred_type(shape);
        let result = learned.as_ref().unwrap_or(self.result_type());
        let mut stub = match escape_comment(self.server_instructions(), MAX_DESCRIPTION) {
            instructions if instructions.is_empty() => instructions,
            instructions => format!("/** The server's instructions: {instructions} */\n"),
        };
        let _ = writeln!(stub, "interface {interface} {{");
        let mut namespaces = String::new();
        let mut source = |types: &Types, part: &str| {
            let declarations = types.declarations();
            if declarations.is_empty() {
                return types.source(1);
            }
            let namespace = format!("{interface}${}${part}", escape_identifier(self.name()));
            let root = types.source(1);
            let _ = writeln!(
                namespaces,
                "declare namespace {namespace} {{\n  type Root = {root};\n{declarations}}}"
            );
            format!("{namespace}.Root")
        };
        let (arguments, result) = (source(self.argument_type(), "Args"), source(result, "Result"));

        let notes = [
            Some(self.description()).filter(|text| !text.is_empty()),
            self.is_destructive().then_some("@remarks Destructive."),
            learned.as_ref().map(|_| "The result type is inferred from earlier results."),
        ];
        let notes: Vec<_> =
            notes.into_iter().flatten().map(|note| escape_comment(note, MAX_DESCRIPTION)).collect();
        if !notes.is_empty() {
            let _ = writeln!(stub, "  /** {} */", notes.join(" "));
        }
        let (property, others) = self.properties().split_first().expect("a tool has a name");
        let _ = writeln!(stub, "  {}: McpTool<{arguments}, {result}>;", format_key(property));
        for other in others {
            let _ = writeln!(stub, "  {}: {interface}[{}];", format_key(other), quoted(property));
        }
        stub += "}\n";
        stub += &namespaces;
        if !is_app {
            let _ = writeln!(stub, "interface McpServers {{ {}: {interface} }}", format_key(self.server()));
        }
        for global in self
            .globals()
            .iter()
            .filter(|global| !TYPESCRIPT_GLOBALS.split(' ').any(|reserved| reserved == *global))
        {
            let _ = writeln!(stub, "declare var {global}: {interface};");
        }
        stub
    }

    /// The stub's file name without `.d.ts`, and whether it spells the names exactly.
    pub(crate) fn file_stem(&self) -> (String, bool) {
        let exact = format!("mcp__{}_{}", self.server(), self.name());
        let safe = |c: char| if c.is_ascii_alphanumeric() || matches!(c, '-' | '.') { c } else { '_' };
        let stem: String = exact.chars().take(MAX_FILE_STEM).map(safe).collect();
        let unchanged = stem == exact;
        (stem, unchanged)
    }
}

/// Escapes `name` for use in an identifier. The mapping is injective.
fn escape_identifier(name: &str) -> String {
    name.chars().fold(String::new(), |mut out, c| {
        let _ = match c {
            _ if c.is_ascii_alphanumeric() => write!(out, "{c}"),
            '_' => write!(out, "__"),
            _ => write!(out, "_{:x}_", u32::from(c)),
        };
        out
    })
}
