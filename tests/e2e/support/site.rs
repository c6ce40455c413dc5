//! What tests ask of a running Roost, however it is deployed.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::*;

pub trait Site {
    fn router(&self) -> SocketAddr;
    fn admin_address(&self) -> SocketAddr;
    fn socket(&self, node: &str) -> PathBuf;

    /// A new visitor, who keeps the cookie that they are given.
    fn browser(&self) -> Client {
        Client::new(self.router())
    }

    fn admin(&self) -> Client {
        Client::new(self.admin_address())
    }

    fn store(&self, node: &str) -> Memcached {
        Memcached::unix(self.socket(node))
    }

    /// Reads a route of the admin API.
    #[track_caller]
    fn get_json(&self, path: &str) -> Value {
        self.admin().get(path).ok().json()
    }

    fn view(&self) -> Value {
        self.get_json("/v1/cluster")
    }

    fn user(&self, user: &str) -> Value {
        self.get_json(&format!("/v1/users/{user}"))
    }

    fn feature(&self, user: &str, name: &str) -> Value {
        self.user(user)["features"][name].take()
    }

    #[track_caller]
    fn erase(&self, user: &str) -> Message {
        self.admin().delete(&format!("/v1/users/{user}")).ok()
    }

    fn metrics(&self) -> String {
        self.admin().get("/metrics").ok().text()
    }

    fn try_submit(&self, text: &str) -> Message {
        self.admin().post("/v1/tasks", text)
    }

    /// Returns the first task of the answer.
    #[track_caller]
    fn submit(&self, text: &str) -> Value {
        self.try_submit(text).ok().json()["tasks"][0].clone()
    }

    fn task(&self, name: &str) -> Value {
        self.get_json(&format!("/v1/tasks/{name}"))
    }

    fn try_publish(&self, topic: &str, events: impl ToString) -> Message {
        self.admin().post(&format!("/v1/events/{topic}"), events.to_string())
    }

    #[track_caller]
    fn publish(&self, topic: &str, events: impl ToString) {
        self.try_publish(topic, events).ok();
    }

    /// Gives the topic's first events, as JSON Lines.
    fn first_page(&self, topic: &str) -> String {
        self.admin().get(&format!("/v1/events/{topic}")).ok().text()
    }

    fn topic(&self, name: &str) -> Vec<Value> {
        let (mut events, mut path) = (Vec::new(), format!("/v1/events/{name}"));
        loop {
            let page = self.admin().get(&path).ok();
            events.extend(json_lines(&page.text()));
            let Some(next) = page.header("x-roost-next") else { return events };
            path = format!("/v1/events/{name}?after={next}");
        }
    }

    /// Waits until the topic has at least `count` events.
    fn await_topic(&self, name: &str, count: usize) -> Vec<Value> {
        let what = format!("{name} has {count} events");
        wait_for(&what, || Some(self.topic(name)).filter(|events| events.len() >= count))
    }

    /// The name of a user whom `node` owns.
    fn user_on(&self, node: &str) -> String {
        let mut users = (0..1000).map(|number| format!("user{number}"));
        users.find(|user| self.user(user)["node"] == node).expect("the node owns no user")
    }

    /// Gives the key `{USER}:name` of a user whom `node` owns.
    fn key_on(&self, node: &str, name: &str) -> String {
        format!("{{{}}}:{name}", self.user_on(node))
    }

    /// Aims a command such as `status` at this cluster.
    fn command(&self, args: &[&str]) -> Command {
        roost(&[args, &["--admin", &self.admin_address().to_string()]].concat())
    }

    fn run(&self, args: &[&str]) -> Output {
        finish(&mut self.command(args))
    }

    fn run_with_input(&self, args: &[&str], file: &str) -> Output {
        Process::start_with_input(&mut self.command(args), File::open(file).unwrap()).finish()
    }

    #[track_caller]
    fn export(&self) -> String {
        self.run(&["export"]).success()
    }

    /// Waits until exactly these nodes share the slots, all warm and none moving.
    fn wait_settled_on(&self, names: &[&str]) {
        wait_until(&format!("the slots have settled on {names:?}"), || {
            let reply = self.admin().get("/v1/cluster");
            reply.status() == 200 && is_settled(&reply.json(), names)
        });
    }
}

fn is_settled(view: &Value, names: &[&str]) -> bool {
    let nodes = view["nodes"].items();
    let holders: Vec<&Value> = nodes.iter().filter(|node| node["slots"] != 0).collect();
    let is_fit = |node: &&Value| {
        names.contains(&node["name"].text()) && node["state"] == "serving" && node["warming"] == 0
    };
    // Between two batches of moves, nothing moves and the shares are still uneven.
    let shares = holders.iter().map(|node| node["slots"].number());
    let is_even = shares.clone().max() <= shares.min().map(|least| least + 1);
    view["served"] == view["slots"]
        && is_even
        && view["moving"] == 0
        && holders.len() == names.len()
        && holders.iter().all(is_fit)
}
