//! What tests ask of a running Roost, however it is deployed.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde_json::Value;

use super::{Client, Memcached, Output, run, wait_until};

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

    /// `GET /v1/cluster`.
    fn view(&self) -> Value {
        self.admin().get("/v1/cluster").ok().json()
    }

    /// `GET /v1/users/USER`.
    fn user(&self, user: &str) -> Value {
        self.admin().get(&format!("/v1/users/{user}")).ok().json()
    }

    /// The name of a user whom `node` owns.
    fn user_on(&self, node: &str) -> String {
        let mut users = (0..1000).map(|number| format!("user{number}"));
        users.find(|user| self.user(user)["node"] == node).expect("the node owns no user")
    }

    /// Runs a command such as `export` against this cluster.
    fn run(&self, args: &[&str]) -> Output {
        run(&[args, &["--admin", &self.admin_address().to_string()]].concat())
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
    let nodes = view["nodes"].as_array().unwrap();
    let holders: Vec<&Value> = nodes.iter().filter(|node| node["slots"] != 0).collect();
    let is_fit = |node: &&Value| {
        names.contains(&node["name"].as_str().unwrap())
            && node["state"] == "serving"
            && node["warming"] == 0
    };
    view["served"] == view["slots"]
        && view["moving"] == 0
        && holders.len() == names.len()
        && holders.iter().all(is_fit)
}
