//! Which immediate tasks run: those of the deployment, but for any that has passed `flow.memory`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use roost_jsflow::{Decoder, Measures};

use crate::deployment::Deployed;
use crate::immediate::slot::Running;
use crate::immediate::slots::Slots;
use crate::immediate::task::UserTask;
use crate::registry::TaskRegistry;
use crate::suspension::Suspension;

#[derive(Default)]
pub(super) struct Tasks {
    suspended: Vec<(Arc<Deployed>, Suspension)>,
}

impl Tasks {
    /// Returns the same `Arc` until something has changed.
    pub fn follow(&mut self, registry: &TaskRegistry, slots: &Slots) -> Arc<Running> {
        let (deployment, old) = (registry.current(), slots.running.lock().clone());
        let (now, was_suspended) = (registry.node.clock().elapsed(), self.suspended.len());
        self.suspended.retain(|(deployed, it)| deployment.holds(deployed) && !it.is_over(now));
        let mut has_changed = self.suspended.len() < was_suspended;
        for task in old.tasks.iter().filter(|task| deployment.holds(&task.deployed)) {
            // Its lanes go, and it starts again from their checkpoints. Its stored features stay.
            let Err(cause) = task.account.check() else { continue };
            let suspension = Suspension::new(task.plan().name(), cause, now);
            let mut status = task.deployed.status.lock();
            (status.error, status.is_caught_up) = (Some(suspension.message.clone()), false);
            (status.measures, status.held_bytes) = (Measures::default(), Some(0));
            self.suspended.push((task.deployed.clone(), suspension));
            has_changed = true;
        }
        if !has_changed && Arc::ptr_eq(&deployment, &old.deployment) {
            return old;
        }
        let is_suspended = |it| self.suspended.iter().any(|(own, _)| Arc::ptr_eq(own, it));
        let wanted = deployment.tasks.values().filter(|it| it.is_immediate() && !is_suspended(it));
        let tasks = Vec::from_iter(wanted.map(|deployed| {
            let kept = old.tasks.iter().find(|task| Arc::ptr_eq(&task.deployed, deployed));
            kept.cloned().unwrap_or_else(|| UserTask::start(deployed, registry))
        }));
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for task in &tasks {
            task.neighbours.store(tasks.len(), Relaxed);
            for topic in &task.deployed.topics {
                readers.entry(topic.clone()).or_default().push(&**task.plan());
            }
        }
        let shared = readers.into_iter().filter(|(_, tasks)| tasks.len() > 1);
        let decoders =
            shared.map(|(topic, tasks)| (topic.clone(), Decoder::new(&topic, tasks.into_iter())));
        let running =
            Arc::new(Running { decoders: decoders.collect(), deployment, tasks, is_known: true });
        *slots.running.lock() = running.clone();
        running
    }
}
