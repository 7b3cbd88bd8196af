//! A loopback HTTP server that records requests and sends the bytes that a test chooses.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

type Responder = fn(&str, u16) -> Vec<u8>;

#[derive(Default)]
pub struct Server {
    pub port: u16,
    pub connections: AtomicUsize,
    requests: Mutex<Vec<String>>,
}

impl Server {
    /// `answer` is given the path and the server's port.
    pub async fn start(responder: Responder) -> Arc<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let server = Arc::new(Self { port: listener.local_addr().unwrap().port(), ..Self::default() });
        let shared = Arc::clone(&server);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                shared.connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(Arc::clone(&shared).serve(stream, responder));
            }
        });
        server
    }

    /// Each request so far, head and body.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, responder: Responder) -> Option<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                stream.read_line(&mut request).await.ok().filter(|read| *read > 0)?;
            }
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request).await.ok()?;
            let reply = responder(request.split(' ').nth(1)?, self.port);
            self.requests.lock().unwrap().push(request);
            stream.write_all(&reply).await.ok()?;
        }
    }
}

/// `headers` is empty or ends with a line break.
pub fn reply(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
}
