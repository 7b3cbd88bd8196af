//! The supervisor: it executes the page's commands and holds the state that outlives a connection.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use onemcp_protocol::step::{ErrorCode, Halt, ScriptError};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;

use crate::channel::ChannelSlot;
use crate::connection::{Runs, attach};
use crate::engine::Engines;
use crate::files;
use crate::js::{get_worker_scope, on_message, to_js};
use crate::page::{Command, ExecutionResult, Notification};
use crate::page_tools::PageToolCalls;
use crate::relay::RelayClient;
use crate::run::Run;
use crate::session_directories::SessionDirectories;

pub struct Supervisor {
    pub relay: RelayClient,
    pub engines: Engines,
    pub directories: SessionDirectories,
    pub runs: RefCell<Runs>,
    pub channel: ChannelSlot,
    pub page_tools: PageToolCalls,
    /// Whether the page wants to see each capsule before it runs.
    pub intercept: Cell<bool>,
}

pub fn serve(engines: Engines, relay: RelayClient) {
    let directories = SessionDirectories::new(&relay);
    let supervisor = Rc::new(Supervisor {
        relay,
        engines,
        directories,
        runs: RefCell::default(),
        channel: ChannelSlot::default(),
        page_tools: PageToolCalls::default(),
        intercept: Cell::new(false),
    });
    on_message(&get_worker_scope(), move |message: Result<(u32, RawCommand), String>| {
        let Ok((id, RawCommand(command))) = message else { return };
        let supervisor = supervisor.clone();
        spawn_local(async move {
            match handle_command(&supervisor, command).await {
                Ok(value) => Notification::Done { id, value }.send(),
                Err(CommandError { message, code }) => {
                    Notification::Failed { id, message: &message, code }.send()
                }
            }
        });
    })
    .forget();
}

/// A command that is deserialized separately from its id, so that an invalid one still gets a reply.
#[derive(serde::Deserialize)]
struct RawCommand(#[serde(with = "serde_wasm_bindgen::preserve")] JsValue);

struct CommandError {
    message: String,
    code: Option<ErrorCode>,
}

impl From<String> for CommandError {
    fn from(message: String) -> Self {
        Self { message, code: None }
    }
}

impl From<ScriptError> for CommandError {
    fn from(ScriptError { message, code, .. }: ScriptError) -> Self {
        Self { message, code }
    }
}

async fn handle_command(supervisor: &Rc<Supervisor>, command: JsValue) -> Result<JsValue, CommandError> {
    let directories = &supervisor.directories;
    match serde_wasm_bindgen::from_value(command).map_err(|error| error.to_string())? {
        Command::ToolResult { id, result } => supervisor.page_tools.complete(id, result),
        Command::Prepare { frame } => {
            files::check_availability().await?;
            if !frame.is_undefined() && supervisor.engines.native.use_frame(frame.unchecked_into()).await {
                return Ok(JsValue::UNDEFINED);
            }
            if let Err(Halt::Fault(reason)) = supervisor.engines.quickjs.warm_up().await {
                return Err(format!("the engine cannot start: {reason}").into());
            }
        }
        Command::Attach(attachment) => return Ok(to_js(&attach(supervisor, attachment).await)),
        Command::Token { token } => supervisor.relay.set_token(token),
        Command::Intercept { on } => supervisor.intercept.set(on),
        Command::Execute { run, capsule } => {
            let running = supervisor.get_run(&run).map_err(String::from)?;
            let ending = running.execute(&capsule).await?;
            let [stdout, stderr] = running.outbox.printed.take();
            return Ok(to_js(&ExecutionResult {
                run,
                exit_code: ending.exit_code(),
                stdout,
                stderr,
                ending,
            }));
        }
        Command::Finish { run, ending } => {
            if let Ok(run) = supervisor.get_run(&run) {
                run.finish(ending).await;
            }
        }
        Command::Sweep {} => directories.sweep(&supervisor.relay).await?,
        Command::ListLeftovers {} => return Ok(to_js(&directories.list_leftovers().await?)),
        Command::RemoveLeftover { id } => directories.remove_leftover(&id).await?,
        Command::AdoptLocal { store, source } => {
            directories.get_store(&store).adopt(&directories.get_store(&source)).await?
        }
        Command::WriteLocal { store, path, data } => {
            directories.get_store(&store).write(&path, &data).await?
        }
        Command::ReadLocal { store, path } => {
            return Ok(directories.get_store(&store).read(&path).await?.into());
        }
        Command::ListLocal { store } => return Ok(to_js(&directories.get_store(&store).list().await?)),
        Command::RemoveLocal { store, path } => directories.get_store(&store).remove(&path).await?,
    }
    Ok(JsValue::UNDEFINED)
}

impl Supervisor {
    pub fn get_run(&self, id: &str) -> Result<Rc<Run>, &'static str> {
        self.runs.borrow().get(id).cloned().ok_or("this run is over, or the backend has taken it over")
    }
}
