//! A worker's JavaScript while it lives: calls go in, and what they emit is published.

use std::collections::BTreeMap;

use roost_config::Settings;
use roost_model::{Event, Slot, random_u64};
use roost_sandbox::{Call, Emitted, Failure, Hook, Limits, WorkerProcess};

use super::instance::Instance;

pub(crate) fn limits(settings: &Settings) -> Limits {
    Limits { memory_bytes: settings.flow.worker_memory, time: settings.flow.worker_time }
}

/// Why the JavaScript must start again.
pub(super) struct Crash {
    /// It holds no user's values, so it may go to the node's log.
    pub cause: String,
    pub detail: String,
    /// Otherwise any call of the batch that is left may be the cause.
    pub is_of_next_call: bool,
}

impl Crash {
    fn of(hook: &str, failure: Failure, is_of_next_call: bool) -> Self {
        let cause = failure.cause.replace("the function", hook);
        Self { cause, detail: failure.detail, is_of_next_call }
    }
}

/// How many calls are done with, their events published.
pub(super) type Outcome = (usize, Option<Crash>);

pub(super) struct Script<'r> {
    instance: &'r Instance,
    process: WorkerProcess,
}

impl<'r> Script<'r> {
    /// Loads the file, and runs `init` and `start`.
    pub fn start(instance: &'r Instance) -> Result<Self, Crash> {
        let (context, spec) = (&instance.host.context, &instance.worker.spec);
        let process = context.sandbox.start_worker(limits(context.node.settings()));
        let mut process = process.map_err(|error| {
            let cause = format!("cannot start the process for JavaScript: {error}");
            Crash { cause, detail: String::new(), is_of_next_call: false }
        })?;
        *instance.worker.process_id.lock() = Some(process.id());
        let loaded =
            process.load(&spec.text, spec.outputs.iter().map(|it| it.schema.clone()).collect());
        let (_, printed) = loaded.map_err(|failure| Crash::of("the file", failure, false))?;
        printed.into_iter().for_each(|line| instance.note(line));
        let mut script = Self { instance, process };
        [Hook::Init, Hook::Start].into_iter().try_for_each(|hook| script.call_hook(hook))?;
        Ok(script)
    }

    pub fn call_hook(&mut self, hook: Hook) -> Result<(), Crash> {
        self.call(vec![Call { hook, time_ms: self.instance.now_ms() as i64 }]).1.map_or(Ok(()), Err)
    }

    /// They are all of one hook. If the worker must stop before it can publish, none counts as done.
    pub fn call(&mut self, calls: Vec<Call>) -> Outcome {
        let hook = calls.first().map_or("", |call| call.hook.name());
        let causes = Vec::from_iter(calls.iter().map(|call| match &call.hook {
            Hook::Result { id, .. } => (id.clone(), call.time_ms),
            _ => (format!("{:016x}", random_u64()), call.time_ms),
        }));
        let progress = self.process.call(calls);
        progress.printed.into_iter().for_each(|line| self.instance.note(line));
        let crash =
            progress.failure.map(|failure| Crash::of(hook, failure, progress.is_cause_known));
        match self.publish(progress.emitted, &causes) {
            true => (progress.completed, crash),
            false => (0, crash.map(|crash| Crash { is_of_next_call: false, ..crash })),
        }
    }

    /// `causes` has each call's id and time. A repeat of a call gives its events the same ids and
    /// slots, so their topics drop them.
    fn publish(&self, emitted: Vec<Emitted>, causes: &[(String, i64)]) -> bool {
        let (layout, outputs) =
            (self.instance.host.context.node.layout(), &self.instance.worker.spec.outputs);
        let mut by_stream = BTreeMap::<_, Vec<(Slot, Event)>>::new();
        let (mut numbers, count) = (vec![0; causes.len()], emitted.len());
        for Emitted { call, stream, event } in emitted {
            let Some((cause, time_ms)) = causes.get(call) else { continue };
            let Some(output) = outputs.get(stream) else { continue };
            numbers[call] += 1;
            let slot =
                event.slot_in(layout).unwrap_or_else(|| self.instance.output_slot_at(*time_ms));
            let id = event.id.clone().or_else(|| Some(format!("{cause}-{}", numbers[call])));
            by_stream.entry(&output.schema.topic).or_default().push((slot, Event { id, ..event }));
        }
        let is_published =
            by_stream.into_iter().all(|(topic, events)| self.instance.publish(topic, events));
        self.instance.worker.status.lock().emitted += if is_published { count as u64 } else { 0 };
        is_published
    }
}
