//! Pushes each write to a Redis list. That is how an app on plain memcached keeps its writes;
//! behind Roost it is not needed.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};

const LIST: &str = "shop:writes";
const MAX_WAITING: usize = 4096;

struct Push {
    entry: String,
    confirm: oneshot::Sender<()>,
}

pub struct WriteLog {
    pushes: mpsc::Sender<Push>,
    waits: bool,
}

impl WriteLog {
    /// Once the connection has failed, so does every write.
    pub async fn connect(address: &str, waits: bool) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (pushes, waiting) = mpsc::channel(MAX_WAITING);
        tokio::spawn(async move {
            if let Err(error) = send_all(stream, waiting).await {
                eprintln!("the write log failed: {error}");
            }
        });
        Ok(Self { pushes, waits })
    }

    /// A delete has no value.
    pub async fn push(&self, key: &str, value: Option<&str>) -> io::Result<()> {
        let gone = || io::Error::other("the write log is gone");
        let (entry, (confirm, confirmed)) =
            (serde_json::to_string(&(key, value))?, oneshot::channel());
        self.pushes.send(Push { entry, confirm }).await.map_err(|_| gone())?;
        if self.waits { confirmed.await.map_err(|_| gone()) } else { Ok(()) }
    }
}

/// Pipelines all the pushes that are waiting, as a multiplexing Redis client does.
async fn send_all(stream: TcpStream, mut waiting: mpsc::Receiver<Push>) -> io::Result<()> {
    let (mut stream, mut batch, mut reply) = (BufReader::new(stream), Vec::new(), String::new());
    let opening = format!("*3\r\n$5\r\nRPUSH\r\n${}\r\n{LIST}\r\n", LIST.len());
    while waiting.recv_many(&mut batch, MAX_WAITING).await > 0 {
        let command =
            |Push { entry, .. }: &Push| format!("{opening}${}\r\n{entry}\r\n", entry.len());
        stream.write_all(batch.iter().map(command).collect::<String>().as_bytes()).await?;
        for push in batch.drain(..) {
            reply.clear();
            (&mut stream).take(1024).read_line(&mut reply).await?;
            if !reply.starts_with(':') {
                return Err(io::Error::other(format!("Redis answered {reply:?}")));
            }
            let _ = push.confirm.send(());
        }
    }
    Ok(())
}
