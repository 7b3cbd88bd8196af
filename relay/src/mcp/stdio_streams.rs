//! Opens the process's stdin and stdout for asynchronous I/O.

use tokio::io::{AsyncRead, AsyncWrite};

pub(super) type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Polls stdin and stdout directly if they are pipes or sockets. Tokio's stdio uses a blocking thread per call.
pub(super) fn open_streams() -> (Reader, Writer) {
    #[cfg(unix)]
    if let (Ok(reader), Ok(writer)) = (polled::open_stdin(), polled::open_stdout()) {
        return (reader, writer);
    }
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()))
}

#[cfg(unix)]
mod polled {
    use std::io;
    use std::os::fd::{AsFd, BorrowedFd};

    use tokio::net::UnixStream;
    use tokio::net::unix::pipe;

    use crate::mcp::stdio_streams::{Reader, Writer};

    pub fn open_stdin() -> io::Result<Reader> {
        let stdin = io::stdin();
        match pipe::Receiver::from_owned_fd(stdin.as_fd().try_clone_to_owned()?) {
            Ok(pipe) => Ok(Box::new(pipe)),
            Err(_) => Ok(Box::new(open_socket(stdin.as_fd())?)),
        }
    }

    pub fn open_stdout() -> io::Result<Writer> {
        let stdout = io::stdout();
        match pipe::Sender::from_owned_fd(stdout.as_fd().try_clone_to_owned()?) {
            Ok(pipe) => Ok(Box::new(pipe)),
            Err(_) => Ok(Box::new(open_socket(stdout.as_fd())?)),
        }
    }

    /// Node.js gives a child process Unix sockets as its stdio.
    fn open_socket(fd: BorrowedFd<'_>) -> io::Result<UnixStream> {
        let socket = std::os::unix::net::UnixStream::from(fd.try_clone_to_owned()?);
        socket.local_addr()?;
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket)
    }
}
