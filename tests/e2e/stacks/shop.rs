//! One stack's app as a running process: a small shop from `apps/`, and the code of its page.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::process::{Signal, kill_process_group};

use super::page::{self, OPENING};
use super::stack::Stack;
use crate::support::*;

pub struct Shop {
    stack: Stack,
    address: SocketAddr,
    /// The app expects its node's memcached port here.
    memcached: SocketAddr,
    data_dir: String,
    server: Option<Process>,
    project: TempDir,
}

impl Shop {
    /// Follows the page's opening and then its `sections`, for the node of that name and folder.
    /// It does not wait for the server, so that several can start at once.
    pub fn spawn(stack: Stack, sections: &[&str], data_dir: &str, node: &str) -> Self {
        let mut shop = Self {
            stack,
            address: reserved_address(),
            memcached: reserved_address(),
            data_dir: data_dir.into(),
            server: None,
            project: TempDir::default(),
        };
        let app = project_file("tests/e2e/stacks/apps").join(stack.folder());
        for file in fs::read_dir(app).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), shop.project.path(file.file_name().to_str().unwrap())).unwrap();
        }
        // The opening of Rails's page is about Rack.
        let opening = if stack == Stack::Rails { "Rails" } else { OPENING };
        let adapt = |code: &str| shop.adapt(&code.replace("node-1.sock", &format!("{node}.sock")));
        for heading in [&[opening], sections].concat() {
            page::write_files(stack.page(), heading, &shop.project, adapt);
        }
        shop.respawn();
        shop
    }

    /// Replaces the page's addresses with this shop's.
    fn adapt(&self, text: &str) -> String {
        text.replace("/var/lib/roost", &self.data_dir)
            .replace("127.0.0.1:11211", &self.memcached.to_string())
            .replace("127.0.0.1:8000", &self.address.to_string())
    }

    /// Adds the flags of the page's `roost up`, which tie a node to this app.
    pub fn with_flags(&self, options: Options) -> Options {
        let command = self.adapt(&page::roost_command(self.stack.page()));
        let flags = Vec::from_iter(command.strip_prefix("roost up ").unwrap().split_whitespace());
        flags.chunks(2).fold(options, |options, flag| {
            options.set(&flag[0].strip_prefix("--").unwrap().replace('-', "_"), flag[1])
        })
    }

    /// Adds the page's `roost.toml`, if the chosen sections have one.
    pub fn with_settings_file(&self, options: Options) -> Options {
        let settings = self.project.path("roost.toml");
        if Path::new(&settings).exists() { options.set("config", settings) } else { options }
    }

    pub fn respawn(&mut self) {
        self.kill();
        let mut server = self.stack.server(self.address);
        self.server =
            Some(Process::start(server.current_dir(self.project.path("")).process_group(0)));
    }

    pub fn wait_listening(&self) {
        wait_until("the app listens", || {
            assert!(!self.server.as_ref().unwrap().has_exited(), "the app has exited");
            TcpStream::connect(self.address).is_ok()
        });
    }

    fn kill(&mut self) {
        if let Some(server) = self.server.take() {
            // PHP's workers would outlive their parent. The group is gone if the server has exited.
            let _ = kill_process_group(server.pid(), Signal::KILL);
        }
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.kill();
    }
}
