//! The replies to `stats`. All items count as one slab class; what Roost lacks is 0.

use std::fmt::Display;
use std::time::Duration;

use roost_model::limits::MAX_VALUE_BYTES;

use super::compose::{END, VERSION, line};
use super::packet::{Response, Status};
use super::reply::ReplyFormat;
use super::request::StatsKind;
use crate::{Counter, Counters, Store};

/// What only the process around the store knows.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerFacts {
    pub pid: u32,
    pub uptime: Duration,
    pub now_ms: u64,
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    pub threads: usize,
    pub connections: u64,
    pub max_connections: u64,
    pub flush_enabled: bool,
    pub recalls: u64,
}

/// The counters that are reported both for the server and for its one slab class.
const CLASS_COUNTERS: [(&str, Counter); 6] = [
    ("delete_hits", Counter::DeleteHits),
    ("incr_hits", Counter::IncrHits),
    ("decr_hits", Counter::DecrHits),
    ("cas_hits", Counter::CasHits),
    ("cas_badval", Counter::CasBadval),
    ("touch_hits", Counter::TouchHits),
];

const SERVER_COUNTERS: [(&str, Counter); 12] = [
    ("delete_misses", Counter::DeleteMisses),
    ("incr_misses", Counter::IncrMisses),
    ("decr_misses", Counter::DecrMisses),
    ("cas_misses", Counter::CasMisses),
    ("touch_misses", Counter::TouchMisses),
    ("cmd_flush", Counter::CmdFlush),
    ("store_too_large", Counter::StoreTooLarge),
    ("store_no_memory", Counter::StoreNoMemory),
    ("bytes_read", Counter::BytesRead),
    ("bytes_written", Counter::BytesWritten),
    ("total_connections", Counter::TotalConnections),
    ("rejected_connections", Counter::RejectedConnections),
];

const GET_HITS: [Counter; 2] = [Counter::GetHits, Counter::CopyHits];
const GET_MISSES: [Counter; 2] = [Counter::GetMisses, Counter::CopyMisses];
const SETS: [Counter; 5] =
    [Counter::Stored, Counter::NotStored, Counter::CasHits, Counter::CasMisses, Counter::CasBadval];

const SERVER_ZEROS: &str = "conn_yields listen_disabled_num reclaimed direct_reclaims \
    lru_crawler_starts crawler_items_checked crawler_reclaimed moves_to_cold moves_to_warm \
    moves_within_lru";
const ITEM_ZEROS: &str = "age evicted evicted_nonzero evicted_time evicted_unfetched \
    expired_unfetched reclaimed crawler_reclaimed tailrepairs moves_to_cold moves_to_warm \
    moves_within_lru hits_to_hot hits_to_warm hits_to_cold hits_to_temp";
const SLAB_ZEROS: &str = "chunk_size chunks_per_page total_pages free_chunks free_chunks_end";

/// Appends the whole reply to `out`. [`StatsKind::Reset`] zeroes the counters.
pub fn write_stats(
    kind: StatsKind,
    format: ReplyFormat,
    store: &Store,
    counters: &[Counters],
    facts: &ServerFacts,
    out: &mut Vec<u8>,
) {
    let mut report = Report { store, counters, format, prefix: "", out };
    match kind {
        StatsKind::General => report.general(facts),
        StatsKind::Settings => report.settings(facts),
        StatsKind::Items => report.items(),
        StatsKind::Slabs => report.slabs(),
        StatsKind::Reset => {
            counters.iter().for_each(Counters::reset);
            return format.choose(b"RESET\r\n", Status::Success).write(out);
        }
    }
    format.choose(END, Status::Success).write(out);
}

struct Report<'a> {
    store: &'a Store,
    counters: &'a [Counters],
    format: ReplyFormat,
    prefix: &'static str,
    out: &'a mut Vec<u8>,
}

impl Report<'_> {
    fn general(&mut self, facts: &ServerFacts) {
        let usage = self.store.usage();
        let timeval = |time: Duration| format!("{}.{:06}", time.as_secs(), time.subsec_micros());
        self.stat("pid", facts.pid);
        self.stat("uptime", facts.uptime.as_secs());
        self.stat("time", facts.now_ms / 1000);
        self.stat("version", VERSION);
        self.stat("pointer_size", usize::BITS);
        self.stat("rusage_user", timeval(facts.user_cpu));
        self.stat("rusage_system", timeval(facts.system_cpu));
        self.stat("threads", facts.threads);
        self.stat("max_connections", facts.max_connections);
        self.stat("curr_connections", facts.connections);
        self.stat("accepting_conns", u8::from(facts.connections < facts.max_connections));
        self.sum("cmd_get", [GET_HITS, GET_MISSES].as_flattened());
        self.sum("cmd_set", &SETS);
        self.sum("cmd_touch", &[Counter::TouchHits, Counter::TouchMisses]);
        self.sum("get_hits", &GET_HITS);
        self.sum("get_misses", &GET_MISSES);
        self.each(&CLASS_COUNTERS);
        self.each(&SERVER_COUNTERS);
        self.stat("limit_maxbytes", self.memory_cap());
        self.stat("bytes", usage.bytes);
        self.stat("curr_items", usage.keys);
        self.sum("total_items", &[Counter::Stored, Counter::CasHits, Counter::Created]);
        self.stat("evictions", usage.cache_evictions);
        self.zeros(SERVER_ZEROS);
        self.stat("roost_version", env!("CARGO_PKG_VERSION"));
        self.stat("roost_evicted_users", usage.evicted_users);
        self.stat("roost_unshipped_bytes", self.store.unshipped_bytes());
        self.stat("roost_cache_bytes", usage.cache_bytes);
        self.stat("roost_copy_bytes", usage.copy_bytes);
        self.sum("roost_copy_hits", &[Counter::CopyHits, Counter::CopyMisses]);
        self.sum("roost_forwarded", &[Counter::Forwarded]);
        self.stat("roost_recalls", facts.recalls);
    }

    fn settings(&mut self, facts: &ServerFacts) {
        self.stat("maxbytes", self.memory_cap());
        self.stat("maxconns", facts.max_connections);
        self.stat("num_threads", facts.threads);
        self.stat("item_size_max", MAX_VALUE_BYTES);
        self.stat("evictions", "off");
        self.stat("cas_enabled", "yes");
        self.stat("binding_protocol", "auto-negotiate");
        self.stat("flush_enabled", if facts.flush_enabled { "yes" } else { "no" });
        self.stat("lru_crawler", "no");
        self.stat("lru_maintainer_thread", "no");
    }

    fn items(&mut self) {
        let usage = self.store.usage();
        if usage.keys > 0 {
            self.prefix = "items:1:";
            self.stat("number", usage.keys);
            self.stat("mem_requested", usage.bytes);
            self.sum("outofmemory", &[Counter::StoreNoMemory]);
            self.zeros(ITEM_ZEROS);
        }
    }

    fn slabs(&mut self) {
        let usage = self.store.usage();
        self.prefix = "1:";
        self.stat("total_chunks", usage.keys);
        self.stat("used_chunks", usage.keys);
        self.stat("mem_requested", usage.bytes);
        self.zeros(SLAB_ZEROS);
        // Readers subtract a class's `cas` hits and conflicts from this; it reports no misses.
        self.sum(
            "cmd_set",
            &[Counter::Stored, Counter::NotStored, Counter::CasHits, Counter::CasBadval],
        );
        self.sum("get_hits", &GET_HITS);
        self.each(&CLASS_COUNTERS);
        self.prefix = "";
        self.stat("active_slabs", 1);
        self.stat("total_malloced", usage.bytes);
    }

    fn memory_cap(&self) -> usize {
        self.store.options.memory_cap.unwrap_or(0)
    }

    fn stat(&mut self, name: &str, value: impl Display) {
        let (name, value) = (format!("{}{name}", self.prefix), value.to_string());
        match self.format {
            ReplyFormat::Text => line(self.out, format!("STAT {name} {value}").as_bytes()),
            ReplyFormat::Binary(id) => {
                let (key, value) = (name.as_bytes(), value.as_bytes());
                Response { key, value, ..Response::default() }.write(id, self.out);
            }
        }
    }

    fn sum(&mut self, name: &str, parts: &[Counter]) {
        let of_thread = |thread: &Counters| parts.iter().map(|&part| thread.get(part)).sum::<u64>();
        self.stat(name, self.counters.iter().map(of_thread).sum::<u64>());
    }

    fn each(&mut self, counters: &[(&str, Counter)]) {
        for &(name, counter) in counters {
            self.sum(name, &[counter]);
        }
    }

    fn zeros(&mut self, names: &str) {
        names.split(' ').for_each(|name| self.stat(name, 0));
    }
}
