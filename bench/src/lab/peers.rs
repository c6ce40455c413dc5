//! Starts memcached, Redis, HAProxy and the example app, each with one thread and room to spare.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::machine::{Core, Lab, Server, command};
use crate::launch::ReservedPort;

/// A server that also listens on a loopback port.
pub struct TcpServer {
    pub server: Server,
    pub tcp: String,
}

impl Lab {
    pub async fn memcached(&self) -> Result<Server> {
        let (name, mut command) = (self.name("memcached"), command("memcached")?);
        // Only root needs -u, and it is ignored for others.
        command.args(["-t", "1", "-m", "8192", "-c", "4096", "-u", "root"]);
        self.serve(&name, Core::Server, command.args(["-s", &self.path(&name, "sock")])).await
    }

    /// Starts a server of the given `kind`, which is `redis` or `valkey`.
    pub async fn redis(&self, kind: &str, core: Core) -> Result<TcpServer> {
        let reserved = ReservedPort::new()?;
        let (name, port) = (self.name(kind), reserved.number);
        let mut command = command(&format!("{kind}-server"))?;
        command
            .args(["--save", "", "--appendonly", "no", "--dir"])
            .arg(self.group.folder())
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--unixsocket", &self.path(&name, "sock")])
            .args(["--logfile", &self.path(&name, "log")]);
        let server = self.serve(&name, core, &mut command).await?;
        Ok(TcpServer { server, tcp: format!("127.0.0.1:{port}") })
    }

    /// Starts HAProxy in front of `backend`. Given a `store`, it tells the example app what Roost
    /// would: who the user is, and where their keys are.
    pub async fn haproxy(&self, backend: &str, store: Option<&Server>) -> Result<TcpServer> {
        let reserved = ReservedPort::new()?;
        let (name, tcp) = (self.name("haproxy"), format!("127.0.0.1:{}", reserved.number));
        let socket = self.path(&name, "sock");
        let headers = store.map_or_else(String::new, |store| {
            format!(
                "http-request set-header x-roost-user %[req.cook(roost_uid)]
                 http-request set-header x-roost-socket '{}'",
                store.socket
            )
        });
        let settings = format!(
            "global
                 nbthread 1
                 maxconn 2000
             listen site
                 mode http
                 bind {tcp}
                 bind '{socket}'
                 timeout connect 5s
                 timeout client 30s
                 timeout server 30s
                 option http-keep-alive
                 http-reuse always
                 stick-table type string len 36 size 1m expire 30m
                 stick on req.cook(roost_uid)
                 {headers}
                 server app '{backend}'\n"
        );
        let (file, mut command) = (self.write(&name, "cfg", &settings)?, command("haproxy")?);
        let server = self.serve(&name, Core::Server, command.args(["-db", "-f", &file])).await?;
        Ok(TcpServer { server, tcp })
    }

    pub async fn shop(&self, program: &Path, flags: &[&str]) -> Result<Server> {
        let name = self.name("shop");
        let mut command = Command::new(program);
        command.arg(format!("unix:{}", self.path(&name, "sock"))).args(flags);
        self.serve(&name, Core::Server, &mut command).await
    }
}
