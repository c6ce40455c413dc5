//! One of two nodes is killed: the time until its users' features are fresh, and others' notices.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use roost_model::Layout;
use serde_json::Value;

use super::features::{USER_FEATURES, USER_TASKS};
use super::history::{Entity, Event, History, Shape, Topic};
use super::notices::{Bills, Sent};
use super::readings::{Reading, read_until_right};
use super::shop::Shop;
use crate::args;
use crate::bid::{IMPRESSIONS_TASK, one_campaign};
use crate::experiment::interleave;
use crate::flow::options::Options;
use crate::lab::Lab;
use crate::launch::{DEFAULT_LEASE, retry};
use crate::report::{Bound, Samples, Section, Series, Target, latency_note, rounded};

const ROUNDS: usize = 3;
const NAMES: [&str; 2] = ["the history", "10 times the history"];
/// So many users of each lost slot get an event after the death.
const PROBES_IN_A_SLOT: usize = 4;
const BILLS: usize = 3000;
/// Before each death, this share of the shorter history is published anew.
const RECENT_SHARE: usize = 20;

struct Contender<'l> {
    shop: Shop<'l>,
    history: History,
    billed: BTreeMap<usize, u64>,
}

struct Death {
    until_fresh: Duration,
    notices: Sent,
}

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let whole = Shape::of(options);
    let short = Shape { users: whole.users.div_ceil(5), events: whole.events.div_ceil(5), ..whole };
    // The same rate for ten times as long leaves as much in each window.
    let long = Shape { events: 10 * short.events, days: 10 * short.days, ..short };
    let mut contenders = Vec::new();
    for shape in [short, long] {
        let (mut shop, history) = (Shop::start(lab, options, 2).await?, History::new(shape));
        shop.admin.put("/v1/campaigns", one_campaign("")).await?;
        shop.admin.submit(&[USER_TASKS, IMPRESSIONS_TASK].concat()).await?;
        shop.publish(&history.events).await?;
        section.notes.push(history.note());
        contenders.push(Contender { shop, history, billed: BTreeMap::new() });
    }
    let (recent, bills) = (short.events.div_ceil(RECENT_SHARE), options.scaled(BILLS));
    let rounds = options.rounds.unwrap_or(ROUNDS);
    let deaths = interleave(rounds, &mut contenders, async |it| it.kill(lab, recent, bills).await);
    let lease = options.server_env.iter().rfind(|(name, _)| name == "ROOST_CLUSTER_LEASE");
    let lease = lease.map_or(Ok(DEFAULT_LEASE), |(_, text)| args::duration(text))?;
    judge(section, &deaths.await?, lease)
}

impl Contender<'_> {
    async fn kill(&mut self, lab: &Lab, recent: usize, bills: usize) -> Result<Death> {
        if self.shop.roost.nodes.len() < 2 {
            self.shop.roost.add_node().await?;
            self.shop.roost.await_warm().await?;
            self.shop.admin.await_tasks().await?;
        }
        let (probed, staying) = self.choose_users(bills).await?;
        let Self { shop, history, billed } = self;
        let bills = Bills::collect(&shop.roost.router()?.1, &staying).await?;
        let users = history.draw_users(recent);
        shop.publish(history.extend(&users)).await?;

        let awake = lab.keep_awake()?;
        let (probes, first_id) = (history.extend(&probed).to_vec(), history.events.len());
        let mut readings = Reading::of(&USER_FEATURES, probed.into_iter());
        let recovery = async {
            let died = Instant::now();
            shop.roost.kill_node(0);
            publish_with_retries(shop, &probes, first_id).await?;
            read_until_right(&shop.roost.node().socket, history, &mut readings).await?;
            let until_fresh = died.elapsed();
            // The notices go on until the node has done all that the move asks of it.
            shop.roost.await_warm().await?;
            shop.admin.await_tasks().await?;
            anyhow::Ok(until_fresh)
        };
        let (until_fresh, notices) = bills.send_during(recovery).await?;
        let until_fresh = until_fresh?;
        drop(awake);
        eprintln!("  fresh after {} s", rounded(until_fresh.as_secs_f64()));

        shop.check(&USER_FEATURES, history).await?;
        let counted = bills.check(notices.count, billed, &shop.roost.node().socket).await;
        counted.with_context(|| format!("the notices that failed: {:?}", notices.failures))?;
        Ok(Death { until_fresh, notices })
    }

    /// Returns some users of each slot of the first node, and `staying` users of the other.
    async fn choose_users(&mut self, staying: usize) -> Result<(Vec<usize>, Vec<usize>)> {
        let slots = self.shop.admin.status().await?.slots.try_into()?;
        let (layout, mut by_slot) = (Layout { slots, ..Layout::default() }, BTreeMap::new());
        for user in 0..self.history.count(Entity::User) {
            let key = format!("{{{}}}", Entity::User.name(user));
            let slot = layout.place_of_key(key.as_bytes()).map(|place| place.slot);
            by_slot.entry(slot).or_insert_with(Vec::new).push(user);
        }
        let (mut probed, mut others) = (Vec::new(), Vec::new());
        for users in by_slot.values() {
            let path = format!("/v1/users/{}", Entity::User.name(users[0]));
            let state: Value = self.shop.admin.get(&path).await?;
            if state["node"] == self.shop.roost.nodes[0].name {
                // Lower numbers are busier, so this takes the slot's busiest user and colder ones.
                probed.extend(users.iter().step_by(users.len().div_ceil(PROBES_IN_A_SLOT)));
            } else {
                others.extend_from_slice(users);
            }
        }
        ensure!(!probed.is_empty() && !others.is_empty(), "a node has no users: raise --users");
        others.sort_unstable();
        Ok((probed, others.into_iter().cycle().take(staying).collect()))
    }
}

/// The events get ids, as a request that meets the death may have an unknown outcome.
async fn publish_with_retries(
    shop: &mut Shop<'_>,
    events: &[Event],
    first_id: usize,
) -> Result<()> {
    for topic in Topic::ALL {
        let own = (first_id..).zip(events).filter(|(_, event)| event.topic == topic);
        let line =
            |(id, event): (usize, &Event)| format!("{{{},\"id\":\"{id}\"}}\n", event.fields());
        let (path, lines) =
            (format!("/v1/events/{}", topic.name()), String::from_iter(own.map(line)));
        if !lines.is_empty() {
            retry("a new owner", async || shop.admin.post(&path, lines.clone()).await).await?;
        }
    }
    Ok(())
}

fn judge(section: &mut Section, deaths: &[Vec<Death>], lease: Duration) -> Result<()> {
    let seconds =
        deaths.iter().map(|own| own.iter().map(|it| it.until_fresh.as_secs_f64()).collect());
    let series = Series::each(NAMES, seconds.collect());
    let ratio = series[1].figure.ratio_to(&series[0].figure);
    section.judge("until fresh, at 10 times the history / at 1", ratio, section.target);
    let aim = Target::aim_only(Bound::AtMost(lease.as_secs_f64() + 1.0));
    for Series { name, figure, .. } in series {
        section.judge(&format!("seconds until fresh, after {name}"), figure, aim);
    }
    let (mut longest_ms, mut failed) = (0.0_f64, 0);
    for (name, own) in NAMES.iter().zip(deaths) {
        for Death { notices: Sent { count, latency, failures }, .. } in own {
            let latency = latency.summary();
            (longest_ms, failed) = (longest_ms.max(latency.max / 1e3), failed + failures.total());
            section.notes.push(latency_note(&format!("{count} notices after {name}"), &latency));
            if failures.total() > 0 {
                section.notes.push(serde_json::to_string(failures)?);
            }
        }
    }
    let case = "the longest notice of a user who stayed, ms";
    section.judge(case, Samples::of([longest_ms]), Target::under(50.0));
    section.judge("failed notices", Samples::of([failed as f64]), Target::ZERO);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::row::Row;

    #[track_caller]
    fn check(plant: fn(&mut [Death]), expected: &[&str]) {
        let death =
            |millis| Death { until_fresh: Duration::from_millis(millis), notices: Sent::default() };
        let mut deaths = [2000, 3000].map(|millis| Vec::from([millis; 3].map(death)));
        plant(&mut deaths[1]);
        let mut section = Row::Recovery.section();
        judge(&mut section, &deaths, DEFAULT_LEASE).unwrap();
        assert_eq!(section.missed(), expected);
    }

    #[test]
    fn a_slower_recovery_and_one_slow_or_failed_notice_are_caught() {
        check(|_| (), &[]);
        check(
            |long| long.iter_mut().for_each(|it| it.until_fresh += Duration::from_millis(1)),
            &["until fresh, at 10 times the history / at 1"],
        );
        check(
            |long| long[0].notices.latency.record(Duration::from_millis(50), 1),
            &["the longest notice of a user who stayed, ms"],
        );
        check(|long| long[2].notices.failures.add("503", 1), &["failed notices"]);
    }
}
