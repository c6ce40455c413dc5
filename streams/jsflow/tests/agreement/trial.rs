//! The ways of running one case, each of which must give the reference's result.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use roost_jsflow::{Mode, Task, Threads};

use crate::case::{Action, Case, PARTITIONS, Step};
use crate::checkpoints::save_whole;
use crate::node::{Node, parse};
use crate::outcome::{Checked, Outcome, Sent, same};
use crate::program::Input;
use crate::reference::{self, Expected};

const MODES: [Mode; 2] = [Mode::Stream, Mode::Batch];

static THREADS: LazyLock<[Threads; 2]> =
    LazyLock::new(|| [1, 2].map(|count| Threads::new(count, || {}).unwrap()));

/// How many records failed, and the ids and reasons of those set aside.
type Failures = (u64, Vec<(String, String)>);

pub struct Trial {
    pub case: Case,
    pub task: Arc<Task>,
    pub expected: Expected,
}

impl Trial {
    pub fn new(case: Case) -> Checked<Self> {
        let task = parse(case.program.to_string())?;
        Ok(Self { task, expected: reference::evaluate(&case), case })
    }

    /// Pairs each step with the outcome that the reference has after it.
    pub fn steps(&self) -> impl Iterator<Item = (&Step, &Outcome)> {
        self.case.steps.iter().zip(&self.expected.outcomes)
    }

    /// `between` runs after each step, and gets its index.
    pub fn run(
        &self,
        mut node: Node,
        mut between: impl FnMut(&mut Node, usize) -> Checked,
    ) -> Checked<Failures> {
        for (index, (step, expected)) in self.steps().enumerate() {
            let checked = node.step(step).and_then(|outcome| outcome.agrees_with(expected));
            let checked = checked.and_then(|()| between(&mut node, index));
            checked.map_err(|it| format!("step {index}: {it}"))?;
        }
        let failed = node.engine.measures().counts.failed;
        let mut set_aside = node.retire()?.set_aside;
        set_aside.sort();
        Ok((failed, set_aside))
    }

    pub fn node(&self, mode: Mode, random: &mut Rng) -> Node<'_> {
        let mut node =
            Node::new(&self.case, &self.task, mode, &THREADS[usize::from(random.u8(..4) == 0)]);
        node.has_timer = random.bool();
        node
    }

    pub fn straight(&self, mode: Mode, threads: usize) -> Checked<Failures> {
        let mut node = Node::new(&self.case, &self.task, mode, &THREADS[threads - 1]);
        node.has_timer = mode == Mode::Stream;
        let last = self.case.steps.len() - 1;
        self.run(node, |node, index| match index == last {
            true => {
                let counted = node.engine.measures().counts.late as usize;
                same("the count of late events", counted, self.expected.outcomes[index].late)
            }
            false => Ok(()),
        })
    }

    pub fn with_switches(&self, random: &mut Rng) -> Checked<Failures> {
        self.run(self.node(random.choice(MODES).unwrap(), random), |node, _| {
            MODES.get(random.usize(..8)).map_or(Ok(()), |mode| node.set_mode(*mode))
        })
    }

    pub fn with_moves(&self, random: &mut Rng) -> Checked<Failures> {
        let case = &self.case;
        let moves = [(); 2].map(|()| random.usize(..case.steps.len() - 7));
        let node = self.node(random.choice(MODES).unwrap(), random);
        self.run(node, |node, index| {
            if !moves.contains(&index) {
                return Ok(());
            }
            let (now, earlier) =
                (case.steps[index].at, case.steps[random.usize(index / 2..=index)].at);
            let times = [now, now, earlier, random.i64(earlier..=now), case.start];
            // A task without windows fires whenever it starts.
            let resume_at =
                if case.program.has_windows() { random.choice(times).unwrap() } else { case.start };
            let trimmed = if random.bool() { self.unneeded_at(resume_at) } else { 0 };
            let mode = random.choice(MODES).unwrap();
            let expected = Outcome { sent: Vec::new(), ..self.expected.outcomes[index].clone() };
            let outcome = node.move_slot(&case.steps[..=index], mode, resume_at, trimmed);
            outcome.and_then(|outcome| outcome.agrees_with(&expected)).map_err(|cause| {
                format!("moved to {mode:?} at {resume_at} without {trimmed} events: {cause}")
            })
        })
    }

    /// The longest front of the log that no result from `time` on depends on.
    fn unneeded_at(&self, time: i64) -> usize {
        let (program, needed_until) = (&self.case.program, &self.expected.needed_until);
        let horizon = time - program.intervals().max().unwrap_or(0);
        let most = needed_until.iter().take_while(|until| **until < horizon).count();
        // Part of a session would end at another time than the whole.
        let splits_session = |count: usize| {
            let next = self.case.events.get(count).map(|event| event.received - program.delay());
            program.has(|input| matches!(input, Input::Session { .. }))
                && next.is_some_and(|next| needed_until[..count].iter().any(|until| *until > next))
        };
        (0..=most).rfind(|count| !splits_session(*count)).unwrap_or(0)
    }

    /// A late event shows at the next firing, which another user's event may bring about.
    pub fn can_be_spread(&self) -> bool {
        let program = &self.case.program;
        let is_mixed = program.has(Input::is_every_event) && program.intervals().next().is_some();
        let waits_for_others = !self.case.is_punctual && (is_mixed || program.lateness() > 0);
        self.task.needs_one_node().is_none() && !waits_for_others
    }

    /// Each partition has an engine of its own.
    pub fn spread(&self, random: &mut Rng) -> Checked {
        let mut nodes = Vec::from_iter((0..PARTITIONS).map(|partition| {
            let mut node = self.node(random.choice(MODES).unwrap(), random);
            node.partition = Some(partition);
            node
        }));
        let in_any_order = |sent: &mut Vec<Sent>| sent.sort_by_cached_key(|it| format!("{it:?}"));
        for (index, (step, expected)) in self.steps().enumerate() {
            let (mut all, mut expected) = (Outcome::default(), expected.clone());
            for node in &mut nodes {
                let own = node.step(step)?;
                all.sent.extend(own.sent);
                all.late += own.late;
                for (key, value) in own.store {
                    same("a value that two engines keep", all.store.insert(key, value), None)?;
                }
            }
            in_any_order(&mut all.sent);
            in_any_order(&mut expected.sent);
            all.agrees_with(&expected).map_err(|cause| format!("step {index}: {cause}"))?;
        }
        Ok(())
    }

    /// A dropped event that is late is not counted as that.
    pub fn prefiltered(&self, random: &mut Rng) -> Checked {
        let mut node = self.node(random.choice(MODES).unwrap(), random);
        node.is_prefiltered = true;
        self.steps().try_for_each(|(step, expected)| {
            Outcome { late: expected.late, ..node.step(step)? }.agrees_with(expected)
        })
    }

    pub fn in_every_way(&self, random: &mut Rng) -> Checked {
        let named = |way: &'static str| move |cause| format!("{way}, {cause}");
        let as_stream = self.straight(Mode::Stream, 1).map_err(named("as stream"))?;
        if self.task.needs_stream().is_none() {
            let as_batch =
                self.straight(Mode::Batch, random.usize(1..=2)).map_err(named("as batch"))?;
            same_failures(&as_batch, &as_stream).map_err(named("as batch"))?;
            let switched = self.with_switches(random).map_err(named("with switches"))?;
            same_failures(&switched, &as_stream).map_err(named("with switches"))?;
        }
        let moved = self.with_moves(random).map_err(named("with moves"))?;
        same("records that a move did not set aside", only_in(&as_stream, &moved), Vec::new())?;
        self.prefiltered(random).map_err(named("filtered at its sources"))?;
        if self.has_fixed_files() {
            self.with_checkpoints(random, save_whole).map_err(named("with checkpoints"))?;
        }
        if self.is_per_user() {
            self.user_by_user(random).map_err(named("user by user"))?;
        }
        if self.can_be_spread() {
            self.with_an_erasure(random).map_err(named("with an erasure"))?;
            self.spread(random).map_err(named("spread over nodes"))?;
        }
        Ok(())
    }
}

fn only_in<'f>(own: &'f Failures, other: &Failures) -> Vec<&'f (String, String)> {
    own.1.iter().filter(|it| other.1.binary_search(it).is_err()).collect()
}

pub fn same_failures(found: &Failures, expected: &Failures) -> Checked {
    same("records set aside by one alone", only_in(found, expected), only_in(expected, found))?;
    let counts = |(failed, set_aside): &Failures| (*failed, set_aside.len());
    same("failures, and records set aside", counts(found), counts(expected))
}

/// The program and its history, for a failure's message.
pub fn describe(case: &Case) -> String {
    let steps = case.steps.iter().enumerate().map(|(index, step)| match &step.action {
        Action::Publish(event) => {
            let event = &case.events[*event];
            format!("\n{index} at {}: {}/{} {}", step.at, event.topic, event.partition, event.json)
        }
        action => format!("\n{index} at {}: {action:?}", step.at),
    });
    let (program, start, file) = (&case.program, case.start, &case.file);
    format!("{program}\nstart at {start} with {file:?}{}", String::from_iter(steps))
}
