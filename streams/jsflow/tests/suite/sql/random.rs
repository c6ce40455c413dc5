//! Random queries give what their definition says: whole, filtered at the source, and resumed.

use std::collections::BTreeSet;

use fastrand::Rng;
use roost_jsflow::{Engine, Entry, Host, Mode, Output, Services, Verdict};

use crate::{first_task, topic};

const TOPICS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy)]
struct Event {
    topic: usize,
    time: i64,
    n: i64,
}

struct Source {
    topic: usize,
    range: i64,
    least: i64,
    equals_previous: bool,
}

struct Case {
    masters: Vec<usize>,
    sources: Vec<Source>,
    events: Vec<Event>,
}

/// When it was returned, and each source's event by its number.
type Rows = BTreeSet<(i64, Vec<usize>)>;

impl Case {
    fn of_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let masters = Vec::from_iter((0..random.usize(1..3)).map(|_| random.usize(..3)));
        let sources = Vec::from_iter((0..random.usize(1..4)).map(|at| Source {
            topic: random.usize(..3),
            range: random.i64(0..12),
            least: random.i64(0..3),
            equals_previous: at > 0 && random.bool(),
        }));
        let mut time = 0;
        let events = (0..40).map(|_| {
            time += random.i64(0..4);
            Event { topic: random.usize(..3), time, n: random.i64(0..4) }
        });
        Self { masters, sources, events: events.collect() }
    }

    fn text(&self) -> String {
        let list = |show: &dyn Fn(usize, &Source) -> String, between| {
            Vec::from_iter(self.sources.iter().enumerate().map(|(at, it)| show(at, it)))
                .join(between)
        };
        let condition = |at: usize, it: &Source| match it.equals_previous {
            true => format!("s{at}.n >= {} AND s{at}.n = s{}.n", it.least, at - 1),
            false => format!("s{at}.n >= {}", it.least),
        };
        format!(
            "MASTER {} SELECT {} FROM {} WHERE {} DELAY 0 ms",
            Vec::from_iter(self.masters.iter().map(|it| TOPICS[*it])).join(", "),
            list(&|at, _| format!("s{at}.number AS e{at}"), ", "),
            list(&|at, it| format!("{}[{}ms] s{at}", TOPICS[it.topic], it.range), ", "),
            list(&condition, " AND "),
        )
    }

    /// `slack` is 0, or else plants a fault.
    fn by_definition(&self, slack: i64) -> Rows {
        let (mut rows, mut returned) = (Rows::new(), BTreeSet::new());
        for master in self.events.iter().filter(|it| self.masters.contains(&it.topic)) {
            let mut combinations = vec![Vec::new()];
            for source in &self.sources {
                let window = master.time - source.range + slack..=master.time;
                let fits = |before: &[usize], it: Event| {
                    it.topic == source.topic
                        && window.contains(&it.time)
                        && it.n >= source.least
                        && (!source.equals_previous
                            || self.events[before[before.len() - 1]].n == it.n)
                };
                let extended = combinations.iter().flat_map(|before: &Vec<usize>| {
                    let fitting =
                        (0..self.events.len()).filter(|at| fits(before, self.events[*at]));
                    fitting.map(|at| [&before[..], &[at]].concat())
                });
                combinations = extended.collect();
            }
            let new = combinations.into_iter().filter(|it| returned.insert(it.clone()));
            rows.extend(new.map(|it| (master.time, it)));
        }
        rows
    }

    /// With the rows' ids.
    fn by_engine(&self, is_prefiltered: bool, resume_at: i64) -> (Rows, BTreeSet<String>) {
        let (task, mut rows, mut ids) = (first_task(&self.text()), Rows::new(), BTreeSet::new());
        let deliver = &mut |output: Output| {
            let Output::Records { firing, rows: sent, sink } = output else { panic!("{output:?}") };
            for row in sent {
                let numbers =
                    row.record().fields().iter().map(|it| it.1.as_f64().unwrap() as usize);
                assert!(rows.insert((firing.window_end, numbers.collect())));
                assert!(ids.insert(firing.id_of("", sink, row)));
            }
        };
        let host = &mut Host { services: Services::none(), deliver };
        let mut engine = Engine::new(task.clone(), Mode::Stream);
        engine.resume_at(resume_at);
        for (number, &Event { topic: index, time, n }) in self.events.iter().enumerate() {
            let (topic, whole) =
                (topic(TOPICS[index]), format!(r#"{{"number":{number},"n":{n}}}"#));
            let prefilter = task.prefilter(&topic);
            let json = match prefilter.evaluate(&whole) {
                _ if !is_prefiltered => whole,
                Verdict::Dropped if prefilter.keeps_times => Entry::FILTERED_OUT.into(),
                Verdict::Dropped => continue,
                _ => prefilter.project(&whole),
            };
            let offset = number as u64 + 1;
            let entry = Entry {
                partition: 0,
                offset,
                time_ms: time,
                received_ms: time,
                json: &json,
                user: 0,
                decoded: None,
            };
            engine.push(&topic, entry, time, host).unwrap();
        }
        engine.advance(i64::MAX, host).unwrap();
        (rows, ids)
    }
}

#[test]
fn random_queries_give_the_rows_of_their_definition() {
    let mut total = 0;
    for seed in 0..500 {
        let case = Case::of_seed(seed);
        let (mut expected, whole) = (case.by_definition(0), case.by_engine(false, 0));
        total += expected.len();
        assert_eq!(whole.0, expected, "seed {seed}: {}", case.text());
        assert_eq!(case.by_engine(true, 0), whole, "seed {seed}, filtered at the source");
        let (rows, ids) = case.by_engine(seed % 2 == 0, 31);
        expected.retain(|(time, _)| *time >= 30);
        assert!(rows == expected && ids.is_subset(&whole.1), "seed {seed}, resumed");
    }
    assert!(total > 2000, "{total}");
}

#[test]
fn a_window_without_its_far_end_is_caught() {
    let differs = |case: Case| case.by_engine(false, 0).0 != case.by_definition(1);
    assert!((0..10).map(Case::of_seed).any(differs));
}
