//! A client's socket that can still be read after the server has stopped listening.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// hyper grows its buffer while reads fill it, and a client that stops reading keeps it all.
const MAX_READ_BYTES: usize = 31 << 10;

/// A server may answer an upload early and close. hyper would give up at the failed write, with
/// that answer unread. So such writes are dropped, and reading finds the answer or the close.
pub struct EarlyReplyStream<S>(pub S);

impl<S: AsyncRead + Unpin> AsyncRead for EarlyReplyStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if buffer.remaining() <= MAX_READ_BYTES {
            return Pin::new(&mut self.0).poll_read(context, buffer);
        }
        let mut piece = ReadBuf::new(buffer.initialize_unfilled_to(MAX_READ_BYTES));
        ready!(Pin::new(&mut self.0).poll_read(context, &mut piece))?;
        let bytes = piece.filled().len();
        buffer.advance(bytes);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for EarlyReplyStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes).map(|written| {
            written.or_else(|error| match error.kind() {
                ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(bytes.len()),
                _ => Err(error),
            })
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn an_answer_outlives_a_failed_write() {
        let (client, mut server) = tokio::net::UnixStream::pair().unwrap();
        server.write_all(b"no").await.unwrap();
        drop(server);
        let (mut client, mut answer) = (EarlyReplyStream(client), String::new());
        client.write_all(b"upload").await.unwrap();
        client.read_to_string(&mut answer).await.unwrap();
        assert_eq!(answer, "no");
    }
}
