//! Takes an engine through a case, as a node would.

use std::io;
use std::sync::Arc;

use roost_jsflow::{Engine, Erased, Host, Mode, Services, Task, TaskSet, Threads, Verdict};
use roost_model::TopicName;
use serde_json::Value;

use crate::case::{Action, Case, Step};
use crate::downstream::Downstream;
use crate::outcome::{Checked, Outcome, holds};
use crate::services::{MemoryLog, RustScript, entry};

pub fn parse(text: String) -> Checked<Arc<Task>> {
    let tasks = TaskSet::parse(&[("random.jsflow".into(), text)]).map_err(|it| it.to_string())?;
    Ok(Arc::clone(&tasks.tasks()[0]))
}

pub struct Node<'c> {
    case: &'c Case,
    threads: &'c Threads,
    log: MemoryLog<'c>,
    pub engine: Engine,
    pub downstream: Downstream,
    /// It sees only the events of this partition.
    pub partition: Option<u16>,
    /// It wakes whenever something is due. Otherwise only steps move its time.
    pub has_timer: bool,
    /// It gets only the events that its task's prefilters leave.
    pub is_prefiltered: bool,
}

impl<'c> Node<'c> {
    pub fn new(case: &'c Case, task: &Arc<Task>, mode: Mode, threads: &'c Threads) -> Self {
        let (engine, log) = (Engine::new(Arc::clone(task), mode), MemoryLog::of(case, 0));
        let downstream = Downstream::default();
        let mut node = Self {
            case,
            threads,
            log,
            engine,
            downstream,
            partition: None,
            has_timer: false,
            is_prefiltered: false,
        };
        node.engine.resume_at(case.start);
        node.set_file(&case.file);
        node
    }

    fn call(&mut self, work: impl FnOnce(&mut Engine, &mut Host) -> io::Result<()>) -> Checked {
        let services = Services { log: &self.log, scripts: &RustScript, threads: self.threads };
        let mut taken = Ok(());
        let deliver = &mut |output: roost_jsflow::Output| {
            if taken.is_ok() {
                taken = self.downstream.take(&self.case.program, output);
            }
        };
        work(&mut self.engine, &mut Host { services, deliver }).map_err(|it| it.to_string())?;
        taken
    }

    fn set_file(&mut self, file: &[Value]) {
        for (input, _) in Arc::clone(self.engine.task()).stored_inputs() {
            let records = file.iter().map(|it| serde_json::from_str(&it.to_string()).unwrap());
            self.engine.set_stored(input, records.collect());
        }
    }

    fn advance(&mut self, to: i64) -> Checked {
        while let Some(due) = self.engine.next_due().filter(|due| self.has_timer && *due <= to) {
            self.downstream.nothing_expires_before(due)?;
            self.call(|engine, host| engine.advance(due, host))?;
        }
        self.call(|engine, host| engine.advance(to, host))
    }

    fn act(&mut self, step: &Step) -> Checked {
        if self.has_timer || !matches!(step.action, Action::Publish(_)) {
            self.advance(step.at)?;
        }
        match &step.action {
            Action::Wait => {}
            Action::ReplaceFile(file) => self.set_file(file),
            Action::Finish => self.call(Engine::finish_counts)?,
            Action::Publish(index) => {
                let event = &self.case.events[*index];
                let topic = TopicName::parse(event.topic).unwrap();
                let now = event.received - self.engine.task().delay_ms();
                let verdict = || self.engine.task().prefilter(&topic).evaluate(entry(event).json);
                let is_dropped = self.is_prefiltered && verdict() == Verdict::Dropped;
                if !is_dropped && self.partition.is_none_or(|own| own == event.partition) {
                    self.call(|engine, host| engine.push(&topic, entry(event), now, host))?;
                }
            }
        }
        Ok(())
    }

    /// With the rows sent since the last call.
    fn outcome_at(&mut self, now: i64) -> Checked<Outcome> {
        self.advance(now)?;
        self.downstream.nothing_expires_before(now + 1)?;
        let sent = std::mem::take(&mut self.downstream.outcome.sent);
        Ok(Outcome { sent, ..self.downstream.outcome.clone() })
    }

    pub fn step(&mut self, step: &Step) -> Checked<Outcome> {
        self.act(step)?;
        self.outcome_at(step.at)
    }

    pub fn set_mode(&mut self, mode: Mode) -> Checked {
        self.call(|engine, host| engine.set_mode(mode, host))
    }

    /// A new engine replays `past`, of which the log has lost the first `trimmed` events.
    pub fn move_slot(
        &mut self,
        past: &[Step],
        mode: Mode,
        resume_at: i64,
        trimmed: usize,
    ) -> Checked<Outcome> {
        let (case, now) = (self.case, self.engine.now());
        self.engine = Engine::new(Arc::clone(self.engine.task()), mode);
        self.log = MemoryLog::of(case, trimmed);
        self.downstream.change_engine();
        self.engine.resume_at(resume_at);
        self.set_file(&case.file);
        for event in &case.events[..trimmed] {
            let topic = TopicName::parse(event.topic).unwrap();
            self.engine.skip_through(&topic, event.partition, event.offset);
        }
        for step in past {
            match step.action {
                Action::Wait => {}
                Action::Publish(index) if index < trimmed => {}
                _ => self.act(step)?,
            }
        }
        let outcome = self.outcome_at(now)?;
        self.downstream.has_again_all_since(resume_at).map(|()| outcome)
    }

    fn restore(&mut self, snapshot: &[u8], erased: Erased) -> Checked {
        self.engine = Engine::new(Arc::clone(self.engine.task()), Mode::Stream);
        self.engine.restore(snapshot, erased).map_err(|it| it.to_string())?;
        self.set_file(&self.case.file);
        Ok(())
    }

    /// A new engine starts from a snapshot of the first `done` steps of `past`, and replays the rest.
    pub fn recover(
        &mut self,
        snapshot: &[u8],
        past: &[Step],
        done: usize,
        resume_at: i64,
    ) -> Checked<Outcome> {
        let (now, mut known) = (self.engine.now(), Vec::new());
        self.restore(snapshot, None)?;
        let task = Arc::clone(self.engine.task());
        let probe = std::mem::replace(&mut self.engine, Engine::new(task, Mode::Stream));
        probe.retire(&mut |output| {
            if let roost_jsflow::Output::Keyed { sink, name, .. } = output {
                known.push((sink, name.to_owned()));
            }
        });
        self.downstream.restore_engine(|key| known.contains(key));
        self.restore(snapshot, None)?;
        let events = past[..done].iter().filter(|it| matches!(it.action, Action::Publish(_)));
        self.log.trim_for(&self.engine, self.case, events.count());
        self.engine.resume_at(resume_at);
        past[done..].iter().try_for_each(|step| self.act(step))?;
        self.outcome_at(now)
    }

    pub fn erase(&mut self, is_erased: &dyn Fn(u64) -> bool) -> Checked {
        let now = self.engine.now();
        self.restore(&self.engine.snapshot(Vec::new()), Some(is_erased))?;
        self.downstream = Downstream::default();
        self.downstream.restore_engine(|_| false);
        self.engine.resume_at(now);
        self.advance(now)
    }

    /// Checks that it has come to rest and leaves nothing behind.
    pub fn retire(mut self) -> Checked<Downstream> {
        let program = &self.case.program;
        let is_at_rest = self.engine.next_due().is_none() || !program.has_windows();
        holds(is_at_rest, "something is due after all windows have emptied")?;
        let mut taken = Vec::new();
        self.engine.retire(&mut |output| taken.push(self.downstream.take(program, output)));
        taken.into_iter().collect::<Checked>()?;
        holds(self.downstream.outcome.store.is_empty(), "a retired task left a value")?;
        Ok(self.downstream)
    }
}
