//! Any source compiles or is refused at one of its own lines, and positions map back into it.
#![no_main]

use std::sync::LazyLock;

use onemcp_compiler::{Location, SCRIPT_NAME, compile};
use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().build().unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    // What follows a NUL is the session module `/m.ts`.
    let (source, module) = text.split_once('\0').unwrap_or((text, ""));
    let load = |path: String| async move {
        let found = (path == "/m.ts").then(|| module.to_owned());
        found.ok_or_else(|| ScriptError::new(ErrorName::Error, "no such file").with_code(ErrorCode::ENOENT))
    };
    let check = |at: &Location| {
        let text = if at.file == SCRIPT_NAME { source } else { module };
        let lines = text.split(['\n', '\r', '\u{2028}', '\u{2029}']).count();
        assert!((1..=lines).contains(&(at.line as usize)), "{at:?}");
    };
    match RUNTIME.block_on(compile(source, "/", 1 << 20, load)) {
        Ok(compiled) => {
            assert!(compiled.program.modules.keys().all(|path| path == "/m.ts"));
            for (line, text) in (1..).zip(compiled.program.main.lines()) {
                let located = compiled.locate(&format!("    at f ({SCRIPT_NAME}:{line}:{})", text.len() / 2));
                located.location.iter().for_each(check);
            }
        }
        Err(error) => {
            assert!(error.to_string().len() < 4000, "{error}");
            error.location.iter().for_each(check);
        }
    }
});
