//! The WebSocket that carries the runs' calls and file traffic. While it is not open, they are posted.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::{Rc, Weak};

use futures::channel::oneshot;
use gloo::events::EventListener;
use js_sys::{Array, Date, Uint8Array};
use onemcp_protocol::Blob;
use onemcp_protocol::step::{decode, encode};
use onemcp_protocol::tab::{
    CHANNEL_PROTOCOL, ChannelMessage, ChannelRequest, ChannelRoute, KEEP_ALIVE_MS, MAX_CHANNEL_REQUEST_BYTES,
    split_record,
};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::{BinaryType, MessageEvent, WebSocket};

use crate::relay::RequestError;
use crate::supervisor::Supervisor;

/// The round trip time is the shortest of this many, so that a busy moment does not count.
const ROUND_TRIP_SAMPLES: usize = 16;
/// The requests that measure the round trip when a socket opens.
const PROBE_COUNT: usize = 3;

#[derive(Default)]
pub struct ChannelSlot {
    current: RefCell<Option<Rc<Channel>>>,
    round_trips_ms: RefCell<VecDeque<u32>>,
}

pub struct Channel {
    supervisor: Weak<Supervisor>,
    session: String,
    socket: WebSocket,
    pending: RefCell<HashMap<u32, oneshot::Sender<(u16, Blob)>>>,
    last_id: Cell<u32>,
    /// `None` until the socket has opened.
    last_message_at: Cell<Option<f64>>,
    _listeners: [EventListener; 3],
}

impl ChannelSlot {
    pub fn open(&self, supervisor: &Rc<Supervisor>, session: &str) {
        self.current.replace(Channel::open(supervisor, session).ok());
    }

    pub fn close(&self) {
        self.current.take();
    }

    /// Returns the socket if it can take a body of `length` bytes. One that was open and is lost is replaced.
    pub fn get(&self, length: usize) -> Option<Rc<Channel>> {
        let channel = self.current.borrow().clone()?;
        let is_silent = Date::now() - channel.last_message_at.get()? > f64::from(2 * KEEP_ALIVE_MS);
        if is_silent || channel.socket.ready_state() != WebSocket::OPEN {
            channel.handle_close();
            self.open(&channel.supervisor.upgrade()?, &channel.session);
            return None;
        }
        (length <= MAX_CHANNEL_REQUEST_BYTES).then_some(channel)
    }

    pub fn record_round_trip(&self, started_at: f64) {
        let mut samples = self.round_trips_ms.borrow_mut();
        samples.truncate(ROUND_TRIP_SAMPLES - 1);
        samples.push_front((Date::now() - started_at) as u32);
    }

    pub fn get_round_trip_ms(&self) -> u32 {
        self.round_trips_ms.borrow().iter().copied().min().unwrap_or_default()
    }
}

impl Channel {
    fn open(supervisor: &Rc<Supervisor>, session: &str) -> Result<Rc<Self>, JsValue> {
        let url = format!("{}/session/{session}/channel", supervisor.relay.url().replacen("http", "ws", 1));
        let protocols = Array::of2(&CHANNEL_PROTOCOL.into(), &hex::encode(supervisor.relay.token()).into());
        let socket = WebSocket::new_with_str_sequence(&url, &protocols)?;
        socket.set_binary_type(BinaryType::Arraybuffer);
        Ok(Rc::new_cyclic(|this: &Weak<Self>| {
            let listen = |event_type, handle: fn(Rc<Self>, &web_sys::Event)| {
                let this = this.clone();
                EventListener::new(&socket, event_type, move |event| {
                    this.upgrade().into_iter().for_each(|this| handle(this, event))
                })
            };
            Self {
                _listeners: [
                    listen("open", |this, _| spawn_local(this.probe())),
                    listen("message", |this, event| this.handle_frame(event.unchecked_ref())),
                    listen("close", |this, _| this.handle_close()),
                ],
                supervisor: Rc::downgrade(supervisor),
                session: session.into(),
                socket: socket.clone(),
                pending: RefCell::default(),
                last_id: Cell::new(0),
                last_message_at: Cell::new(None),
            }
        }))
    }

    /// Returns the body of the response.
    pub async fn request(
        &self,
        route: ChannelRoute,
        session: &str,
        run: &str,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, RequestError> {
        let create_error = || RequestError::from(JsValue::from("its WebSocket closed"));
        let (token, id) =
            (self.supervisor.upgrade().ok_or_else(create_error)?.relay.token(), self.last_id.get() + 1);
        self.last_id.set(id);
        let request =
            ChannelRequest { id, route, session: session.into(), run: run.into(), token, body: body.into() };
        self.socket.send_with_u8_array(&encode(&request))?;
        drop(request);
        let (sender, response) = oneshot::channel();
        self.pending.borrow_mut().insert(id, sender);
        match response.await.map_err(|_| create_error())? {
            (200..300, body) => Ok(body.0.into()),
            (status, body) => Err(RequestError::from_response(status, &body)),
        }
    }

    async fn probe(self: Rc<Self>) {
        self.last_message_at.set(Some(Date::now()));
        for _ in 0..PROBE_COUNT {
            let started_at = Date::now();
            // It names no run, so the relay rejects it at once.
            let response = self.request(ChannelRoute::Files, &self.session, "", Vec::new()).await;
            let Some(supervisor) =
                self.supervisor.upgrade().filter(|_| response.is_err_and(|error| error.status.is_some()))
            else {
                return;
            };
            supervisor.channel.record_round_trip(started_at);
        }
    }

    fn handle_frame(&self, event: &MessageEvent) {
        self.last_message_at.set(Some(Date::now()));
        let frame = Uint8Array::new(&event.data()).to_vec();
        let mut rest = &frame[..];
        while let Some((message, following)) = split_record(rest) {
            self.handle_message(message);
            rest = following;
        }
    }

    fn handle_message(&self, message: &[u8]) {
        match decode(message) {
            Ok(ChannelMessage::Response { id, status, body }) => {
                let _ = self.pending.borrow_mut().remove(&id).map(|sender| sender.send((status, body)));
            }
            Ok(ChannelMessage::Answer { run, id, answer }) => {
                let run = self.supervisor.upgrade().and_then(|supervisor| supervisor.get_run(&run).ok());
                run.into_iter().zip([answer]).for_each(|(run, answer)| run.outbox.answer(id, answer));
            }
            Ok(ChannelMessage::KeepAlive) | Err(_) => {}
        }
    }

    /// The answers that were still to come on this socket are lost, so their runs fail over.
    fn handle_close(&self) {
        self.pending.take();
        let Some(supervisor) = self.supervisor.upgrade() else { return };
        let runs: Vec<_> =
            supervisor.runs.borrow().values().filter(|run| run.outbox.waits_on_channel()).cloned().collect();
        runs.into_iter().for_each(|run| {
            run.stop(onemcp_protocol::step::Halt::Fault("the tab's WebSocket closed".into()))
        });
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let _ = self.socket.close();
    }
}
