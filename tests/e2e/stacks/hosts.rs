//! A cluster on Redis in which each node is a process, with an app process of its own beside it.

use std::collections::BTreeMap;

use super::shop::Shop;
use super::stack::Stack;
use super::visitor::Visitor;
use crate::support::*;

pub struct Hosts {
    pub cluster: Cluster,
    shops: BTreeMap<&'static str, Shop>,
}

impl Hosts {
    /// Each app follows its page's opening and then its `sections`.
    pub fn start(
        stack: Stack,
        sections: &[&str],
        names: &[&'static str],
        options: Options,
    ) -> Self {
        let dir = TempDir::default();
        let data_dir = dir.path("data");
        let shop = |name: &&'static str| (*name, Shop::spawn(stack, sections, &data_dir, name));
        let shops: BTreeMap<_, _> = names.iter().map(shop).collect();

        let redis = Redis::start();
        // With its default settings, Roost accepts only a Redis that syncs every write.
        assert_eq!(redis.command(&["CONFIG", "SET", "appendfsync", "always"]), "OK");
        let options = shops[names[0]].with_settings_file(options);
        let options = options.set("data_dir", data_dir).set("redis", redis.url());
        let router = Process::spawn(&["router"], &options);
        // An app that comes up after another would set slots moving while the test runs.
        shops.values().for_each(Shop::wait_listening);
        let node = |name: &&str| {
            let options = shops[name].with_flags(options.clone());
            (name.to_string(), Process::spawn(&["node", "--name", name], &options))
        };
        let nodes: BTreeMap<_, _> = names.iter().map(node).collect();
        // A master-sync that finds all the nodes need not move any slot.
        nodes.values().for_each(|node| drop(node.ready()));
        let master_sync = Process::spawn(&["master-sync"], &options);
        let cluster = Cluster { router, master_sync, nodes, redis, options, dir };
        cluster.wait_settled();
        Self { cluster, shops }
    }

    /// Does not wait for the node to get slots.
    pub fn start_node(&mut self, name: &str) {
        let options = self.shops[name].with_flags(self.cluster.options.clone());
        self.cluster.add_node_with(name, &options);
    }

    /// A request of PHP's that a fault cuts short leaves its session locked for 30 seconds. This checks
    /// that each such lock would expire, and deletes it to save the wait.
    pub fn expire_php_locks(&self) {
        const LOCKS: &str = "memc.sess.key.lock.";
        assert_contains(&project_text(Stack::Php.page()), &format!("`{LOCKS}ID`"));
        let mut store = self.cluster.store("a");
        let records = json_lines(&self.cluster.export());
        for key in records.iter().map(|it| it["key"].text()).filter(|it| it.starts_with(LOCKS)) {
            let reply = store.ask(&format!("mg {key} t"));
            let seconds: i64 = reply.strip_prefix("HD t").expect(&reply).parse().unwrap();
            assert!((0..=30).contains(&seconds), "{key}: {reply}");
            assert_eq!(store.ask(&format!("delete {key}")), "DELETED");
        }
    }

    /// A new visitor whom `node` serves.
    pub fn visitor_on(&self, node: &str) -> Visitor {
        let mut visitors =
            std::iter::repeat_with(|| Visitor::new(self.cluster.router())).take(1000);
        let found = visitors.find_map(|mut visitor| {
            (visitor.get("/show").ok().header("x-roost-node") == Some(node)).then_some(visitor)
        });
        found.expect("the node owns no user")
    }
}
