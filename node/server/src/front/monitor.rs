//! A node's metrics, and whether it can serve.

use roost_metrics::{Exposition, Monitored};
use roost_store::Counter;

use super::Front;

impl Monitored for Front {
    fn measure(&self, metrics: &mut Exposition) {
        let (core, node) = (&self.core, ("node", self.core.options.name.as_str()));
        let (counts, usage) = (core.slots.counts(), core.store.usage());
        let in_flight = self.handle.requests.in_flight() as u64;
        let mut gauge = |name, help, value: u64| metrics.gauge(name, help, &[node], value);
        gauge("roost_node_has_lease", "1 while it holds its lease.", core.has_lease().into());
        gauge("roost_node_slots", "Slots that it serves.", counts.serving.into());
        gauge("roost_node_warming_slots", "Those still loading.", counts.warming.into());
        gauge("roost_node_requests_in_flight", "Requests that it works on.", in_flight);
        gauge("roost_store_keys", "Keys in memory.", usage.keys);
        gauge("roost_store_bytes", "The store's memory.", usage.bytes);
        gauge("roost_store_cache_bytes", "Of that, cache keys.", usage.cache_bytes);
        gauge("roost_store_copy_bytes", "Of that, copies of other nodes' keys.", usage.copy_bytes);
        gauge("roost_store_evicted_users", "Users left to the backend.", usage.evicted_users);
        gauge("roost_store_connections", "Open memcached connections.", self.sockets.open() as u64);
        let unshipped = core.store.unshipped_bytes() as u64;
        gauge("roost_store_unshipped_bytes", "Writes that are not yet in the queue.", unshipped);
        let limit = core.settings.limits.unshipped_bytes as u64;
        gauge("roost_store_unshipped_limit_bytes", "Past this, writes are refused.", limit);
        let (fails, is_full) = (core.failing_shards() > 0, core.store.is_backend_full().into());
        gauge("roost_node_shipping_fails", "1 while a queue shard takes none.", fails.into());
        let stalled = core.shards().filter(|&shard| core.store.is_stalled(shard)).count() as u64;
        gauge("roost_node_stalled_shards", "Queue shards whose writes it refuses.", stalled);
        let help = "1 while it refuses writes, as the backend is full.";
        gauge("roost_node_backend_full", help, is_full);
        let help = "Times that writes were refused unseen, or dropped before they were shipped.";
        metrics.counter("roost_node_write_losses_total", help, &[node], core.write_losses());
        let help = "Copies of its keys that it has recalled from other nodes.";
        metrics.counter("roost_store_recalls_total", help, &[node], core.recalls());
        let help = "Cache keys that were dropped to make room.";
        metrics.counter("roost_store_cache_evictions_total", help, &[node], usage.cache_evictions);
        for (result, counter) in [
            ("get_hit", Counter::GetHits),
            ("get_miss", Counter::GetMisses),
            ("copy_hit", Counter::CopyHits),
            ("copy_miss", Counter::CopyMisses),
            ("forwarded", Counter::Forwarded),
            ("stored", Counter::Stored),
            ("no_memory", Counter::StoreNoMemory),
        ] {
            let (labels, count) = ([node, ("result", result)], self.sockets.total(counter));
            metrics.counter("roost_store_commands_total", "Memcached commands.", &labels, count);
        }
        self.plugins.iter().for_each(|plugin| plugin.measure(metrics));
    }

    fn obstacle(&self) -> Option<String> {
        self.core.obstacle().or_else(|| self.plugins.iter().find_map(|plugin| plugin.obstacle()))
    }
}
