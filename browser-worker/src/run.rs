//! One run in this tab: verify the capsule, step the engine, report.

use std::cell::{Cell, OnceCell};
use std::future::pending;
use std::pin::pin;
use std::rc::Rc;

use futures::channel::oneshot;
use futures::future::{AbortHandle, Abortable, Either, select, try_join_all};
use js_sys::Date;
use onemcp_protocol::files::FileRequest;
use onemcp_protocol::policy::Limits;
use onemcp_protocol::step::{Answer, Call, Effect, Halt, Input, Outcome, OutputStream};
use onemcp_protocol::tab::{ChannelRoute, Ending, MAX_REPLY_CHARS, PageTool, RunAssignment, TabReplay};
use onemcp_protocol::{APP_SERVER, Capsule, VerificationContext, VerifiedCapsule};
use onemcp_runner::{Engine, Reading, RequestHandler, drive};
use onemcp_vfs::sync::{Head, RelayConnection};
use wasm_bindgen_futures::spawn_local;

use crate::connection::TrustAnchors;
use crate::outbox::Outbox;
use crate::overflow::{MAX_SENT_CHARS, save_reply, split_at_char};
use crate::page::Notification;
use crate::supervisor::Supervisor;
use crate::{files, js, layers};

pub struct Run {
    address: RunAddress,
    trust: Rc<TrustAnchors>,
    head: Head,
    replay: Cell<Option<TabReplay>>,
    page_tools: Vec<PageTool>,
    pub outbox: Outbox,
    /// Set once the capsule is verified.
    files: OnceCell<files::Run<RunAddress>>,
    /// Set while the script runs.
    halt: Cell<Option<oneshot::Sender<Halt>>>,
    finished: Cell<bool>,
    delivery: AbortHandle,
}

/// Identifies a run in requests to the relay.
#[derive(Clone)]
struct RunAddress {
    supervisor: Rc<Supervisor>,
    session: String,
    run: String,
}

impl RelayConnection for RunAddress {
    async fn exchange(&self, body: Vec<u8>) -> Result<Vec<u8>, Halt> {
        let sent = match self.supervisor.channel.get(body.len()) {
            Some(channel) => channel.request(ChannelRoute::Files, &self.session, &self.run, body).await,
            None => {
                self.supervisor
                    .relay
                    .post(&format!("/session/{}/files", self.session), &self.run, &body)
                    .await
            }
        };
        sent.map_err(|failure| Halt::Fault(failure.message))
    }
}

impl Run {
    /// Starts an assigned run, and sends its reports until it ends.
    pub fn accept(supervisor: &Rc<Supervisor>, trust: &Rc<TrustAnchors>, offer: RunAssignment<Head>) {
        let RunAssignment { run: id, session, capsule, files: head, replay, page_tools } = offer;
        let (delivery, withdrawn) = AbortHandle::new_pair();
        let run = Rc::new(Self {
            address: RunAddress { supervisor: supervisor.clone(), session, run: id.clone() },
            trust: trust.clone(),
            head,
            replay: Cell::new(replay),
            page_tools,
            outbox: Outbox::default(),
            files: OnceCell::new(),
            halt: Cell::new(None),
            finished: Cell::new(false),
            delivery,
        });
        supervisor.runs.borrow_mut().insert(id, run.clone());
        spawn_local(async move {
            let RunAddress { supervisor, session, run: id } = &run.address;
            let work = async {
                if supervisor.intercept.get() {
                    Notification::Capsule { run: id, session, capsule: &capsule }.send();
                } else if let Ok(ending) = run.execute(&capsule).await {
                    run.finish(ending).await;
                }
                pending().await
            };
            // Polled second, so the engine has its first step before the page is woken.
            let deliver = async {
                Notification::Started { run: id, session }.send();
                run.outbox.deliver(supervisor, session, id).await
            };
            let (work, deliver) = (pin!(work), pin!(deliver));
            let ending = Abortable::new(select(work, deliver), withdrawn).await;
            let ending = ending.ok().and_then(|first| first.factor_first().0);
            let exit_code =
                ending.filter(|ending| ending.failover_reason().is_none()).map(|ending| ending.exit_code());
            run.withdraw();
            supervisor.engines.prepare();
            supervisor.runs.borrow_mut().remove(id);
            Notification::Ended { run: id, session, exit_code }.send();
        });
    }

    /// Verifies and runs `capsule`, which the page may have modified. A rejected capsule is declined to the
    /// relay.
    pub async fn execute(&self, capsule: &Capsule) -> Result<Ending, String> {
        if self.files.get().is_some() || self.finished.get() {
            return Err("a capsule runs only once".into());
        }
        let capsule = match self.verify(capsule) {
            Ok(capsule) => capsule,
            Err(error) => {
                self.finish(Ending::Declined(format!("the tab refused the capsule: {error}"))).await;
                return Err(error);
            }
        };
        let (manifest, session_files) =
            (capsule.manifest(), self.address.supervisor.directories.get_or_open(&self.address.session));
        let (policy, cwd) = (manifest.policy.for_tab(), manifest.invocation.cwd.clone());
        let files =
            self.files.get_or_init(|| session_files.start_run(self.head, policy, cwd, self.address.clone()));
        let (halt, halted) = oneshot::channel();
        self.halt.set(Some(halt));
        let handler = TabRequestHandler {
            run: self,
            files,
            limits: manifest.policy.limits(),
            page_call_count: Cell::new(0),
        };
        self.outbox.is_reply_cut.set(!manifest.invocation.returns_data);
        let ending = match select(pin!(self.run_engine(&capsule, &handler)), halted).await {
            Either::Left((Ok(outcome), _)) => Ending::Finished(outcome),
            Either::Left((Err(halt), _)) => Ending::Halted(halt),
            Either::Right((halt, _)) => Ending::Halted(halt.unwrap_or(Halt::Cancelled)),
        };
        self.halt.set(None);
        Ok(ending)
    }

    fn verify(&self, capsule: &Capsule) -> Result<VerifiedCapsule, String> {
        let RunAddress { session, run, .. } = &self.address;
        let expected = VerificationContext {
            keys: &self.trust.keys,
            session: self.trust.session.as_ref().unwrap_or(session),
            engine: self.trust.engine,
            now: (Date::now() + self.trust.clock_offset) as u64,
        };
        let capsule = capsule.verify(expected).map_err(|error| error.to_string())?;
        let matches_assignment = capsule.manifest().run == *run && capsule.manifest().session == *session;
        matches_assignment.then_some(capsule).ok_or_else(|| "the capsule was signed for another run".into())
    }

    async fn run_engine(
        &self,
        capsule: &VerifiedCapsule,
        handler: &TabRequestHandler<'_>,
    ) -> Result<Outcome, Halt> {
        let RunAddress { supervisor, session, run } = &self.address;
        let mut engine = supervisor.engines.acquire(capsule, self.trust.clock_offset, &self.outbox).await?;
        self.outbox.engine.set(engine.kind());
        if !engine.has_layers(&capsule.manifest().layers) {
            let digests = &capsule.manifest().layers;
            let loads = digests.iter().map(|digest| layers::load(&supervisor.relay, session, run, *digest));
            engine.step(Input::derive_layer_seed(capsule.manifest())).await?;
            let mut is_shareable = true;
            for layer in try_join_all(loads).await.map_err(Halt::Fault)? {
                match engine.step(Input::Layer(layer.into())).await?.pop() {
                    Some(Effect::Finish(outcome)) => return Ok(outcome),
                    effect => is_shareable &= effect != Some(Effect::UsedLayerSeed),
                }
            }
            if is_shareable {
                engine.save_image(digests)?;
            }
        }
        let TabReplay { answered, readings } = self.replay.take().unwrap_or_default();
        if !readings.is_empty() {
            engine.replay_clock(readings.into_iter().map(|(time, count)| Reading(time, count)).collect())?;
        }
        let outcome = drive(capsule, &mut engine, handler, answered).await?;
        supervisor.engines.release(engine);
        Ok(outcome)
    }

    /// Sends the ending with the run's changes to its files. Only the first ending counts.
    pub async fn finish(&self, mut ending: Ending) {
        if self.finished.replace(true) {
            return;
        }
        let changes = match self.files.get() {
            Some(files) if ending.failover_reason().is_none() => files.finish().await,
            _ => Ok(None),
        };
        if self.files.get().is_some_and(files::Run::touched_local) {
            self.outbox.report_local_use();
            self.keep_overflow_local(&mut ending).await;
        }
        match changes {
            Ok(changes) => {
                let is_resumable = changes.is_some() && ending.exit_code() != 0;
                let entries = self.files.get().filter(|_| is_resumable).and_then(files::Run::encode_entries);
                self.outbox.end(ending, changes, entries);
            }
            Err(halt) => self.outbox.end(Ending::Halted(halt), None, None),
        }
    }

    /// Sends the withheld output if the reply is short enough. Otherwise it saves the reply, and cuts the value.
    async fn keep_overflow_local(&self, ending: &mut Ending) {
        let mut no_value = String::new();
        let value = match ending {
            Ending::Finished(Outcome::Returned { text: Some(text), .. }) => text,
            _ => &mut no_value,
        };
        let (output, withheld) = self.outbox.take_transcript();
        let output_chars = output.chars().count();
        if !self.outbox.is_reply_cut.get() || output_chars + value.chars().count() <= MAX_REPLY_CHARS {
            return self.outbox.add_output(withheld);
        }
        let RunAddress { supervisor, session, run } = &self.address;
        let notice =
            save_reply(&supervisor.directories.get_or_open(session).local, run, &(output + value)).await;
        match value.is_empty() {
            true => self.outbox.add_output(vec![(OutputStream::Stdout, notice)]),
            false => {
                *value =
                    split_at_char(value, MAX_SENT_CHARS.saturating_sub(output_chars)).0.to_owned() + &notice
            }
        }
    }

    /// Kills the script. Its output and files still go to the relay.
    pub fn stop(self: Rc<Self>, halt: Halt) {
        match self.halt.take() {
            Some(running) => drop(running.send(halt)),
            None => spawn_local(async move { self.finish(Ending::Halted(halt)).await }),
        }
    }

    /// Kills the script and sends nothing more.
    pub fn withdraw(&self) {
        self.finished.set(true);
        self.halt.set(None);
        self.delivery.abort();
    }
}

/// Executes the engine's requests in a tab.
struct TabRequestHandler<'a> {
    run: &'a Run,
    limits: Limits,
    page_call_count: Cell<u64>,
    files: &'a files::Run<RunAddress>,
}

impl RequestHandler for TabRequestHandler<'_> {
    async fn call(&self, id: u32, call: Call) -> Result<Answer, Halt> {
        let Run { outbox, page_tools, address, .. } = self.run;
        // Past the limit on calls, the relay gets the call and rejects it.
        if let Call::Tool { server, tool, arguments, raw: false } = &call
            && server == APP_SERVER
            && self.page_call_count.get() < self.limits.calls
            && let Some(tool) = page_tools.iter().find(|page_tool| page_tool.properties.contains(tool))
        {
            self.page_call_count.set(self.page_call_count.get() + 1);
            let invoke = async {
                outbox.begin_page_call(id, tool).await?;
                address.supervisor.page_tools.invoke(&tool.name, arguments, self.limits.result_bytes).await
            };
            let answer = invoke.await;
            outbox.end_page_call(id, answer.is_ok());
            return Ok(answer);
        }
        Ok(outbox.call(id, call).await)
    }

    async fn file(&self, id: u32, request: FileRequest) -> Result<Answer, Halt> {
        let send_foreign = |foreign| self.call(id, Call::File(foreign));
        let answer = self
            .files
            .apply(id, request, send_foreign, async || self.run.outbox.announce_local_write().await)
            .await;
        // Report this before the script sees the answer, so that the relay knows of it before any dependent
        // call.
        if self.files.touched_local() {
            self.run.outbox.report_local_use();
        }
        answer
    }

    async fn sleep(&self, ms: u32) {
        js::sleep(ms).await;
    }

    fn cancel_call(&self, id: u32) {
        self.run.outbox.cancel_call(id);
    }
}
