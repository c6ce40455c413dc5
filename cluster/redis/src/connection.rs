//! One connection to one server, over TCP, TLS or a Unix socket.

use std::io;
use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, Pipeline, RedisConnectionInfo, Value};
use roost_backend::{BackendError, Result};
use roost_tls::{Identity, Trust};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinHandle;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsConnector, rustls};

use crate::RedisOptions;
use crate::engine::Engine;
use crate::failure::{classify, misconfigured, refused_certificate, unavailable};
use crate::url::{Endpoint, Login};
use crate::waits::Waits;

/// Trusts the certificates in `ca_file`, or else the system's.
pub fn tls_connector(options: &RedisOptions) -> Result<TlsConnector> {
    let config = match &options.ca_file {
        Some(path) => Trust::File(path).config().map_err(|it| format!("`backend.ca_file`: {it}")),
        None => Trust::System.config().map_err(|error| error.to_string()),
    };
    let mut config = config.map_err(misconfigured)?;
    if let Some((cert_file, key_file)) = &options.identity {
        config.client_auth_cert_resolver = Identity::load(cert_file, key_file)
            .map_err(|error| misconfigured(format!("`backend.cert_file`: {error}")))?;
    }
    Ok(Arc::new(config).into())
}

/// It drives its own socket, to know that the server has hung up before a call is sent.
pub struct Connection {
    pub endpoint: Endpoint,
    /// It is known once the server has been checked.
    pub engine: Engine,
    pub waits: Waits,
    channel: MultiplexedConnection,
    driver: JoinHandle<()>,
    watcher: Option<JoinHandle<()>>,
}

impl Connection {
    pub async fn open(to: &Endpoint, login: &Login, tls: Option<&TlsConnector>) -> Result<Self> {
        let (host, port) = match to {
            Endpoint::Tcp(host, port) => (host.as_str(), *port),
            Endpoint::Unix(path) => {
                let stream = UnixStream::connect(path).await.map_err(unconnected)?;
                return Self::over(stream, to, login).await;
            }
        };
        let stream = TcpStream::connect((host, port)).await.map_err(unconnected)?;
        stream.set_nodelay(true).map_err(unconnected)?;
        let Some(tls) = tls else { return Self::over(stream, to, login).await };
        let name = ServerName::try_from(host.to_owned()).map_err(misconfigured)?;
        Self::over(tls.connect(name, stream).await.map_err(unconnected)?, to, login).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        endpoint: &Endpoint,
        login: &Login,
    ) -> Result<Self> {
        let mut settings =
            RedisConnectionInfo::default().set_db(login.database.into()).set_skip_set_lib_name();
        if let Some(user) = &login.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        // The caller's one timeout covers connecting, sending and waiting.
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let opening = MultiplexedConnection::new_with_config(&settings, stream, config);
        let (channel, driver) = opening.await.map_err(classify)?;
        let driver = tokio::spawn(driver);
        Ok(Self {
            endpoint: endpoint.clone(),
            engine: Engine::default(),
            waits: Waits::default(),
            channel,
            driver,
            watcher: None,
        })
    }

    /// Closes the connection when `event` happens, which fails the calls in flight.
    pub fn close_on(&mut self, event: impl Future<Output = ()> + Send + 'static) {
        let driver = self.driver.abort_handle();
        self.watcher = Some(tokio::spawn(async move {
            event.await;
            driver.abort();
        }));
    }

    pub fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }

    pub async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        command.query_async(&mut self.channel.clone()).await.map_err(classify)
    }

    /// One reply for each command. A server's error is a reply; a broken connection is an error.
    pub async fn exchange(&self, commands: &Pipeline) -> Result<Vec<Value>> {
        self.channel
            .clone()
            .send_packed_commands(commands, 0, commands.len())
            .await
            .map_err(classify)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
        self.watcher.iter().for_each(JoinHandle::abort);
    }
}

fn unconnected(error: io::Error) -> BackendError {
    match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            misconfigured(format!("{error}; check the host's name and `backend.ca_file`"))
        }
        Some(rustls::Error::AlertReceived(_)) => refused_certificate(error),
        Some(_) => misconfigured(format!("TLS failed: {error}")),
        None => unavailable(format!("cannot connect: {error}")),
    }
}
