//! Reads of keys that seldom change, on a node that does not own them, beside reads of its own.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::nodes::{HOLDER, Key, Nodes, OWNER};
use crate::compare::options::Options;
use crate::compare::row::Row;
use crate::compare::rows::store::{Store, Workload};
use crate::experiment::interleave;
use crate::memcached;
use crate::report::{Samples, Section, Series, Target};
use crate::runtime::block_on;
use crate::stats::Cost;

const KEYS: usize = 16;
const WRITE_EVERY: Duration = Duration::from_millis(100);

/// Keys that are read on the holder, and written on their owner.
struct Contender {
    store: Store,
    owner: usize,
    keys: Vec<Key>,
}

struct Round {
    cost: Cost,
    writes: u64,
    copy_hits: u64,
}

impl Contender {
    async fn new(nodes: &mut Nodes<'_>, name: &str, owner: usize) -> Result<Self> {
        let (keys, mut store) = (nodes.new_keys(owner, KEYS).await?, nodes.store(name, HOLDER)?);
        store.load.ratio = (0, 1);
        store.load.only_keys = keys.iter().map(|key| key.number).collect();
        // What the owner does for the copies is part of their cost.
        store.meter = nodes.roost.meter();
        store.meter.server = vec![nodes.server(HOLDER).id(), nodes.server(OWNER).id()];
        Ok(Self { store, owner, keys })
    }

    async fn measure(
        &self,
        nodes: &Nodes<'_>,
        duration: Duration,
        workload: Workload,
    ) -> Result<Round> {
        if self.owner != HOLDER {
            nodes.await_copies(&self.keys).await?;
        }
        let before = nodes.stats().await?;
        let writer = Writer::start(&nodes.server(self.owner).socket, &self.keys)?;
        let (_, cost) = self.store.measure(duration, workload).await?;
        let writes = writer.finish()?;
        Ok(Round { cost, writes, copy_hits: nodes.stats().await?.since(before).copy_hits })
    }
}

/// A thread that sets a random key at once, and then at intervals until this is dropped.
struct Writer {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<u64>>,
}

impl Writer {
    fn start(socket: &str, keys: &[Key]) -> Result<Self> {
        let (socket, keys, (stop, stopped)) = (socket.to_owned(), keys.to_vec(), mpsc::channel());
        let write = async move {
            let (mut stream, mut writes) = (memcached::connect(socket).await?, 0);
            loop {
                let key = &keys[fastrand::usize(..keys.len())];
                memcached::set_and_sync(&mut stream, &key.name, &key.value).await?;
                writes += 1;
                if stopped.recv_timeout(WRITE_EVERY) != Err(RecvTimeoutError::Timeout) {
                    return Ok(writes);
                }
            }
        };
        Ok(Self { stop, thread: std::thread::Builder::new().spawn(|| block_on(write))? })
    }

    fn finish(self) -> Result<u64> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("the writer panicked"))?
    }
}

pub async fn run(nodes: &mut Nodes<'_>, options: &Options) -> Result<Section> {
    let mut contenders = [
        Contender::new(nodes, "another node's keys", OWNER).await?,
        Contender::new(nodes, "its own keys", HOLDER).await?,
    ];
    let mut section = Row::Copies.section();
    for (workload, what, target) in [
        (Workload::FiftyConnections, "50 connections", Row::Copies.target()),
        (Workload::Pipelined, "pipeline 16", Target::NONE),
    ] {
        let samples = interleave(options.rounds, &mut contenders, async |contender| {
            contender.measure(nodes, options.duration, workload).await
        });
        let samples = samples.await?;
        ensure!(samples[1].iter().all(|it| it.copy_hits == 0), "a node copied its own keys");
        judge(&mut section, what, target, &samples[0], &samples[1]);
        for (contender, rounds) in contenders.iter().zip(&samples) {
            let rates = rounds.iter().map(|it| (it.cost.per_second_of(it.cost.server), it.cost));
            let name = format!("{}, {what}", contender.store.name);
            section.measured.push(Series::costed(&name, &Vec::from_iter(rates)));
        }
    }
    section.notes.push(format!(
        "{KEYS} keys, of which the owner's socket sets one every {WRITE_EVERY:?}; \
         the CPU is that of both nodes"
    ));
    Ok(section)
}

/// The wall clock is judged too, as a read that waits for the owner uses no CPU meanwhile.
fn judge(section: &mut Section, what: &str, target: Target, remote: &[Round], local: &[Round]) {
    let mut compare = |unit: &str, time: fn(&Cost) -> Duration| {
        let rates = |rounds: &[Round]| {
            Samples::of(rounds.iter().map(|it| it.cost.per_second_of(time(&it.cost))))
        };
        let case = format!("{what}, per {unit} second: another node's keys / its own");
        section.judge(&case, rates(remote).ratio_to(&rates(local)), target);
    };
    compare("CPU", |cost| cost.server);
    compare("wall", |cost| cost.wall);
    let sum = |count: fn(&Round) -> u64| remote.iter().map(count).sum::<u64>();
    section.notes.push(format!(
        "{what}: copies answered {} of {} reads, beside {} writes",
        sum(|it| it.copy_hits),
        sum(|it| it.cost.operations),
        sum(|it| it.writes)
    ));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_that_cost_more_or_wait_for_the_owner_are_caught() {
        let round = |server, wall| {
            let [server, wall] = [server, wall].map(Duration::from_millis);
            let cost = Cost { operations: 1000, server, wall, ..Cost::default() };
            [Round { cost, writes: 1, copy_hits: 990 }]
        };
        let missed = |server, wall| {
            let (mut section, target) = (Row::Copies.section(), Row::Copies.target());
            judge(&mut section, "gets", target, &round(server, wall), &round(100, 200));
            section.missed().join(", ")
        };
        assert_eq!(missed(105, 210), "");
        assert_eq!(missed(120, 210), "gets, per CPU second: another node's keys / its own");
        assert_eq!(missed(105, 300), "gets, per wall second: another node's keys / its own");
    }
}
