//! From samples to medians, ratios and verdicts.

use std::fmt;

use serde::Serialize;

use crate::stats::Cost;

/// One figure's value in each round, with their median and range.
#[derive(Clone, Debug, Serialize)]
pub struct Samples {
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub rounds: Vec<f64>,
}

impl Samples {
    /// With no rounds, or one that is not finite, the median is NaN, which no bound admits.
    pub fn of(rounds: impl IntoIterator<Item = f64>) -> Self {
        Self::from_vec(rounds.into_iter().collect())
    }

    /// Holds the part of [`Self::of`] that is not generic, so that it is compiled once.
    fn from_vec(rounds: Vec<f64>) -> Self {
        if rounds.is_empty() || !rounds.iter().all(|round| round.is_finite()) {
            return Self { median: f64::NAN, min: f64::NAN, max: f64::NAN, rounds };
        }
        let (mut sorted, last) = (rounds.clone(), rounds.len() - 1);
        sorted.sort_by(f64::total_cmp);
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { median, min: sorted[0], max: sorted[last], rounds }
    }

    /// Divides round by round, so that a slow spell of the machine cancels out.
    pub fn ratio_to(&self, other: &Self) -> Self {
        Self::of(self.rounds.iter().zip(&other.rounds).map(|(above, below)| above / below))
    }
}

/// One contender's figure, and its costs if they were measured.
#[derive(Clone, Debug, Serialize)]
pub struct Series {
    pub name: String,
    #[serde(flatten)]
    pub figure: Samples,
    #[serde(flatten)]
    pub costs: Option<Costs>,
}

/// Medians over the rounds. Each CPU time is that of one operation.
#[derive(Clone, Debug, Serialize)]
pub struct Costs {
    pub per_wall_second: f64,
    pub server_cpu_us: f64,
    pub backend_cpu_us: f64,
    pub client_cpu_us: f64,
}

impl Series {
    pub fn plain(name: impl Into<String>, rounds: impl IntoIterator<Item = f64>) -> Self {
        Self { name: name.into(), figure: Samples::of(rounds), costs: None }
    }

    /// Pairs each contender's name with its samples.
    pub fn each<'n>(names: impl IntoIterator<Item = &'n str>, samples: Vec<Vec<f64>>) -> Vec<Self> {
        names.into_iter().zip(samples).map(|(name, rounds)| Self::plain(name, rounds)).collect()
    }

    pub fn costed(name: &str, rounds: &[(f64, Cost)]) -> Self {
        let median = |of: fn(&Cost) -> f64| Samples::of(rounds.iter().map(|r| of(&r.1))).median;
        let costs = Costs {
            per_wall_second: median(|cost| cost.per_second_of(cost.wall)),
            server_cpu_us: median(|cost| cost.micros_each(cost.server)),
            backend_cpu_us: median(|cost| cost.micros_each(cost.backend)),
            client_cpu_us: median(|cost| cost.micros_each(cost.client)),
        };
        Self { costs: Some(costs), ..Self::plain(name, rounds.iter().map(|round| round.0)) }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Bound {
    fn admits(self, value: f64) -> bool {
        match self {
            Self::AtLeast(bound) => value >= bound,
            Self::AtMost(bound) => value <= bound,
            Self::Under(bound) => value < bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(bound) => write!(formatter, ">= {bound}"),
            Self::AtMost(bound) => write!(formatter, "<= {bound}"),
            Self::Under(bound) => write!(formatter, "< {bound}"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Target {
    pub must_reach: Option<Bound>,
    pub aim: Option<Bound>,
}

impl Target {
    pub const NONE: Self = Self { must_reach: None, aim: None };

    /// The target for a count of errors or violations.
    pub const ZERO: Self = Self::at_most(0.0);

    pub const fn at_least(bound: f64) -> Self {
        Self { must_reach: Some(Bound::AtLeast(bound)), aim: None }
    }

    pub const fn at_most(bound: f64) -> Self {
        Self { must_reach: Some(Bound::AtMost(bound)), aim: None }
    }

    pub const fn under(bound: f64) -> Self {
        Self { must_reach: Some(Bound::Under(bound)), aim: None }
    }

    pub const fn with_aim(must_reach: Bound, aim: Bound) -> Self {
        Self { must_reach: Some(must_reach), aim: Some(aim) }
    }

    /// A figure that misses this aim is not judged.
    pub const fn aim_only(aim: Bound) -> Self {
        Self { must_reach: None, aim: Some(aim) }
    }

    fn judge(self, value: f64) -> Outcome {
        match self.must_reach {
            Some(bound) if !bound.admits(value) => Outcome::Missed,
            _ if self.aim.is_some_and(|aim| aim.admits(value)) => Outcome::AimReached,
            Some(_) => Outcome::Reached,
            None => Outcome::NotJudged,
        }
    }
}

/// Outcomes are in rising order of concern, and a row has the highest of its findings'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NotJudged,
    AimReached,
    Reached,
    NotRun,
    Missed,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub case: String,
    #[serde(flatten)]
    pub value: Samples,
    #[serde(flatten)]
    pub target: Target,
    pub outcome: Outcome,
}

/// The figures and verdicts of one row of a scorecard.
#[derive(Debug, Serialize)]
pub struct Section {
    pub row: String,
    pub measure: &'static str,
    /// The target of the row's main figure.
    #[serde(skip)]
    pub target: Target,
    pub outcome: Outcome,
    pub measured: Vec<Series>,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

impl Section {
    pub fn new(row: &str, measure: &'static str, target: Target) -> Self {
        let (row, outcome) = (row.into(), Outcome::NotJudged);
        let (measured, findings, notes) = Default::default();
        Self { row, measure, target, outcome, measured, findings, notes }
    }

    /// Returns the same row with no figures, and a note that says why.
    pub fn without_figures(&self, outcome: Outcome, why: String) -> Self {
        Self { outcome, notes: vec![why], ..Self::new(&self.row, self.measure, self.target) }
    }

    /// Marks the row as failed, and keeps the figures that it has so far.
    pub fn fail(&mut self, what: &str, error: &anyhow::Error) {
        let note = format!("{what} FAILED: {error:#}");
        eprintln!("{note}");
        self.notes.push(note);
        self.outcome = Outcome::Failed;
    }

    pub fn judge(&mut self, case: &str, value: Samples, target: Target) {
        let outcome = target.judge(value.median);
        self.outcome = self.outcome.max(outcome);
        self.findings.push(Finding { case: case.into(), value, target, outcome });
    }

    /// Lists a case that could not be measured. The row's outcome stays that of its other cases.
    pub fn leave_out(&mut self, case: &str, why: &str) {
        let (value, target, outcome) = (Samples::of([]), self.target, Outcome::NotRun);
        self.findings.push(Finding { case: case.into(), value, target, outcome });
        self.notes.push(format!("{case} was not run: {why}"));
    }

    #[cfg(test)]
    pub fn missed(&self) -> Vec<&str> {
        let missed = self.findings.iter().filter(|finding| finding.outcome == Outcome::Missed);
        missed.map(|finding| finding.case.as_str()).collect()
    }

    /// Lists both sides, and judges each of `above` over each of `below`.
    pub fn compare(&mut self, above: &[Series], below: &[Series], target: Target) {
        for under in below {
            for over in above {
                let case = format!("{} / {}", over.name, under.name);
                self.judge(&case, over.figure.ratio_to(&under.figure), target);
            }
        }
        self.measured.extend(above.iter().chain(below).cloned());
    }

    /// Lists each series of another build, and shows its counterpart in `ours` over it, unjudged.
    pub fn set_beside(&mut self, ours: &[Series], baseline: &[Series]) {
        for (over, under) in ours.iter().zip(baseline) {
            let case = format!("{} / {}", over.name, under.name);
            self.judge(&case, over.figure.ratio_to(&under.figure), Target::NONE);
        }
        self.measured.extend_from_slice(baseline);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Bound::{AtLeast, AtMost, Under};
    use super::*;

    #[test]
    fn a_median_ignores_an_outlier_and_the_spread_shows_it() {
        let Samples { median, min, max, .. } = Samples::of([3.0, 100.0, 1.0, 2.0, 4.0]);
        assert_eq!((median, min, max), (3.0, 1.0, 100.0));
        assert_eq!(Samples::of([4.0, 1.0, 2.0, 9.0]).median, 3.0);
    }

    #[test]
    fn a_ratio_pairs_the_rounds() {
        let ratio = Samples::of([20.0, 2.0, 9.0]).ratio_to(&Samples::of([10.0, 1.0, 3.0]));
        assert_eq!((ratio.median, ratio.max), (2.0, 3.0));
    }

    #[test]
    fn costs_are_per_operation_and_kept_apart() {
        let [wall, server, backend, client] = [2000, 500, 100, 250].map(Duration::from_millis);
        let cost = Cost { operations: 1000, wall, server, backend, client };
        let series = Series::costed("a", &[(cost.per_second_of(cost.server), cost)]);
        assert_eq!(series.figure.median, 2000.0);
        let Costs { per_wall_second, server_cpu_us, backend_cpu_us, client_cpu_us } =
            series.costs.unwrap();
        let found = [per_wall_second, server_cpu_us, backend_cpu_us, client_cpu_us];
        assert_eq!(found, [500.0, 500.0, 100.0, 250.0]);
    }

    #[test]
    fn each_kind_of_bound_is_judged_at_its_edge() {
        let rate = Target::with_aim(AtLeast(1.2), AtLeast(1.5));
        let size = Target::with_aim(AtMost(0.95), AtMost(0.7));
        let cases = [
            (rate, 1.199, Outcome::Missed),
            (rate, 1.2, Outcome::Reached),
            (rate, 1.5, Outcome::AimReached),
            (size, 0.951, Outcome::Missed),
            (size, 0.95, Outcome::Reached),
            (size, 0.6, Outcome::AimReached),
            (Target::under(10.0), 10.0, Outcome::Missed),
            (Target::under(10.0), 9.9, Outcome::Reached),
            (Target::aim_only(Under(5.0)), 4.9, Outcome::AimReached),
            (Target::aim_only(Under(5.0)), 5.0, Outcome::NotJudged),
            (Target::NONE, 0.0, Outcome::NotJudged),
        ];
        for (target, value, outcome) in cases {
            assert_eq!(target.judge(value), outcome, "{value} against {target:?}");
        }
    }

    #[test]
    fn a_figure_that_measured_nothing_never_passes() {
        for value in [Samples::of([]), Samples::of([1.0]).ratio_to(&Samples::of([0.0]))] {
            for bound in [AtLeast(1.0), AtMost(1.0), Under(1.0)] {
                assert_eq!(
                    Target { must_reach: Some(bound), aim: None }.judge(value.median),
                    Outcome::Missed
                );
            }
        }
    }
}
