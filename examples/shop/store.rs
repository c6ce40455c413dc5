//! One user's keys, over pooled connections to the node's socket.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use memcache_async::ascii::Protocol;
use redis::aio::MultiplexedConnection;
use redis::{AsyncCommands, AsyncConnectionConfig, RedisResult};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::write_log::WriteLog;

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_IDLE_PER_SOCKET: usize = 64;

#[derive(Default)]
pub struct Pool {
    idle: Mutex<HashMap<String, Vec<UnixStream>>>,
    pub write_log: Option<WriteLog>,
    redis: Option<MultiplexedConnection>,
}

impl Pool {
    /// From now on all keys are on this Redis, and no socket is used.
    pub async fn use_redis(&mut self, address: &str) -> RedisResult<()> {
        let client = redis::Client::open(format!("redis://{address}"))?;
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(TIMEOUT));
        self.redis = Some(client.get_multiplexed_async_connection_with_config(&config).await?);
        Ok(())
    }

    /// Returns the socket that a request names, or any where none is needed.
    pub fn socket<'s>(&self, named: Option<&'s str>) -> Option<&'s str> {
        named.or(self.redis.as_ref().map(|_| ""))
    }

    /// Runs `work` on a connection, and keeps that only if all went well: after an error or a
    /// timeout a reply may still be on its way, and the next user would read it.
    pub async fn with<T>(
        &self,
        socket: &str,
        user: &str,
        work: impl AsyncFnOnce(&mut UserStore<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        if let Some(redis) = &self.redis {
            let connection = Connection::Redis(redis.clone());
            return work(&mut UserStore { connection, user, write_log: None }).await;
        }
        let attempt = async {
            let mut stream = self.take(socket).await?;
            let connection = Connection::Memcached(Protocol::new(&mut stream));
            let write_log = self.write_log.as_ref();
            let value = work(&mut UserStore { connection, user, write_log }).await?;
            io::Result::Ok((value, stream))
        };
        let (value, stream) = tokio::time::timeout(TIMEOUT, attempt).await??;
        let mut idle = self.idle.lock().await;
        let idle = idle.entry(socket.into()).or_default();
        if idle.len() < MAX_IDLE_PER_SOCKET {
            idle.push(stream);
        }
        Ok(value)
    }

    async fn take(&self, socket: &str) -> io::Result<UnixStream> {
        while let Some(stream) = self.idle.lock().await.get_mut(socket).and_then(Vec::pop) {
            // An idle connection has nothing to read, unless its node has gone away.
            if stream.try_read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                return Ok(stream);
            }
        }
        UnixStream::connect(socket).await
    }
}

enum Connection<'a> {
    Memcached(Protocol<&'a mut UnixStream>),
    Redis(MultiplexedConnection),
}

pub struct UserStore<'a> {
    connection: Connection<'a>,
    user: &'a str,
    write_log: Option<&'a WriteLog>,
}

impl UserStore<'_> {
    fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.user)
    }

    /// Only a miss is `None`. To take a `SERVER_ERROR` for one would reset the user's state.
    pub async fn get(&mut self, name: &str) -> io::Result<Option<String>> {
        let key = self.key(name);
        let found = match &mut self.connection {
            Connection::Memcached(socket) => socket.get(key).await,
            Connection::Redis(redis) => return redis.get(key).await.map_err(io::Error::other),
        };
        match found {
            Ok(value) => String::from_utf8(value).map(Some).map_err(io::Error::other),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Sent with `noreply`. Roost holds the HTTP response until the write is safe.
    pub async fn set(&mut self, name: &str, value: &str) -> io::Result<()> {
        let key = self.key(name);
        match &mut self.connection {
            Connection::Memcached(socket) => socket.set(key, value.as_bytes(), 0).await?,
            Connection::Redis(redis) => redis.set(key, value).await.map_err(io::Error::other)?,
        }
        self.log(name, Some(value)).await
    }

    pub async fn delete(&mut self, name: &str) -> io::Result<()> {
        let key = self.key(name);
        match &mut self.connection {
            Connection::Memcached(socket) => socket.delete(key).await?,
            Connection::Redis(redis) => redis.del(key).await.map_err(io::Error::other)?,
        }
        self.log(name, None).await
    }

    async fn log(&self, name: &str, value: Option<&str>) -> io::Result<()> {
        match self.write_log {
            Some(log) => log.push(&self.key(name), value).await,
            None => Ok(()),
        }
    }

    pub async fn number(&mut self, name: &str) -> io::Result<u64> {
        self.get(name).await?.map_or(Ok(0), |text| text.trim().parse().map_err(io::Error::other))
    }

    pub async fn add_one(&mut self, name: &str) -> io::Result<u64> {
        let number = self.number(name).await?.saturating_add(1);
        self.set(name, &number.to_string()).await?;
        Ok(number)
    }
}
