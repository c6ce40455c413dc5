//! The rows that fill a fresh server with a million keys, and watch what happens to them.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::store::{PLAIN_PREFIX, Store};
use crate::args::flag_value;
use crate::compare::options::{Keys, Options};
use crate::compare::probe::{Probe, Stall};
use crate::compare::row::{MILLION, Row};
use crate::experiment::interleave;
use crate::kv;
use crate::lab::{Core, Lab, REPLICATED_PREFIX, Roost, Topology, await_shipped, resident_bytes};
use crate::report::{Samples, Section, Series, Target, rounded};

/// The `exptime` of keys that are to be swept.
const EXPIRING: u64 = 1;

/// Preloads the server, and returns the growth of its resident memory for each item.
pub async fn fill(store: &Store) -> Result<f64> {
    let process = store.meter.server[0];
    let before = resident_bytes(process)?;
    store.preload().await?;
    Ok((resident_bytes(process)? - before) / store.load.keys as f64)
}

#[derive(Default)]
struct Observed {
    bytes_per_item: f64,
    flush_seconds: f64,
    /// Each event, with the node's stall and the machine's.
    stalls: Vec<(&'static str, Stall, Stall)>,
}

/// A full node, to be taken through the events that could stall it.
struct FilledNode<'l> {
    lab: &'l Lab,
    roost: Roost<'l>,
    keys: Keys,
    count: usize,
    observed: Observed,
}

impl<'l> FilledNode<'l> {
    async fn fill(
        lab: &'l Lab,
        options: &Options,
        keys: Keys,
        count: usize,
        exptime: u64,
    ) -> Result<Self> {
        let topology = Topology {
            holds_flush: true,
            // A node keeps an expired key for two flush intervals.
            node_flags: vec!["--flush-every".into(), "1s".into()],
            ..Topology::synced(options.durability[0]).with_router(Core::Client)
        };
        let roost = Roost::start(lab, topology).await?;
        let mut filled = Self { lab, roost, keys, count, observed: Observed::default() };
        let probe = filled.probe(keys)?;
        let mut store = filled.store()?;
        store.load.exptime = exptime;
        filled.observed.bytes_per_item = fill(&store).await?;
        filled.record_stall("map growth", probe)?;
        Ok(filled)
    }

    fn store(&self) -> Result<Store> {
        Store::roost(&self.roost, self.keys, self.count)
    }

    fn probe(&self, keys: Keys) -> Result<[Probe; 2]> {
        let count = self.count;
        let absent_key = move || match (keys, fastrand::usize(..count)) {
            (Keys::User, number) => format!("{{u{number:010}}}:probe"),
            (Keys::OneUser, number) => format!("{{one}}:probe:{number}"),
            (Keys::Plain, number) => format!("{PLAIN_PREFIX}probe:{number}"),
            (Keys::Replicated, number) => format!("{REPLICATED_PREFIX}probe:{number}"),
        };
        let node = Probe::start(&self.roost.node().socket, Box::new(absent_key))?;
        Ok([node, Probe::baseline(self.lab)?])
    }

    fn record_stall(&mut self, event: &'static str, [node, machine]: [Probe; 2]) -> Result<()> {
        self.observed.stalls.push((event, node.finish()?, machine.finish()?));
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let probe = self.probe(self.keys)?;
        self.observed.flush_seconds = self.roost.flush().await?.as_secs_f64();
        self.record_stall("flush", probe)
    }

    /// Kills the node, so that its successor loads every slot.
    async fn reload(&mut self) -> Result<()> {
        self.roost.nodes.clear();
        self.roost.add_node().await?;
        await_shipped(&self.roost.node().socket).await?;
        let replicated = self.probe(Keys::Replicated)?;
        self.roost.await_takeover().await?;
        // A request for the one user rightly waits for all of that user's keys.
        let users = (self.keys == Keys::User).then(|| self.probe(Keys::User)).transpose()?;
        self.roost.await_warm().await?;
        self.record_stall("slot load, asking for replicated keys", replicated)?;
        users.map_or(Ok(()), |probe| self.record_stall("slot load, asking for its users", probe))
    }

    /// Probes the sweep of the expired keys, which starts once the node has learnt of their flush.
    async fn sweep(&mut self) -> Result<()> {
        let probe = self.probe(self.keys)?;
        ensure!(self.roost.items().await? >= self.count, "the sweep began before its time");
        self.roost.await_sweep().await?;
        self.record_stall("expiry sweep", probe)
    }
}

fn judge_stalls(section: &mut Section, prefix: &str, rounds: &[Observed]) {
    let ms = |time: Duration| time.as_secs_f64() * 1e3;
    for (place, (event, ..)) in rounds[0].stalls.iter().enumerate() {
        let stalls = || rounds.iter().map(|round| round.stalls[place].1);
        let (case, longest) =
            (format!("{prefix}{event}"), Samples::of(stalls().map(|s| ms(s.longest))));
        let own_wait = Samples::of(stalls().map(|stall| ms(stall.own_wait))).median;
        let machine = Samples::of(rounds.iter().map(|it| ms(it.stalls[place].2.longest))).median;
        section.notes.push(format!(
            "{case}: {} ms, of which the probe waited {} for its own core; an idle thread meanwhile, {}",
            rounded(longest.median),
            rounded(own_wait),
            rounded(machine)
        ));
        section.judge(&format!("{case}, ms"), longest, section.target);
    }
}

pub async fn memory_and_flush(lab: &Lab, options: &Options, rows: &[Row]) -> Result<Vec<Section>> {
    let count = options.scaled(MILLION);
    let [wants_memory, wants_flush] = [Row::Memory, Row::Flush].map(|row| rows.contains(&row));
    // Among the contenders, `None` stands for memcached.
    let is_needed = |keys: &Keys| {
        let is_listed = wants_memory && options.keys.contains(keys);
        !options.peers_only && (is_listed || *keys == Keys::User && wants_flush)
    };
    let kinds = [Keys::User, Keys::Plain, Keys::Replicated].into_iter().filter(is_needed);
    let mut contenders: Vec<_> = kinds.map(Some).chain(wants_memory.then_some(None)).collect();
    let samples = interleave(options.slow_rounds, &mut contenders, async |&mut contender| {
        let Some(keys) = contender else {
            let server = lab.memcached().await?;
            let bytes_per_item = fill(&Store::peer("memcached", &server, count)?).await?;
            return Ok(Observed { bytes_per_item, ..Observed::default() });
        };
        let mut filled = FilledNode::fill(lab, options, keys, count, 0).await?;
        if keys == Keys::User && wants_flush {
            filled.flush().await?;
        }
        Ok(filled.observed)
    });
    let samples = samples.await?;

    let [mut memory, mut flush] = [Row::Memory, Row::Flush].map(Row::section);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for (contender, rounds) in contenders.into_iter().zip(samples) {
        let bytes = rounds.iter().map(|observed| observed.bytes_per_item);
        let Some(keys) = contender else {
            theirs.push(Series::plain("memcached", bytes));
            continue;
        };
        ours.push(Series::plain(format!("roost {}", flag_value(keys)), bytes));
        if keys == Keys::User {
            let seconds = Samples::of(rounds.iter().map(|observed| observed.flush_seconds));
            flush.judge(&format!("{count} user keys, s"), seconds, Row::Flush.target());
        }
    }
    memory.compare(&ours, &theirs, Row::Memory.target());
    let note = "from master-sync's start until its flush has ended; it shares a core with Redis";
    flush.notes.push(note.into());
    Ok(wants_memory.then_some(memory).into_iter().chain(wants_flush.then_some(flush)).collect())
}

pub async fn stalls(lab: &Lab, options: &Options, row: Row) -> Result<Section> {
    let count = options.scaled(if row == Row::GrowthStalls { 10 * MILLION } else { MILLION });
    let mut kinds = vec![Keys::User];
    if row == Row::Stalls {
        kinds.extend(options.keys.iter().filter(|&&keys| keys != Keys::User));
    }
    let _awake = lab.keep_awake()?;
    let samples = interleave(options.slow_rounds, &mut kinds, async |&mut keys| {
        let mut filled = FilledNode::fill(lab, options, keys, count, EXPIRING).await?;
        // Replicated keys live in no slot, and plain ones are loaded just as users' are.
        if keys == Keys::User {
            filled.flush().await?;
            filled.sweep().await?;
            // The master keeps expired keys for an hour, so the reload still has them all to load.
            filled.reload().await?;
        }
        Ok(filled.observed)
    });
    let samples = samples.await?;
    let mut section = row.section();
    for (&keys, rounds) in kinds.iter().zip(samples) {
        judge_stalls(&mut section, &format!("{} keys: ", flag_value(keys)), &rounds);
    }
    Ok(section)
}

pub async fn one_user(lab: &Lab, options: &Options) -> Result<Section> {
    let (_awake, mut rounds, mut missing) = (lab.keep_awake()?, Vec::new(), Vec::new());
    for _ in 0..options.slow_rounds {
        let count = options.scaled(MILLION);
        let mut filled = FilledNode::fill(lab, options, Keys::OneUser, count, 0).await?;
        filled.reload().await?;
        missing.push(kv::count_missing(&filled.store()?.load)? as f64);
        rounds.push(filled.observed);
    }
    let mut section = Row::OneUser.section();
    // A loss in any round counts, so this is no median.
    let missing = Samples::of([missing.iter().sum()]);
    section.judge("keys missing after a restart", missing, Target::ZERO);
    judge_stalls(&mut section, "", &rounds);
    let bytes = rounds.iter().map(|observed| observed.bytes_per_item);
    section.judge("bytes per item", Samples::of(bytes), Target::NONE);
    Ok(section)
}
