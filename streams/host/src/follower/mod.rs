//! Runs the tasks that are not immediate, one at a time, and chooses their modes.

mod backfill;
mod delivery;
mod followed;
mod forget;
mod lease;
mod log;
mod marks;
mod outlet;
mod runner;
mod stage;
mod supply;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use roost_http::give_way_to_serving;
use roost_jsflow::{Candidate, Estimate, Mode, choose};

use self::followed::Followed;
pub(super) use self::runner::SETTLE_MS;
pub(super) use self::stage::Stage;
use super::context::Context;
use super::registry::{Deployment, Placement};

const TURN_EVERY: Duration = Duration::from_millis(50);
const LOOK_FOR_TASKS_EVERY: Duration = Duration::from_millis(250);
const CHOOSE_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Follower {
    context: Arc<Context>,
    followed: Vec<Followed>,
    choice_due: Duration,
    is_over_budget: bool,
}

impl Follower {
    /// It runs until the process ends. What it has not sent by then, a replay sends.
    pub fn start(context: Arc<Context>) -> io::Result<()> {
        let follower = Self {
            context,
            followed: Vec::new(),
            choice_due: Duration::ZERO,
            is_over_budget: false,
        };
        std::thread::Builder::new().name("follower".into()).spawn(|| follower.run()).map(drop)
    }

    fn run(mut self) {
        give_way_to_serving();
        loop {
            let deployment = self.context.registry.current();
            self.follow_registry(&deployment);
            let open = self.context.node.open_slots();
            self.followed
                .iter_mut()
                .for_each(|followed| followed.follow_slots(&self.context, &open));
            let is_any_new =
                self.followed.iter().any(|followed| followed.is_here() && followed.mode.is_none());
            if is_any_new || self.choice_due <= self.context.node.clock().elapsed() {
                self.choose_modes(&deployment);
            }
            let turns = self.followed.iter_mut().map(|followed| followed.take_turn(&self.context));
            if turns.filter(|has_more| *has_more).count() == 0 {
                std::thread::sleep(if self.followed.is_empty() {
                    LOOK_FOR_TASKS_EVERY
                } else {
                    TURN_EVERY
                });
            }
        }
    }

    /// An edited task's features stay until its new version has caught up. A removed one's go.
    fn follow_registry(&mut self, deployment: &Deployment) {
        let gone = self.followed.extract_if(.., |followed| !deployment.holds(&followed.deployed));
        let mut retired: BTreeMap<_, _> = gone
            .map(|old| (old.deployed.task.name().to_owned(), old.retire(&self.context)))
            .collect();
        for deployed in deployment.tasks.values().filter(|it| it.placement != Placement::Immediate)
        {
            if self.followed.iter().all(|followed| !Arc::ptr_eq(&followed.deployed, deployed)) {
                let inherited = retired.remove(deployed.task.name()).unwrap_or_default();
                self.followed.push(Followed::new(&self.context, deployed.clone(), inherited));
            }
        }
        for (tenure, removals) in deployment.only_removed(retired) {
            self.context.remove_keys(removals, tenure);
        }
    }

    /// The immediate tasks have no choice, but they take their part of the budget.
    fn choose_modes(&mut self, deployment: &Deployment) {
        let (context, settings) = (&self.context, self.context.node.settings());
        self.choice_due = context.node.clock().elapsed() + CHOOSE_EVERY;
        let mut here =
            Vec::from_iter(self.followed.iter_mut().filter(|followed| followed.is_here()));
        let immediate = deployment.tasks.values().filter(|it| it.placement == Placement::Immediate);
        let outlooks =
            (here.iter_mut().map(|it| (it.deployed.task.clone(), it.outlook(context), it.mode)))
                .chain(immediate.map(|it| {
                    (it.task.clone(), it.status.lock().measures.clone(), Some(Mode::Stream))
                }));
        let threads = settings.flow.thread_count();
        let estimates =
            Vec::from_iter(outlooks.map(|(task, measures, mode)| {
                (Estimate::of(&task, &measures, threads), task, mode)
            }));
        let candidates = estimates.iter().map(|(estimate, task, current)| Candidate {
            task,
            estimate,
            current: *current,
        });
        let chosen = choose(&Vec::from_iter(candidates), settings.flow.memory);
        if let (Err(refusal), false) =
            (&chosen, std::mem::replace(&mut self.is_over_budget, chosen.is_err()))
        {
            tracing::warn!("{refusal}");
        }
        let mut choices =
            Vec::from_iter(here.into_iter().zip(chosen.unwrap_or_else(|refusal| refusal.choices)));
        // Those that become batch make room for the others.
        choices.sort_by_key(|(_, choice)| choice.mode == Mode::Stream);
        choices.into_iter().for_each(|(followed, choice)| followed.obey(context, choice));
    }
}
