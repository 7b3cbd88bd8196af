//! The engine worker. It holds one instance of the engine module at a time and never reuses one.

use std::cell::RefCell;

use js_sys::{Array, Date, Function, Object, Reflect, Uint8Array, WebAssembly};
use onemcp_protocol::step::Halt;
use onemcp_runner::Clock;
use wasm_bindgen::prelude::*;

use super::messages::{WorkerCommand, WorkerReply};
use super::printer::Printer;
use super::tables::TableCache;
use crate::js::{describe_exception, get_worker_scope, on_message, to_js};

const PAGE_BYTES: u32 = 1 << 16;

/// The state of the running script, which the engine's imports access.
struct ScriptState {
    instance: Instance,
    clock: Clock,
    clock_offset: f64,
    printer: Printer,
    /// The tables that have been written into the instance.
    loaded_tables: Vec<u32>,
    /// Why an import trapped.
    halt: Option<Halt>,
}

thread_local! {
    static SCRIPT: RefCell<Option<ScriptState>> = const { RefCell::new(None) };
    static TABLES: RefCell<TableCache> = RefCell::default();
}

#[derive(Clone)]
struct Instance {
    memory: WebAssembly::Memory,
    alloc: Function,
    step: Function,
}

#[derive(Default)]
struct Host {
    module: Option<WebAssembly::Module>,
    imports: Object,
    /// A copy of the memory after the last layers were evaluated.
    image: Option<Uint8Array>,
    /// An instance created while idle. It contains the image if `restores` is set.
    spare: Option<Instance>,
    restores: bool,
}

/// Starts handling the supervisor's commands in this worker.
pub fn serve(relay_url: String) -> Result<(), JsValue> {
    TABLES.with_borrow_mut(|tables| tables.relay_url = relay_url);
    let mut host = Host { imports: create_imports()?, ..Host::default() };
    on_message(&get_worker_scope(), move |command| {
        if let Err(thrown) = command.map_err(JsValue::from).and_then(|command| host.handle_command(command)) {
            send_reply(&WorkerReply::Halted(classify_exception(&thrown)), &Array::new());
        }
    })
    .forget();
    Ok(())
}

fn send_reply(reply: &WorkerReply, transfer: &Array) {
    get_worker_scope().post_message_with_transfer(&to_js(reply), transfer).unwrap_throw();
}

fn classify_exception(thrown: &JsValue) -> Halt {
    let message = describe_exception(thrown);
    // V8 and JavaScriptCore use the first wording, SpiderMonkey the second.
    if message.contains("call stack size") || message.contains("too much recursion") {
        return Halt::Stack;
    }
    SCRIPT.take().and_then(|script| script.halt).unwrap_or(Halt::Fault(message))
}

impl Host {
    fn handle_command(&mut self, command: WorkerCommand) -> Result<(), JsValue> {
        match command {
            WorkerCommand::Load(module) => {
                TABLES.with_borrow_mut(|tables| tables.read_digests(&module));
                (self.module, self.image, self.restores) = (Some(module), None, false);
                self.spare = Some(self.instantiate()?);
            }
            WorkerCommand::Begin { restore, stdout_bytes, clock_offset } => {
                let spare = self.spare.take().filter(|_| self.restores == restore);
                self.restores = restore;
                let instance = spare.map_or_else(|| self.instantiate(), Ok)?;
                let printer = Printer::new(stdout_bytes as u64, |output| {
                    send_reply(&WorkerReply::Printed(output), &Array::new())
                });
                SCRIPT.set(Some(ScriptState {
                    instance,
                    clock: Clock::default(),
                    clock_offset,
                    printer,
                    loaded_tables: Vec::new(),
                    halt: None,
                }));
            }
            WorkerCommand::Step(input) => {
                let effects = with_script(|script| script.instance.clone())?.step(&input)?;
                with_script(|script| script.printer.flush())?;
                let transfer = Array::of1(&effects.buffer());
                send_reply(
                    &WorkerReply::Stepped(effects, with_script(|script| script.clock.take_readings())?),
                    &transfer,
                );
            }
            WorkerCommand::Replay(readings) => {
                with_script(|script| script.clock = Clock::replaying(readings))?
            }
            WorkerCommand::Save => {
                let memory = with_script(|script| {
                    // The layers' output was dropped.
                    script.printer.reset();
                    script.instance.bytes()
                })?;
                (self.image, self.restores) = (Some(memory.slice(0, memory.length())), true);
            }
            WorkerCommand::End => {
                SCRIPT.set(None);
                self.spare = Some(self.instantiate()?);
            }
        }
        Ok(())
    }

    fn instantiate(&self) -> Result<Instance, JsValue> {
        let module = self.module.as_ref().ok_or("the engine is not loaded")?;
        let exports = WebAssembly::Instance::new(module, &self.imports)?.exports();
        let export = |name: &str| Reflect::get(&exports, &name.into());
        let instance = Instance {
            memory: export("memory")?.unchecked_into(),
            alloc: export("alloc")?.unchecked_into(),
            step: export("step")?.unchecked_into(),
        };
        if let Some(image) = self.image.as_ref().filter(|_| self.restores) {
            instance.memory.grow((image.length() - instance.bytes().length()) / PAGE_BYTES);
            instance.bytes().set(image, 0);
        }
        Ok(instance)
    }
}

impl Instance {
    /// Valid until the memory grows.
    fn bytes(&self) -> Uint8Array {
        Uint8Array::new(&self.memory.buffer())
    }

    fn step(&self, input: &Uint8Array) -> Result<Uint8Array, JsValue> {
        let length = input.length().into();
        let address = self.alloc.call1(&JsValue::NULL, &length)?;
        // JavaScript sees a wasm integer as signed.
        self.bytes().set(input, address.unchecked_into_f64() as i32 as u32);
        let frame = i64::try_from(self.step.call2(&JsValue::NULL, &address, &length)?)? as u64;
        let (address, length) = ((frame >> 32) as u32, frame as u32);
        Ok(self.bytes().slice(address, address.saturating_add(length)))
    }
}

fn with_script<T>(act: impl FnOnce(&mut ScriptState) -> T) -> Result<T, JsValue> {
    SCRIPT.with_borrow_mut(|script| script.as_mut().map(act).ok_or_else(|| "no script is running".into()))
}

/// Stops the script. An exception thrown by an import unwinds the engine, which cannot catch it.
fn trap(halt: Halt) -> Result<(), JsValue> {
    with_script(|script| {
        script.printer.flush();
        script.halt = Some(halt);
    })?;
    Err("halted".into())
}

fn now() -> Result<f64, JsValue> {
    with_script(|script| script.clock.read(|| (Date::now() + script.clock_offset) as u64) as f64)
}

fn print(stream: u32, address: u32, length: u32) -> Result<(), JsValue> {
    let result = with_script(|script| {
        let bytes = script.instance.bytes().subarray(address, address.saturating_add(length)).to_vec();
        script.printer.print(stream.into(), &String::from_utf8_lossy(&bytes))
    })?;
    result.or_else(trap)
}

fn require_table(table: u32) -> Result<(), JsValue> {
    let loaded = with_script(|script| {
        if !script.loaded_tables.contains(&table) {
            TABLES.with_borrow_mut(|tables| tables.write_table(table as usize, &script.instance.bytes()))?;
            script.loaded_tables.push(table);
        }
        Ok(())
    })?;
    loaded.or_else(|error: JsValue| {
        trap(Halt::Fault(format!("a table of the engine did not load: {}", describe_exception(&error))))
    })
}

fn create_imports() -> Result<Object, JsValue> {
    type Trapping<T> = Result<T, JsValue>;
    let (imports, host) = (Object::new(), Object::new());
    let functions = [
        ("now", Closure::<dyn Fn() -> Trapping<f64>>::new(now).into_js_value()),
        ("print", Closure::<dyn Fn(u32, u32, u32) -> Trapping<()>>::new(print).into_js_value()),
        ("require_table", Closure::<dyn Fn(u32) -> Trapping<()>>::new(require_table).into_js_value()),
        ("exhausted", Closure::<dyn Fn() -> Trapping<()>>::new(|| trap(Halt::Memory)).into_js_value()),
    ];
    for (name, function) in functions {
        Reflect::set(&host, &name.into(), &function)?;
    }
    Reflect::set(&imports, &"host".into(), &host)?;
    Ok(imports)
}
