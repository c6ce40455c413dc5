//! Runs the tasks that are not immediate, one at a time, and chooses their modes.

mod backfill;
mod checkpoints;
mod delivery;
mod erased;
mod expiry;
mod log;
mod runner;
mod stage;
mod supply;
mod task;
mod watermarks;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use roost_http::give_way_to_serving;
use roost_jsflow::{Candidate, Mode, choose};

pub(super) use self::runner::settled_ms;
pub(super) use self::stage::Stage;
use self::task::FollowedTask;
use super::context::Context;
use super::deployment::Deployment;
use super::traffic::Samples;

const TURN_EVERY: Duration = Duration::from_millis(50);
const POLL_FOR_TASKS_EVERY: Duration = Duration::from_millis(250);
const CHOOSE_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Follower {
    context: Arc<Context>,
    followed: Vec<FollowedTask>,
    choice_due: Duration,
    is_over_budget: bool,
}

impl Follower {
    /// It runs until the process ends. What it has not sent by then, a replay sends.
    pub fn start(context: Arc<Context>) -> io::Result<()> {
        let (followed, choice_due) = Default::default();
        let follower = Self { context, followed, choice_due, is_over_budget: false };
        std::thread::Builder::new().name("follower".into()).spawn(|| follower.run()).map(drop)
    }

    fn run(mut self) {
        give_way_to_serving();
        loop {
            let deployment = self.context.registry.current();
            self.follow_registry(&deployment);
            let open = self.context.node.open_slots();
            self.followed.iter_mut().for_each(|it| it.follow_slots(&self.context, &open));
            let is_any_new =
                self.followed.iter().any(|followed| followed.is_here() && followed.mode.is_none());
            if is_any_new || self.choice_due <= self.context.node.clock().elapsed() {
                self.choose_modes();
            }
            let turns = self.followed.iter_mut().map(|followed| followed.take_turn(&self.context));
            if turns.filter(|has_more| *has_more).count() == 0 {
                let is_idle = self.followed.is_empty();
                std::thread::sleep(if is_idle { POLL_FOR_TASKS_EVERY } else { TURN_EVERY });
            }
        }
    }

    /// An edited task's features stay until its new version has caught up. A removed one's go.
    fn follow_registry(&mut self, deployment: &Deployment) {
        let gone = self.followed.extract_if(.., |followed| !deployment.holds(&followed.deployed));
        let retire =
            |old: FollowedTask| (old.deployed.task.name().into(), old.retire(&self.context));
        let mut retired = BTreeMap::from_iter(gone.map(retire));
        for deployed in deployment.tasks.values().filter(|it| !it.is_immediate()) {
            if self.followed.iter().all(|followed| !Arc::ptr_eq(&followed.deployed, deployed)) {
                let inherited = retired.remove(deployed.task.name()).unwrap_or_default();
                self.followed.push(FollowedTask::new(&self.context, deployed.clone(), inherited));
            }
        }
        for (tenure, removals) in deployment.only_removed(retired) {
            self.context.remove_keys(removals, tenure);
        }
    }

    fn choose_modes(&mut self) {
        let (context, settings) = (&self.context, self.context.node.settings());
        self.choice_due = context.node.clock().elapsed() + CHOOSE_EVERY;
        let mut here =
            Vec::from_iter(self.followed.iter_mut().filter(|followed| followed.is_here()));
        let mut samples = Samples::default();
        let estimates = Vec::from_iter(here.iter_mut().map(|it| {
            let measures = it.expected_measures(context, &mut samples);
            let estimate = it.deployed.estimate(&measures, settings.flow.thread_count());
            (estimate, it.deployed.task.clone(), it.mode)
        }));
        let candidates = estimates.iter().map(|&(ref estimate, ref task, current)| Candidate {
            task,
            estimate,
            current,
        });
        let chosen = choose(&Vec::from_iter(candidates), settings.flow.memory);
        let was_over_budget = std::mem::replace(&mut self.is_over_budget, chosen.is_err());
        if let (Err(refusal), false) = (&chosen, was_over_budget) {
            tracing::warn!("{refusal}");
        }
        let mut choices =
            Vec::from_iter(here.into_iter().zip(chosen.unwrap_or_else(|refusal| refusal.choices)));
        // Those that become batch make room for the others.
        choices.sort_by_key(|(_, choice)| choice.mode == Mode::Stream);
        choices.into_iter().for_each(|(followed, choice)| followed.apply_choice(context, choice));
    }
}
