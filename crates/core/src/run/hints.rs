//! Hints for common script errors whose engine message does not suggest a fix.

use onemcp_compiler::{Reference, SCRIPT_NAME};
use onemcp_protocol::APP_SERVER;
use onemcp_protocol::modules::{LIBRARIES, REQUIRE_PREFIX};

use crate::executor::PreparedRun;

/// Fragments of the engines' messages for a value of an unexpected type.
const TYPE_MISMATCH_FRAGMENTS: [&str; 6] = [
    "of undefined",
    "of null",
    "not a function",
    "not iterable",
    "undefined or null",
    "can't access property",
];
/// The messages of `JSON.parse` for "[object Object]" and "[object Promise]", in QuickJS, V8 and SpiderMonkey.
const PARSED_OBJECT_FRAGMENTS: [&str; 3] =
    ["unexpected token: 'object'", "\"[object ", "unexpected character at line 1 column 2 "];
/// The engine adds this to an error whose cause it has already shown.
const STRING_RECEIVER_FRAGMENT: &str = "was called on a string";
const ASYNC_GLOBALS: [&str; 5] = [APP_SERVER, "fetch", "fs", "read", "search"];

/// Returns the lines to add below the thrown error `message`.
pub(super) fn generate_hints(run: &PreparedRun, message: &str) -> Vec<String> {
    if let Some(name) =
        message.strip_prefix("ReferenceError: ").and_then(|rest| rest.strip_suffix(" is not defined"))
    {
        return suggest_for_undefined_name(run, name).into_iter().collect();
    }
    if message.contains("too many arguments") || message.contains("too many function arguments") {
        return vec!["Do not spread a long array into a call. For Math.max(...values), write values.reduce((a, b) => Math.max(a, b)).".into()];
    }
    if message.contains(STRING_RECEIVER_FRAGMENT) {
        return Vec::new();
    }
    let parsed_object = PARSED_OBJECT_FRAGMENTS.iter().any(|fragment| message.contains(fragment));
    if !parsed_object && !TYPE_MISMATCH_FRAGMENTS.iter().any(|fragment| message.contains(fragment)) {
        return Vec::new();
    }
    let cause = find_missing_await(run).or_else(|| {
        parsed_object.then(|| "JSON.parse was given an object. A tool's result is already parsed.".into())
    });
    cause.into_iter().chain(describe_last_result(run)).collect()
}

/// Names the run's packages if the engine, not a package's own `throw`, raised an error in their code.
pub(super) fn describe_throwing_packages(run: &PreparedRun, message: &str, stack: &str) -> Option<String> {
    let is_engine_error = message.starts_with("ReferenceError") || !stack.contains(SCRIPT_NAME);
    // A regular expression that fails to compile as a package loads has no frame.
    let is_load_error = message.starts_with("SyntaxError") && message.ends_with("in regular expression");
    let is_in_package = stack.lines().next().map_or(is_load_error, |frame| frame.contains("packages.js"));
    (is_engine_error && is_in_package).then_some(())?;
    let packages = run.program().compiled.packages.iter();
    let names: Vec<_> = packages.map(|name| name.trim_start_matches(REQUIRE_PREFIX)).collect();
    let cause = "It may need a feature that the sandbox lacks";
    (!names.is_empty()).then(|| format!("This was thrown inside a package: {}. {cause}.", names.join(" or ")))
}

/// Returns `None` unless `name` is a global of Node or of browsers that the engine lacks.
pub(super) fn describe_missing_global(name: &str) -> Option<String> {
    let alternative = match name {
        _ if LIBRARIES.iter().any(|library| library.globals.contains(&name)) => {
            return Some(format!("{name} is loaded only for a script that names it outside a string."));
        }
        "document" | "window" => "To parse HTML or XML, use DOMParser, or import cheerio or fast-xml-parser.",
        "XMLHttpRequest" | "WebSocket" | "EventSource" => "Use fetch.",
        "localStorage" | "sessionStorage" | "indexedDB" | "caches" | "Deno" | "Bun" => {
            "For files, use read, write and fs."
        }
        "WebAssembly" | "Worker" | "navigator" | "Atomics" | "MessageChannel" | "BroadcastChannel"
        | "URLPattern" | "OffscreenCanvas" => "/tools/sandbox.d.ts lists what is.",
        _ => return None,
    };
    Some(format!("{name} is not available in the sandbox. {alternative}"))
}

fn suggest_for_undefined_name(run: &PreparedRun, name: &str) -> Option<String> {
    let hint = match name {
        _ if let Some(description) = describe_missing_global(name) => return Some(description),
        "sleep" | "delay" | "wait" => "To wait: await new Promise((resolve) => setTimeout(resolve, ms))",
        "print" => "Use console.log, or return the value.",
        "callTool" | "call_tool" | "useTool" | "use_mcp_tool" => "Call a tool as tools[server][tool](args).",
        _ if run
            .program()
            .compiled
            .references
            .iter()
            .any(|reference| reference.called && reference.root == name) =>
        {
            let tools = run.tools();
            return tools.get_catalog().suggest_tool_call(name, |tool| tools.is_permitted(tool));
        }
        _ => "If an earlier run set it: variables end with their run. Keep data with write(path, data).",
    };
    Some(hint.into())
}

/// Finds the first asynchronous call whose promise is assigned directly to a variable.
fn find_missing_await(run: &PreparedRun) -> Option<String> {
    let catalog = run.tools().get_catalog();
    let is_assigned_promise = |reference: &&Reference| {
        let root = reference.root.as_str();
        let get_line = || run.log().code().lines().nth((reference.line as usize).checked_sub(1)?);
        reference.called
            && reference.module.is_none()
            && (ASYNC_GLOBALS.contains(&root) || catalog.server_for_global(root).is_some())
            && get_line().is_some_and(|line| {
                let mut values =
                    line.split('=').skip(1).filter_map(|value| value.trim_start().strip_prefix(root));
                values.any(|rest| rest.starts_with(['.', '[', '(']))
            })
    };
    let line = run.program().compiled.references.iter().find(is_assigned_promise)?.line;
    Some(format!("The call on line {line} gives a promise. Is an `await` missing?"))
}

fn describe_last_result(run: &PreparedRun) -> Option<String> {
    let tool = run.log().last_tool()?;
    Some(format!("{} returned: {}", tool.call(), run.tools().shapes().get(&tool)?))
}
