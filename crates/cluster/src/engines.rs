//! Lets a busy replica use another replica's engine. The run stays with its session's owner, which steps the
//! engine through a tunnel and handles its requests, so only the computation moves.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::routing::post;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use onemcp_core::admission::Admission;
use onemcp_core::config::LiveConfig;
use onemcp_core::executor::{RemoteEngine, RemoteEngines};
use onemcp_core::run_log::RunLog;
use onemcp_protocol::step::{Effect, Halt, Input, OutputStream};
use onemcp_protocol::{Capsule, VerificationContext, step};
use onemcp_runner::{Clock, Engine, OutputBudget, Reading};
use onemcp_sandbox::{Sandbox, engine_digest};
use onemcp_system::random::random_bytes;
use onemcp_system::time::now_ms;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use crate::members::Members;
use crate::tunnel::Tunnels;

const ENGINE_PATH: &str = "/engine";

/// A frame of the response. The request's first frame is `(session_id, capsule)`, and the others are `Input`s.
#[derive(Serialize, Deserialize)]
enum EngineReply {
    Ready,
    Print(OutputStream, String),
    Stepped(Result<Vec<Effect>, Halt>, Vec<Reading>),
}

/// The client side: starts engines on other replicas.
pub(crate) struct PeerEngines {
    members: Arc<Members>,
    tunnels: Arc<Tunnels>,
}

struct TunneledEngine {
    inputs: mpsc::UnboundedSender<Bytes>,
    replies: BoxStream<'static, EngineReply>,
    log: Arc<RunLog>,
    readings: Vec<Reading>,
}

/// The server side: runs engines for other replicas.
pub struct EngineHost {
    config: Arc<LiveConfig>,
    admission: Arc<Admission>,
    sandbox: Arc<Sandbox>,
}

impl PeerEngines {
    pub fn new(members: Arc<Members>, tunnels: Arc<Tunnels>) -> Self {
        Self { members, tunnels }
    }

    /// Picks uniformly among all replicas. Returns `None` if it picks this one.
    fn pick_peer(&self) -> Option<String> {
        let peers = self.members.list_peers();
        peers.get(usize::from(u16::from_le_bytes(random_bytes())) % (peers.len() + 1)).cloned()
    }
}

impl RemoteEngines for PeerEngines {
    fn start_engine<'a>(
        &'a self,
        capsule: &'a Capsule,
        log: Arc<RunLog>,
    ) -> BoxFuture<'a, Option<Box<dyn RemoteEngine>>> {
        async move {
            let address = self.pick_peer()?;
            let (inputs, input_frames) = mpsc::unbounded_channel();
            inputs.send(encode_frame(&(log.session_id(), capsule))).ok()?;
            let body = Body::from_stream(UnboundedReceiverStream::new(input_frames).map(Ok::<_, io::Error>));
            let request = Request::post(ENGINE_PATH).body(body).ok()?;
            let response = self.tunnels.open(&address).await.ok()?.send(request).await.ok()?;
            let mut replies = split_frames(response.into_body())
                .filter_map(async |frame| step::decode(&frame).ok())
                .boxed();
            matches!(replies.next().await?, EngineReply::Ready)
                .then(|| Box::new(TunneledEngine { inputs, replies, log, readings: Vec::new() }) as _)
        }
        .boxed()
    }
}

impl RemoteEngine for TunneledEngine {
    fn take_remote_readings(&mut self) -> Vec<Reading> {
        std::mem::take(&mut self.readings)
    }

    fn send_step(&mut self, input: Input) -> BoxFuture<'_, Result<Vec<Effect>, Halt>> {
        async move {
            let _ = self.inputs.send(encode_frame(&input));
            loop {
                match self.replies.next().await {
                    Some(EngineReply::Print(stream, text)) => self.log.print(stream, &text)?,
                    Some(EngineReply::Stepped(effects, readings)) => {
                        self.readings.extend(readings);
                        return effects;
                    }
                    Some(EngineReply::Ready) | None => {
                        return Err(Halt::Fault("the replica that hosted the engine disconnected".into()));
                    }
                }
            }
        }
        .boxed()
    }
}

impl EngineHost {
    pub fn new(config: Arc<LiveConfig>, admission: Arc<Admission>, sandbox: Arc<Sandbox>) -> Self {
        Self { config, admission, sandbox }
    }

    /// These routes are served only through tunnels.
    pub(crate) fn into_routes(self) -> Router {
        let handle_request = async |State(host): State<Arc<Self>>, body: Body| {
            let (replies, reply_frames) = mpsc::unbounded_channel();
            let task = AbortOnDropHandle::new(tokio::spawn(host.serve_engine(body, replies)));
            Body::from_stream(UnboundedReceiverStream::new(reply_frames).map(move |frame| {
                // The response owns the task, so the engine stops when the client disconnects.
                let _task = &task;
                Ok::<_, io::Error>(frame)
            }))
        };
        Router::new().route(ENGINE_PATH, post(handle_request)).with_state(Arc::new(self))
    }

    /// Returning before [`EngineReply::Ready`] declines the run.
    async fn serve_engine(self: Arc<Self>, body: Body, replies: mpsc::UnboundedSender<Bytes>) -> Option<()> {
        let (config, mut inputs) = (self.config.current(), split_frames(body));
        let _permit = self.admission.admit_remote_run(config.relay.max_runs)?;
        let (session, capsule): (String, Capsule) = step::decode(&inputs.next().await?).ok()?;
        let verification = VerificationContext {
            keys: config.verification_keys(),
            session: &session,
            engine: engine_digest(),
            now: now_ms(),
        };
        let capsule = capsule.verify(verification).ok()?;
        // One character more than the owner accepts, so that the owner is the one to stop the run.
        let mut budget = OutputBudget::new(capsule.manifest().policy.limits().stdout_bytes.saturating_add(4));
        let output = replies.clone();
        let print = Box::new(move |stream, text: &str| {
            budget.spend(text, |accepted| {
                _ = output.send(encode_frame(&EngineReply::Print(stream, accepted.into())))
            })
        });
        let mut engine = self.sandbox.create_instance(&capsule, &[], Clock::default(), print).await.ok()?;
        tracing::debug!(target: "onemcp::cluster::engine", run = capsule.manifest().run, "hosting an engine for another replica");
        replies.send(encode_frame(&EngineReply::Ready)).ok()?;
        loop {
            let effects = Engine::step(&mut engine, step::decode(&inputs.next().await?).ok()?).await;
            replies.send(encode_frame(&EngineReply::Stepped(effects, engine.take_readings()))).ok()?;
        }
    }
}

fn encode_frame(message: &impl Serialize) -> Bytes {
    let bytes = step::encode(message);
    [&(bytes.len() as u32).to_be_bytes()[..], &bytes].concat().into()
}

fn split_frames(body: Body) -> impl Stream<Item = bytes::BytesMut> + Send + Unpin {
    let reader = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let frames = LengthDelimitedCodec::builder().max_frame_length(u32::MAX as usize).new_read(reader);
    frames.filter_map(|frame| std::future::ready(frame.ok()))
}
