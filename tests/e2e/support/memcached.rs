//! A blocking client of the memcached text protocol.

use std::net::SocketAddr;
use std::path::Path;

use super::Wire;

pub struct Memcached {
    pub wire: Wire,
}

impl Memcached {
    pub fn unix(path: impl AsRef<Path>) -> Self {
        Self { wire: Wire::unix(path) }
    }

    pub fn tcp(address: SocketAddr) -> Self {
        Self { wire: Wire::tcp(address) }
    }

    /// Sends a command, adding its last line break, and returns the first line of the reply.
    #[track_caller]
    pub fn ask(&mut self, command: &str) -> String {
        self.wire.send(format!("{command}\r\n")).line().unwrap()
    }

    /// Pipelines commands, and returns all that they answer.
    #[track_caller]
    pub fn script(&mut self, commands: &str) -> String {
        self.wire.send(format!("{commands}mn\r\n"));
        let lines = std::iter::repeat_with(|| self.wire.line().unwrap());
        lines.take_while(|line| line != "MN").map(|line| line + "\r\n").collect()
    }

    /// The reply to a `set`.
    #[track_caller]
    pub fn try_set(&mut self, key: &str, value: impl AsRef<[u8]>) -> String {
        let value = value.as_ref();
        let line = format!("set {key} 0 0 {}\r\n", value.len());
        self.wire.send([line.as_bytes(), value, b"\r\n"].concat()).line().unwrap()
    }

    #[track_caller]
    pub fn set(&mut self, key: &str, value: impl AsRef<[u8]>) {
        assert_eq!(self.try_set(key, value), "STORED");
    }

    #[track_caller]
    pub fn set_noreply(&mut self, key: &str, value: &str) {
        self.wire.send(format!("set {key} 0 0 {} noreply\r\n{value}\r\n", value.len()));
    }

    /// The error is the server's line.
    pub fn try_get(&mut self, key: &str) -> Result<Option<Vec<u8>>, String> {
        let line = self.ask(&format!("get {key}"));
        if !line.starts_with("VALUE ") {
            return if line == "END" { Ok(None) } else { Err(line) };
        }
        let value = self.wire.bytes(line.rsplit(' ').next().unwrap().parse().unwrap()).unwrap();
        assert_eq!([self.wire.line().unwrap(), self.wire.line().unwrap()], ["", "END"]);
        Ok(Some(value))
    }

    #[track_caller]
    pub fn get(&mut self, key: &str) -> Option<String> {
        self.try_get(key).unwrap().map(|value| String::from_utf8(value).unwrap())
    }

    #[track_caller]
    pub fn sync(&mut self) {
        assert_eq!(self.ask("sync"), "OK");
    }

    #[track_caller]
    pub fn stat(&mut self, name: &str) -> u64 {
        let (stats, prefix) = (self.script("stats\r\n"), format!("STAT {name} "));
        stats.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }
}
