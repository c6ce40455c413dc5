//! The workloads: the sample program with other windows, and its two sources.

use super::events::Source;

/// The ratio of groups to records in a window of Source2.
const AGGREGATION: f64 = 0.01;

/// A task's window, in seconds.
#[derive(Clone, Copy)]
pub struct Window {
    pub range: usize,
    pub interval: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Hopping,
    Tumbling,
    Mixed,
}

pub struct Case {
    pub name: &'static str,
    pub kind: Kind,
    /// One window for each task. Every interval divides the longest, and the shortest divides all.
    pub windows: &'static [Window],
    /// The default number of timed periods, which is lower for the long cases.
    pub rounds: usize,
}

const fn window(range: usize, interval: usize) -> Window {
    Window { range, interval }
}

const HOPPING: Window = window(600, 60);
const TUMBLING: Window = window(600, 600);
const MIXED: [Window; 8] = [
    window(240, 60),
    window(180, 30),
    window(120, 60),
    window(100, 20),
    window(90, 30),
    window(60, 60),
    window(40, 10),
    window(20, 10),
];

pub const CASES: [Case; 7] = [
    Case { name: "hopping-1", kind: Kind::Hopping, windows: &[HOPPING; 1], rounds: 5 },
    Case { name: "hopping-3", kind: Kind::Hopping, windows: &[HOPPING; 3], rounds: 3 },
    Case { name: "hopping-5", kind: Kind::Hopping, windows: &[HOPPING; 5], rounds: 3 },
    Case { name: "tumbling-1", kind: Kind::Tumbling, windows: &[TUMBLING; 1], rounds: 3 },
    Case { name: "tumbling-3", kind: Kind::Tumbling, windows: &[TUMBLING; 3], rounds: 2 },
    Case { name: "tumbling-5", kind: Kind::Tumbling, windows: &[TUMBLING; 5], rounds: 2 },
    Case { name: "mixed", kind: Kind::Mixed, windows: &MIXED, rounds: 3 },
];

impl Case {
    /// Returns the second at which every window is full, counted from the first record.
    pub fn first_firing(&self) -> usize {
        let longest = self.windows.iter().map(|window| window.range).max().unwrap_or(0);
        longest.next_multiple_of(self.period())
    }

    /// Returns the seconds in which every task fires at least once.
    pub fn period(&self) -> usize {
        self.windows.iter().map(|window| window.interval).max().unwrap_or(1)
    }

    /// Returns the shortest interval. Tasks fire only at its multiples.
    pub fn tick(&self) -> usize {
        self.windows.iter().map(|window| window.interval).min().unwrap_or(1)
    }

    pub fn sources(&self, per_second_each: usize, rounds: usize) -> [Source; 2] {
        // No fixed set of keys gives the same aggregation over different ranges.
        let key_life = (self.kind == Kind::Mixed).then(|| self.tick());
        let records = per_second_each * key_life.unwrap_or(self.windows[0].range);
        let keys = crate::args::scaled(records, AGGREGATION);
        let seconds = self.first_firing() + rounds * self.period();
        [1, 2].map(|seed| Source { seed, per_second: per_second_each, seconds, keys, key_life })
    }

    /// Returns the name and the text of each task's file.
    pub fn files(&self) -> Vec<(String, String)> {
        let file = |(number, Window { range, interval }): (usize, &Window)| {
            let text = format!(
                r#"t = window("Source2", range {range} seconds, {interval} seconds)
                     -> group by $.key into {{$.id, $.key, sum: sum($.num), $.text}};
                   register task Sample{number} {{
                     window("Source1", range {range} seconds, {interval} seconds)
                     -> filter $.num > 10
                     -> join t where t.key == $.key into {{$.id, $.key, t.sum, $.text}}
                     -> tostream;
                   }}"#
            );
            (format!("sample-{number}.jsflow"), text)
        };
        self.windows.iter().enumerate().map(file).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::flow::events::START_MS;

    #[test]
    fn every_window_fires_on_a_tick_and_has_the_stated_aggregation() {
        for case in &CASES {
            assert_eq!(START_MS % (case.period() as i64 * 1000), 0);
            for Window { range, interval } in case.windows {
                assert_eq!((case.period() % interval, interval % case.tick()), (0, 0));
                let [_, source] = case.sources(50, 1);
                let keys = source.records().skip(50 * interval).take(50 * range).map(|it| it.key);
                assert_eq!(keys.collect::<HashSet<_>>().len(), 50 * range / 100, "{}", case.name);
            }
        }
    }
}
