//! A TCP relay that lets a test watch, delay or cut what passes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;

#[derive(Clone, Copy)]
pub enum Sender {
    Client,
    Server,
}

/// For each connection, `route` gives the server and a filter. The filter sees each piece before it
/// is passed on, and closes the connection by returning false.
pub fn relay<F>(route: impl Fn() -> (SocketAddr, F) + Send + 'static) -> SocketAddr
where
    F: Fn(Sender, &[u8]) -> bool + Send + Sync + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, passes) = route();
            let Ok(server) = TcpStream::connect(server) else { return };
            thread::spawn(move || {
                thread::scope(|scope| {
                    scope.spawn(|| pump(&client, &server, |piece| passes(Sender::Client, piece)));
                    pump(&server, &client, |piece| passes(Sender::Server, piece));
                });
            });
        }
    });
    address
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&[u8]) -> bool) {
    let mut piece = vec![0; 1 << 16];
    to.set_nodelay(true).unwrap();
    while let Ok(count @ 1..) = from.read(&mut piece)
        && passes(&piece[..count])
        && to.write_all(&piece[..count]).is_ok()
    {}
    let _ = to.shutdown(Shutdown::Both);
}
