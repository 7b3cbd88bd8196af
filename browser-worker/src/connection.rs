//! One connection to the relay, from its `Hello` event until it is lost.

use std::collections::HashMap;
use std::rc::Rc;

use js_sys::Date;
use onemcp_protocol::tab::{Event, Hello, PROTOCOL_VERSION};
use onemcp_protocol::{Digest, PublicKey};
use onemcp_vfs::sync::Head;

use crate::files::{LockGuard, LockMode};
use crate::page::{AttachOptions, DetachCause, Detached, Notification};
use crate::relay::RequestError;
use crate::run::Run;
use crate::stream::read_events;
use crate::supervisor::Supervisor;

/// The runs in flight, by id.
pub type Runs = HashMap<String, Rc<Run>>;

/// The values that this connection's capsules are verified against.
pub struct TrustAnchors {
    pub keys: Vec<PublicKey>,
    pub engine: Digest,
    /// The one session that a visitor's tab serves.
    pub session: Option<String>,
    /// The relay's time minus this machine's, in milliseconds.
    pub clock_offset: f64,
}

impl From<RequestError> for Detached {
    fn from(RequestError { status, message }: RequestError) -> Self {
        let is_rejected = matches!(status, Some(401 | 403 | 404));
        Self { cause: if is_rejected { DetachCause::Session } else { DetachCause::Network }, message }
    }
}

fn version_mismatch() -> Detached {
    Detached {
        cause: DetachCause::Build,
        message: "the relay is of another build than this tab's worker".into(),
    }
}

/// Handles the relay's events until the stream is lost, then stops the runs, which fail over to the backend.
pub async fn attach(supervisor: &Rc<Supervisor>, attachment: AttachOptions) -> Detached {
    supervisor.relay.set_token(attachment.token.clone());
    let store = attachment.store.as_ref().map(|id| supervisor.directories.get_store(id));
    let _claim: Option<LockGuard> = match &store {
        Some(store) => store.claim(LockMode::Shared).await.ok().flatten(),
        None => None,
    };
    supervisor.directories.choose_store(store);
    let (requested_at, mut trust) = (Date::now(), None);
    let detached = read_events(&supervisor.relay, &attachment, |event| {
        match (event.map_err(|_| version_mismatch())?, &trust) {
            (Event::Hello(hello), None) => {
                trust = Some(Rc::new(handle_hello(supervisor, &attachment, &hello, requested_at)?));
                supervisor.channel.open(supervisor, &attachment.session);
                Notification::Attached { key: &hello.key }.send();
            }
            (event, Some(trust)) => handle_event(supervisor, trust, event),
            (_, None) => return Err(version_mismatch()),
        }
        Ok(())
    })
    .await;
    supervisor.channel.close();
    supervisor.runs.take().values().for_each(|run| run.withdraw());
    detached
}

fn handle_hello(
    supervisor: &Supervisor,
    attachment: &AttachOptions,
    hello: &Hello,
    requested_at: f64,
) -> Result<TrustAnchors, Detached> {
    if hello.protocol != PROTOCOL_VERSION || !supervisor.engines.quickjs.accept_digest(hello.engine) {
        return Err(version_mismatch());
    }
    let bad_key = |message: &str| Detached { cause: DetachCause::Key, message: message.into() };
    let announced: PublicKey = hello.key.parse().map_err(bad_key)?;
    let mut keys: Vec<PublicKey> =
        attachment.keys.iter().map(|key| key.parse()).collect::<Result<_, _>>().map_err(bad_key)?;
    if keys.is_empty() {
        keys.push(announced);
    } else if !keys.contains(&announced) {
        return Err(bad_key(&format!(
            "the relay signs with the key {announced}, which is not the pinned `publicKey`"
        )));
    }
    // `Hello` was written between the request and now, so an accurate local clock gets no offset.
    let relay_time = hello.now as f64;
    let clock_offset = relay_time - relay_time.max(requested_at).min(Date::now());
    Ok(TrustAnchors {
        keys,
        engine: hello.engine,
        session: (!attachment.operator).then(|| attachment.session.clone()),
        clock_offset,
    })
}

fn handle_event(supervisor: &Rc<Supervisor>, trust: &Rc<TrustAnchors>, event: Event<Head>) {
    // An event may arrive after its run has ended, and is then ignored.
    match event {
        Event::Hello(_) => {}
        Event::Run(offer) => Run::accept(supervisor, trust, *offer),
        Event::Answer { run, id, answer } => {
            let _ = supervisor.get_run(&run).map(|run| run.outbox.answer(id, answer));
        }
        Event::Stop { run, halt } => drop(supervisor.get_run(&run).map(|run| run.stop(halt))),
        Event::Withdraw { run } => drop(supervisor.get_run(&run).map(|run| run.withdraw())),
        Event::Invoke { id, tool, arguments } => {
            Notification::Invoke { id: id.cast_signed(), tool: &tool, arguments: &arguments }.send()
        }
        Event::Abort { id } => Notification::Abort { id: id.cast_signed() }.send(),
    }
}
