//! The ways of running a case that rest on stored state, and not on the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use roost_host::checkpoint::Head;
use roost_jsflow::{Engine, Host, Mode, Output, Services, Threads};
use roost_model::TopicName;

use crate::case::{Action, Case, Step};
use crate::checkpoints::{Checkpoints, Save, save_whole};
use crate::downstream::Downstream;
use crate::node::Node;
use crate::outcome::{Checked, Outcome, Sent, same};
use crate::program::{Input, Sink};
use crate::services::entry;
use crate::trial::Trial;

impl Trial {
    /// A restored engine reads a file as it is by then.
    pub fn has_fixed_files(&self) -> bool {
        !self.case.program.has(|input| matches!(input, Input::Read { interval: Some(_) }))
            && self.case.program.has_windows()
    }

    /// Engines crash, and the next goes on from the last checkpoint with all before that trimmed.
    /// Some crash between the parts of a checkpoint.
    pub fn with_checkpoints(&self, random: &mut Rng, save: Save) -> Checked {
        let (case, checkpoints, mut saved_at) = (&self.case, Checkpoints::new(), None);
        let mode = random.choice([Mode::Stream, Mode::Stream, Mode::Batch]).unwrap();
        let node = self.node(mode, random);
        let between = |node: &mut Node, index: usize| {
            // A window by count pretends at the last step, and a task is never restored after that.
            if index + 1 == case.steps.len() {
                return Ok(());
            }
            let (saves, crashes) = (random.u8(..4) == 0, random.u8(..4) == 0);
            if saves {
                let writes = save(&node.engine, &mut checkpoints.head()?.unwrap_or_default());
                let landed = if crashes { random.usize(1..=writes.len()) } else { writes.len() };
                checkpoints.put(&writes[..landed])?;
                if landed == writes.len() {
                    saved_at = Some(index);
                }
            }
            let Some(at) = saved_at.filter(|_| crashes) else {
                return Ok(());
            };
            let snapshot = checkpoints.snapshot(&checkpoints.head()?.ok_or("the head is gone")?)?;
            let (since, now) = (case.steps[at].at, case.steps[index].at);
            let resume_at = random.choice([since, now, now - (now - since) / 2]).unwrap();
            let expected = Outcome { sent: Vec::new(), ..self.expected.outcomes[index].clone() };
            let outcome = node.recover(&snapshot, &case.steps[..=index], at + 1, resume_at);
            let checked = outcome.and_then(|outcome| outcome.agrees_with(&expected));
            checked.map_err(|cause| format!("restored from step {at}: {cause}"))
        };
        self.run(node, between).map(drop)
    }

    pub fn is_per_user(&self) -> bool {
        self.task.is_immediate() && self.task.needs_one_node().is_none()
    }

    /// Each user has an engine that mostly lies in bytes. An evicted one misses its expiries.
    pub fn user_by_user(&self, random: &mut Rng) -> Checked {
        let mut users = BTreeMap::<u16, User>::new();
        let (mut sent, mut expected_sent) = (Vec::new(), Vec::new());
        for (index, (step, expected)) in self.steps().enumerate() {
            if let Action::Publish(event) = step.action {
                let event = &self.case.events[event];
                let (user, topic) = (users.entry(event.partition).or_default(), event.topic);
                user.wake(self, random, |engine, host| {
                    engine.push(&TopicName::parse(topic).unwrap(), entry(event), step.at, host)?;
                    engine.refresh(step.at, host)
                })?;
            }
            expected_sent.extend(expected.sent.iter().cloned());
            if random.u8(..3) > 0 && index + 1 < self.case.steps.len() {
                continue;
            }
            let mut all = Outcome::default();
            for user in users.values_mut() {
                user.wake(self, random, |engine, host| engine.refresh(step.at, host))?;
                sent.append(&mut user.downstream.outcome.sent);
                all.store.extend(user.downstream.outcome.store.clone());
            }
            let in_any_order = |sent: &mut Vec<Sent>| {
                sent.sort_by_cached_key(|it| format!("{it:?}"));
                std::mem::take(sent)
            };
            let store = expected.store.clone();
            all.sent = in_any_order(&mut sent);
            let expected =
                Outcome { sent: in_any_order(&mut expected_sent), store, ..Outcome::default() };
            all.agrees_with(&expected).map_err(|cause| format!("step {index}: {cause}"))?;
        }
        Ok(())
    }

    /// Restoring without a user gives the features of a history that never had them.
    pub fn with_an_erasure(&self, random: &mut Rng) -> Checked {
        let (case, threads) = (&self.case, Threads::default());
        let (erased, at) = (random.u16(..3), random.usize(..case.steps.len() - 7));
        let is_theirs = |step: &Step| matches!(step.action, Action::Publish(event) if case.events[event].partition == erased);
        let [mut all, mut others] =
            [(); 2].map(|()| Node::new(case, &self.task, Mode::Stream, &threads));
        for (index, step) in case.steps.iter().enumerate() {
            let wait = Step { at: step.at, action: Action::Wait };
            let expected =
                others.step(if index <= at && is_theirs(step) { &wait } else { step })?;
            let found = all.step(step)?;
            if index == at {
                all.erase(&|user| user == u64::from(erased) + 1)?;
            } else if index > at {
                same("features after an erasure", found.store, expected.store)?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct User {
    engine: Option<Engine>,
    state: Option<Vec<u8>>,
    downstream: Downstream,
}

impl User {
    fn wake(
        &mut self,
        trial: &Trial,
        random: &mut Rng,
        work: impl FnOnce(&mut Engine, &mut Host) -> std::io::Result<()>,
    ) -> Checked {
        if self.engine.is_none() {
            let engine = self.engine.insert(Engine::for_one_user(Arc::clone(&trial.task)));
            let restored = self.state.iter().try_for_each(|state| engine.restore(state, None));
            restored.map_err(|it| it.to_string())?;
            // As on a node, a feature that a new engine does not send is removed.
            self.downstream.change_engine();
        }
        let (engine, mut taken) = (self.engine.as_mut().unwrap(), Vec::new());
        let deliver =
            &mut |output: Output| taken.push(self.downstream.take(&trial.case.program, output));
        let worked = work(engine, &mut Host { services: Services::none(), deliver });
        worked.map_err(|it| it.to_string())?;
        if let Some(engine) = self.engine.take_if(|_| random.u8(..3) > 0) {
            self.state = Some(engine.snapshot(Vec::new()));
        }
        taken.into_iter().collect()
    }
}

fn trials_that_catch(fault: Save) -> usize {
    let trials = (0..40).map(|seed| Trial::new(Case::of_seed(seed)).unwrap());
    let is_fit = |it: &Trial| it.has_fixed_files() && it.case.program.outputs[0].1 != Sink::Write;
    let catches = |it: &Trial| it.with_checkpoints(&mut Rng::with_seed(1), fault).is_err();
    trials.filter(is_fit).filter(catches).count()
}

#[test]
fn a_checkpoint_that_has_lost_its_windows_is_caught() {
    let emptied = |engine: &Engine, head: &mut Head| {
        let mut empty = Engine::new(Arc::clone(engine.task()), engine.mode());
        let host = &mut Host { services: Services::none(), deliver: &mut |_| {} };
        let _ = empty.advance(engine.now(), host);
        save_whole(&empty, head)
    };
    assert!(trials_that_catch(emptied) >= 15);
}

#[test]
fn a_head_that_is_written_before_its_parts_is_caught() {
    let head_first = |engine: &Engine, head: &mut Head| {
        let mut writes = save_whole(engine, head);
        writes.rotate_right(1);
        writes
    };
    assert!(trials_that_catch(head_first) >= 15);
}
