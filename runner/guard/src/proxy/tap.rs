//! A stream that is read ahead, or whose bytes something else sees too.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

const READ_AHEAD: usize = 64 << 10;

pub struct Tap<T, F = fn(&[u8])> {
    ahead: Bytes,
    rest: T,
    reads_ahead: bool,
    see: F,
}

impl<T> Tap<T> {
    /// For rustls, which by itself reads 4 KiB at a time. `first` was read already. An idle one holds no buffer.
    pub fn reading_ahead(first: Bytes, rest: T) -> Self {
        Self { ahead: first, rest, reads_ahead: true, see: |_| {} }
    }
}

impl<T, F: FnMut(&[u8])> Tap<T, F> {
    pub fn seen_by(see: F, rest: T) -> Self {
        Self { ahead: Bytes::new(), rest, reads_ahead: false, see }
    }
}

impl<T: AsyncRead + Unpin, F: FnMut(&[u8]) + Unpin> AsyncRead for Tap<T, F> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, room: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = room.filled().len();
        if self.ahead.is_empty() && self.reads_ahead && room.remaining() < READ_AHEAD {
            let mut more = Vec::with_capacity(READ_AHEAD);
            ready!(pin!(self.rest.read_buf(&mut more)).poll(context))?;
            self.ahead = more.into();
        } else if self.ahead.is_empty() {
            ready!(Pin::new(&mut self.rest).poll_read(context, room))?;
        }
        let length = self.ahead.len().min(room.remaining());
        room.put_slice(&self.ahead.split_to(length));
        if self.ahead.is_empty() {
            self.ahead = Bytes::new();
        }
        (self.see)(&room.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin, F: Unpin> AsyncWrite for Tap<T, F> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.rest).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        all: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.rest).poll_write_vectored(context, all)
    }

    fn is_write_vectored(&self) -> bool {
        self.rest.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.rest).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.rest).poll_shutdown(context)
    }
}
