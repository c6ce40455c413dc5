//! An app behind Roost whose every move the test scripts.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::{io, thread};

use super::{Memcached, Message, TIMEOUT, Wire};

/// One request to the app. The handler must answer it or close the connection.
pub struct Exchange<'a> {
    /// This is only the head. [`body`](Self::body) reads the rest.
    pub request: Message,
    pub wire: &'a mut Wire,
    /// Numbers the app's connections from 0.
    pub connection: usize,
    closes: bool,
}

impl Exchange<'_> {
    pub fn user(&self) -> &str {
        self.request.header("x-roost-user").unwrap()
    }

    /// The key `{USER}:name`.
    pub fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.user())
    }

    /// A new connection to the socket that the request names.
    pub fn store(&self) -> Memcached {
        Memcached::unix(self.request.header("x-roost-socket").unwrap())
    }

    pub fn body(&mut self) -> Vec<u8> {
        self.wire.body(&self.request).unwrap()
    }

    pub fn ok(&mut self, body: impl AsRef<[u8]>) {
        self.respond(200, &[], body);
    }

    /// Ignores a node that has gone, as a real app would.
    pub fn respond(&mut self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) {
        let body = body.as_ref();
        let mut head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n", body.len());
        head.extend(headers.iter().map(|header| format!("{header}\r\n")));
        let _ = self.wire.try_send([head.as_bytes(), b"\r\n", body].concat());
    }

    /// Closes the connection, unannounced, when the handler returns.
    pub fn close(&mut self) {
        self.closes = true;
    }
}

/// A handler that answers with the request's body.
pub fn echo(exchange: &mut Exchange) {
    let body = exchange.body();
    exchange.ok(body);
}

pub struct App {
    /// This is the value for the setting `app`.
    pub address: String,
    seen: Arc<Mutex<Vec<Message>>>,
    stopped: Arc<AtomicBool>,
}

impl App {
    /// Runs `handler` for each request, on a thread for each connection.
    pub fn start(handler: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        Self::serve(address, move || Ok(listener.accept()?.0.into()), handler)
    }

    pub fn on_unix(path: &str, handler: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        let listener = UnixListener::bind(path).unwrap();
        Self::serve(format!("unix:{path}"), move || Ok(listener.accept()?.0.into()), handler)
    }

    /// The heads of the requests so far, noted before the handler runs.
    pub fn requests(&self) -> Vec<Message> {
        self.seen.lock().unwrap().clone()
    }

    fn serve(
        address: String,
        accept: impl Fn() -> io::Result<Wire> + Send + 'static,
        handler: impl Fn(&mut Exchange) + Send + Sync + 'static,
    ) -> Self {
        let app = Self { address, seen: Arc::default(), stopped: Arc::default() };
        let (handler, seen, stopped) = (Arc::new(handler), app.seen.clone(), app.stopped.clone());
        thread::spawn(move || {
            for connection in 0.. {
                let Ok(mut wire) = accept() else { return };
                if stopped.load(Ordering::SeqCst) {
                    return;
                }
                let (handler, seen) = (handler.clone(), seen.clone());
                thread::spawn(move || {
                    while let Ok(request) = wire.head() {
                        seen.lock().unwrap().push(request.clone());
                        let mut exchange =
                            Exchange { request, wire: &mut wire, connection, closes: false };
                        handler(&mut exchange);
                        if exchange.closes {
                            return;
                        }
                    }
                });
            }
        });
        app
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        match self.address.strip_prefix("unix:") {
            Some(path) => drop(UnixStream::connect(path)),
            None => drop(TcpStream::connect(&self.address)),
        }
    }
}

/// Lets a test and its app wait for each other. Once open, it stays open.
#[derive(Clone, Copy)]
pub struct Latch(&'static (Mutex<bool>, Condvar));

impl Default for Latch {
    /// It is leaked, so that a `move` closure can take a copy.
    fn default() -> Self {
        Self(Box::leak(Box::default()))
    }
}

impl Latch {
    /// Gives an app's handler that answers only once the latch is open.
    pub fn holding_replies(self) -> impl Fn(&mut Exchange) + Send + Sync {
        move |exchange| {
            self.wait();
            exchange.ok("");
        }
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    #[track_caller]
    pub fn wait(&self) {
        let (is_open, changed) = self.0;
        let waited = changed.wait_timeout_while(is_open.lock().unwrap(), TIMEOUT, |open| !*open);
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "the latch never opened");
    }
}
