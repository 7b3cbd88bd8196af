//! The supervisor's side of the browser's own engine.
//!
//! Invariant: each run gets a new worker inside the sandboxed frame, and that worker's only link is its port. It is
//! as untrusted as a QuickJS instance.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::take;
use std::pin::pin;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::{Either, select};
use gloo::events::EventListener;
use js_sys::{Array, Uint8Array};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{Answer, Effect, Halt, Input, Payload, Request, Start, decode};
use onemcp_protocol::{Blob, Manifest};
use onemcp_runner::{OutputBudget, Reading};
use serde::{Deserialize, Serialize};
use serde_wasm_bindgen::preserve;
use wasm_bindgen::prelude::*;
use web_sys::{MessageChannel, MessagePort};

use super::pool::{EngineObserver, convert_to_fault};
use super::printer::Output;
use crate::js::{on_message, sleep, to_js};
use crate::page::Notification;

/// A worker takes tens of milliseconds to start, so this many are started in advance.
const SPARE_WORKER_COUNT: usize = 2;
/// A frame whose worker is silent for this long has crashed or was removed.
const START_TIMEOUT_MS: u32 = 5000;

#[derive(Serialize)]
#[serde(rename_all_fields = "camelCase")]
enum NativeCommand<'a> {
    /// Answered with [`NativeReply::Ready`].
    Begin {
        modules: &'a BTreeMap<String, String>,
        max_output_bytes: f64,
        clock_offset: f64,
    },
    Replay(Vec<Reading>),
    LayerSeed([u8; 32]),
    Layer(&'a str),
    Start(&'a Start),
    /// The bytes of `answer` are moved to `bytes`.
    Answer {
        id: u32,
        answer: Answer,
        #[serde(with = "preserve")]
        bytes: JsValue,
    },
}

#[derive(Deserialize)]
enum NativeReply {
    /// Whether it can load the program's modules.
    Ready(bool),
    Printed(Output),
    Stepped(Vec<NativeEffect>, Vec<Reading>),
}

#[derive(Deserialize)]
enum NativeEffect {
    Effect(Effect),
    /// A request's ID, and a file request in postcard.
    EncodedFile(u32, Blob),
}

#[derive(Default)]
pub struct NativePool {
    /// The port of `native.html`.
    frame: RefCell<Option<MessagePort>>,
    spares: RefCell<Vec<NativeWorker>>,
    last_id: Cell<u32>,
}

/// Dropping it terminates the worker.
pub struct NativeWorker {
    id: u32,
    frame: MessagePort,
    port: MessagePort,
    replies: mpsc::UnboundedReceiver<Result<NativeReply, String>>,
    output_budget: OutputBudget,
    _listener: EventListener,
}

impl NativePool {
    /// Returns false if no worker starts in `frame`.
    pub async fn use_frame(&self, frame: MessagePort) -> bool {
        self.frame.replace(Some(frame));
        let is_usable = self.start_worker(&BTreeMap::new(), 0, 0.0).await.is_ok();
        self.prepare();
        is_usable
    }

    /// Returns `None` if QuickJS must run `manifest`: there is no frame, or the run has a memory limit below the
    /// default, which only QuickJS can enforce.
    pub async fn acquire(&self, manifest: &Manifest, clock_offset: f64) -> Option<NativeWorker> {
        let limits = manifest.policy.for_tab().limits();
        if self.frame.borrow().is_none() || limits.mem_mb < Policy::default().limits().mem_mb {
            return None;
        }
        let started = self.start_worker(&manifest.program.modules, limits.stdout_bytes, clock_offset).await;
        started.inspect_err(|_| Notification::FrameLost.send()).ok().flatten()
    }

    /// Starts the spare workers. It is called after a run's result has been sent.
    pub fn prepare(&self) {
        let missing_count = SPARE_WORKER_COUNT.saturating_sub(self.spares.borrow().len());
        self.spares.borrow_mut().extend((0..missing_count).filter_map(|_| self.spawn_worker().ok()));
    }

    /// Returns `None` if the worker cannot load `modules`. After an error, the frame is no longer used.
    async fn start_worker(
        &self,
        modules: &BTreeMap<String, String>,
        max_output_bytes: u64,
        clock_offset: f64,
    ) -> Result<Option<NativeWorker>, Halt> {
        let spare = Some(self.spares.borrow_mut())
            .filter(|spares| !spares.is_empty())
            .map(|mut spares| spares.remove(0));
        let mut worker = spare.map_or_else(|| self.spawn_worker().map_err(convert_to_fault), Ok)?;
        worker.output_budget = OutputBudget::new(max_output_bytes);
        worker.send_command(&NativeCommand::Begin {
            modules,
            max_output_bytes: max_output_bytes as f64,
            clock_offset,
        })?;
        let is_ready = match select(worker.replies.next(), pin!(sleep(START_TIMEOUT_MS))).await {
            Either::Left((Some(Ok(NativeReply::Ready(is_ready))), _)) => is_ready,
            _ => {
                drop((self.frame.take(), self.spares.take()));
                return Err(Halt::Fault("the frame's worker did not start".into()));
            }
        };
        Ok(is_ready.then_some(worker))
    }

    fn spawn_worker(&self) -> Result<NativeWorker, JsValue> {
        let frame = self.frame.borrow().clone().ok_or("there is no frame")?;
        let (channel, id) = (MessageChannel::new()?, self.last_id.get() + 1);
        self.last_id.set(id);
        frame.post_message_with_transferable(&id.into(), &Array::of1(&channel.port2()))?;
        let ((sender, replies), port) = (mpsc::unbounded(), channel.port1());
        let listener = on_message(&port, move |reply| drop(sender.unbounded_send(reply)));
        port.start();
        Ok(NativeWorker {
            id,
            frame,
            port,
            replies,
            output_budget: OutputBudget::new(0),
            _listener: listener,
        })
    }
}

impl NativeWorker {
    /// Makes the script's clock return `readings` first.
    pub fn replay_clock(&self, readings: Vec<Reading>) -> Result<(), Halt> {
        self.send_command(&NativeCommand::Replay(readings))
    }

    pub async fn step(&mut self, input: Input, observer: &impl EngineObserver) -> Result<Vec<Effect>, Halt> {
        let is_layer = matches!(input, Input::Layer(_) | Input::LayerSeed(_));
        let answered_id = if let Input::Answer { id, .. } = input { Some(id) } else { None };
        self.send_input(input)?;
        loop {
            match self.replies.next().await.expect("the listener holds the sender").map_err(Halt::Fault)? {
                NativeReply::Printed(output) if !is_layer => {
                    for (stream, text) in output {
                        self.output_budget.spend(&text, |prefix| observer.on_output(stream, prefix))?;
                    }
                }
                NativeReply::Stepped(effects, readings) => {
                    if !is_layer {
                        observer.on_step(answered_id, readings);
                    }
                    return effects.into_iter().map(NativeEffect::decode).collect();
                }
                NativeReply::Printed(_) | NativeReply::Ready(_) => {}
            }
        }
    }

    fn send_input(&self, input: Input) -> Result<(), Halt> {
        match input {
            Input::LayerSeed(seed) => self.send_command(&NativeCommand::LayerSeed(seed)),
            Input::Layer(source) => {
                self.send_command(&NativeCommand::Layer(&String::from_utf8_lossy(&source)))
            }
            Input::Start(start) => self.send_command(&NativeCommand::Start(&start)),
            Input::Answer { id, mut answer } => {
                let blob = match &mut answer {
                    Ok(Payload::Bytes(bytes)) => Some(take(&mut bytes.0)),
                    Ok(Payload::Response(response)) => Some(take(&mut response.body.0)),
                    _ => None,
                };
                let bytes = blob.map_or(JsValue::UNDEFINED, |bytes| Uint8Array::from(&*bytes).into());
                self.send_command(&NativeCommand::Answer { id, answer, bytes })
            }
        }
    }

    fn send_command(&self, command: &NativeCommand<'_>) -> Result<(), Halt> {
        let transfer = match command {
            NativeCommand::Answer { bytes, .. } if !bytes.is_undefined() => {
                Array::of1(&bytes.unchecked_ref::<Uint8Array>().buffer())
            }
            _ => Array::new(),
        };
        self.port.post_message_with_transferable(&to_js(command), &transfer).map_err(convert_to_fault)
    }
}

impl Drop for NativeWorker {
    fn drop(&mut self) {
        self.port.close();
        let _ = self.frame.post_message(&self.id.into());
    }
}

impl NativeEffect {
    fn decode(self) -> Result<Effect, Halt> {
        Ok(match self {
            Self::Effect(effect) => effect,
            Self::EncodedFile(id, request) => {
                Effect::Request { id, request: Request::File(decode(&request)?) }
            }
        })
    }
}
