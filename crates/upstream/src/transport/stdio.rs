//! Messages as lines on a child's stdin and stdout.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use onemcp_system::memory::BufferReservation;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Frame, Line, Lines};
use crate::error::UpstreamError;
use crate::process::{Exit, Process};
use crate::protocol::MessageDispatcher;

/// A pipe's usual capacity.
const READ_BUFFER_BYTES: usize = 64 << 10;
/// Notifications and responses beyond this count are dropped while a server is not reading.
const MAX_QUEUED: usize = 1024;
/// How long to wait between a server's exit and the end of its output, in either order.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Stdio {
    input: Arc<Input>,
    dispatcher: Arc<MessageDispatcher>,
    process: Process,
}

struct Input {
    queue: Mutex<Queue>,
    broken: CancellationToken,
}

/// A caller writes its frame directly if the pipe has capacity. The remainder is queued, so cancellation
/// cannot truncate a frame.
struct Queue {
    stdin: Option<ChildStdin>,
    /// Each with its request's id, until its first byte is written.
    frames: VecDeque<(Option<u64>, Bytes)>,
    flushing: bool,
}

impl Stdio {
    pub fn new(
        process: Process,
        stdin: ChildStdin,
        stdout: ChildStdout,
        dispatcher: Arc<MessageDispatcher>,
    ) -> Self {
        let queue = Mutex::new(Queue { stdin: Some(stdin), frames: VecDeque::new(), flushing: false });
        let input = Arc::new(Input { queue, broken: CancellationToken::new() });
        tokio::spawn(listen(stdout, dispatcher.clone(), process.exit(), input.broken.clone()));
        Self { input, dispatcher, process }
    }

    pub async fn send(&self, frame: Frame) -> Result<(), UpstreamError> {
        let id = frame.id;
        if self.write(frame).is_ok() {
            return Ok(());
        }
        id.map(|id| self.dispatcher.unregister_request(id, false));
        self.dispatcher.retire();
        Err(UpstreamError::NotSent(self.dispatcher.closed().await.to_string()))
    }

    /// An error means that the server cannot have read the whole frame.
    pub fn write(&self, Frame { mut json, id, .. }: Frame) -> io::Result<()> {
        // Node's readline also splits lines at these. In JSON they occur only in strings, where the escape
        // is equivalent.
        for (separator, escape) in [("\u{2028}", r"\u2028"), ("\u{2029}", r"\u2029")] {
            if json.contains(separator) {
                json = json.replace(separator, escape);
            }
        }
        json.push('\n');
        let mut queue = self.input.queue.lock();
        if id.is_some() || queue.frames.len() < MAX_QUEUED {
            queue.frames.push_back((id, json.into()));
        }
        if queue.flushing {
            return Ok(());
        }
        match queue.flush(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(written) => written.inspect_err(|_| self.input.broken.cancel()),
            Poll::Pending => {
                queue.flushing = true;
                let input = self.input.clone();
                let flush = async move {
                    if poll_fn(|cx| input.queue.lock().flush(cx)).await.is_err() {
                        input.broken.cancel();
                    }
                };
                let dispatcher = self.dispatcher.clone();
                tokio::spawn(async move { dispatcher.while_open(flush).await });
                Ok(())
            }
        }
    }

    /// Removes a request from the queue if none of it has been written.
    pub fn remove_queued(&self, id: u64) -> bool {
        let frames = &mut self.input.queue.lock().frames;
        frames.iter().position(|frame| frame.0 == Some(id)).and_then(|index| frames.remove(index)).is_some()
    }

    pub async fn close(&self) {
        self.input.queue.lock().stdin = None;
        self.process.stop();
        self.process.exit().wait().await;
    }
}

impl Queue {
    fn flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let stdin = self.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        while let Some((id, bytes)) = self.frames.front_mut() {
            let written = ready!(Pin::new(&mut *stdin).poll_write(cx, bytes))?;
            *id = None;
            bytes.advance(written);
            if bytes.is_empty() {
                self.frames.pop_front();
            }
        }
        self.flushing = false;
        Poll::Ready(Ok(()))
    }
}

/// Reads until the server exits, then fails the pending calls with the reason.
async fn listen(
    stdout: ChildStdout,
    dispatcher: Arc<MessageDispatcher>,
    exit: Exit,
    broken: CancellationToken,
) {
    // A grandchild can keep stdout open after the server exits.
    let exited = async {
        broken.run_until_cancelled(exit.wait()).await;
        dispatcher.retire();
        sleep(EXIT_GRACE_PERIOD).await;
    };
    let mut reading = tokio::spawn(read(stdout, dispatcher.clone()));
    tokio::select! {
        _ = &mut reading => dispatcher.retire(),
        () = exited => reading.abort(),
    }
    let reason = timeout(EXIT_GRACE_PERIOD, exit.wait()).await;
    dispatcher
        .close(UpstreamError::ReplyLost(reason.unwrap_or_else(|_| "closed its stdin or stdout".into())));
}

async fn read(mut stdout: ChildStdout, dispatcher: Arc<MessageDispatcher>) {
    let mut lines = Lines::default();
    let mut buffer = Vec::with_capacity(READ_BUFFER_BYTES);
    let (mut reservation, mut is_over_budget) = (BufferReservation::default(), false);
    while stdout.read_buf(&mut buffer).await.is_ok_and(|read| read > 0) {
        let mut chunk = &buffer[..];
        while !chunk.is_empty() {
            // While this waits, the pipe fills and the server blocks.
            is_over_budget |= reservation.reserve(lines.buffered_length()).await.is_err();
            let fits = |length| !is_over_budget && dispatcher.accepts_length(length);
            let Some(line) = lines.next(&mut chunk, fits) else { continue };
            match line {
                Line::Oversized(outline) if is_over_budget => dispatcher.fail_as_over_budget(&outline),
                line => dispatcher.receive(line, None),
            }
            (reservation, is_over_budget) = Default::default();
        }
        // A server that fills its pipe gets a larger one, so that it blocks less often.
        #[cfg(target_os = "linux")]
        if buffer.len() == READ_BUFFER_BYTES && buffer.capacity() == READ_BUFFER_BYTES {
            let _ = rustix::pipe::fcntl_setpipe_size(&stdout, 16 * READ_BUFFER_BYTES);
            buffer.reserve(3 * READ_BUFFER_BYTES);
        }
        buffer.clear();
    }
    dispatcher.receive(lines.finish(), None);
}
