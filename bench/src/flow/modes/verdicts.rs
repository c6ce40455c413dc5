//! From the steps of one case to its figures and verdicts. No IO.

use anyhow::{Result, bail, ensure};

use super::child::Step;
use crate::args::flag_value;
use crate::flow::cases::{Case, Kind, Window};
use crate::flow::options::RunMode;
use crate::report::{Samples, Section, Series, Target, rounded};
use crate::stats::MIB;

struct Figures<'s> {
    name: String,
    /// This and the next are in milliseconds.
    interval: Samples,
    firing: Samples,
    last: &'s Step,
}

impl<'s> Figures<'s> {
    fn of(mode: RunMode, steps: &'s [Step]) -> Option<Self> {
        let ms = |of: fn(&Step) -> std::time::Duration| {
            Samples::of(steps.iter().map(|step| of(step).as_secs_f64() * 1e3))
        };
        let (interval, firing) = (ms(|step| step.intake + step.firing), ms(|step| step.firing));
        Some(Self { name: flag_value(mode), interval, firing, last: steps.last()? })
    }
}

/// Judges one case, given the steps of each of [`RunMode::ALL`].
pub fn judge(section: &mut Section, case: &Case, budget: f64, steps: &[Vec<Step>]) -> Result<()> {
    let all =
        RunMode::ALL.into_iter().zip(steps).filter_map(|(mode, steps)| Figures::of(mode, steps));
    let all = Vec::from_iter(all);
    let [stream, batch, auto] = &all[..] else { bail!("a mode took no step") };
    ensure!(auto.last.rows > 0, "the tasks gave no rows");
    for other in [stream, batch] {
        let [own, others] = [auto, other].map(|it| (it.last.rows, it.last.checksum));
        ensure!(
            own == others,
            "auto's rows and checksum are {own:?}, and {}'s {others:?}",
            other.name
        );
    }
    let titled = |what: &str| format!("{}: {what}", case.name);

    let fitting = [stream, batch].into_iter().filter(|it| it.last.peak_bytes <= budget);
    let (best, ratio) = match fitting.min_by(|a, b| a.interval.median.total_cmp(&b.interval.median))
    {
        Some(best) => (best.name.as_str(), auto.interval.ratio_to(&best.interval)),
        None => ("none", Samples::of([])),
    };
    let what = format!("interval, auto / best that fits ({best})");
    section.judge(&titled(&what), ratio, section.target);
    let used = Samples::of([auto.last.peak_bytes / budget]);
    section.judge(&titled("memory, auto / budget"), used, Target::at_most(1.0));
    let target = if case.kind == Kind::Hopping { Target::at_least(3.0) } else { Target::NONE };
    section.judge(&titled("firing, batch / stream"), batch.firing.ratio_to(&stream.firing), target);

    for Figures { name, interval, firing, last } in &all {
        let ratio = last.estimated_bytes / last.peak_bytes.max(0.0);
        let factor = Samples::of([ratio.max(1.0 / ratio)]);
        let what = format!("memory, factor by which {name}'s estimate is off");
        section.judge(&titled(&what), factor, Target::at_most(2.0));
        let figures = [
            ("interval, ms", interval.rounds.clone()),
            ("firing, ms", firing.rounds.clone()),
            ("memory, MiB", vec![last.peak_bytes / MIB]),
            ("estimate, MiB", vec![last.estimated_bytes / MIB]),
        ];
        let series = |(what, rounds)| Series::plain(titled(&format!("{name}, {what}")), rounds);
        section.measured.extend(figures.map(series));
    }

    let fits = |it: &Figures| if it.last.peak_bytes <= budget { "fits" } else { "does not fit" };
    section.notes.push(titled(&format!(
        "budget {} MiB; stream {}, batch {}; input {} MiB; all modes agree on {} rows",
        rounded(budget / MIB),
        fits(stream),
        fits(batch),
        rounded(auto.last.input_bytes / MIB),
        auto.last.rows,
    )));
    section.notes.push(titled(&choices(case, &steps[RunMode::Auto as usize])));
    Ok(())
}

/// Describes the modes that auto chose for each task, step by step.
fn choices(case: &Case, steps: &[Step]) -> String {
    let choice = |(task, Window { range, interval }): (usize, &Window)| {
        let mut modes = Vec::from_iter(steps.iter().filter_map(|it| it.modes.get(task).cloned()));
        modes.dedup();
        format!("{range}s/{interval}s {}", modes.join(" then "))
    };
    format!("auto chose {}", Vec::from_iter(case.windows.iter().enumerate().map(choice)).join(", "))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::flow::cases::CASES;
    use crate::flow::row::Row;

    const BUDGET: f64 = 1000.0;

    /// Judges steps of stream, batch and auto that meet all targets, but for what `plant` changes.
    fn judged(case: &str, plant: fn(&mut [Step; 3])) -> Result<Section> {
        let mut steps =
            [(50, 50, 800.0), (10, 150, 400.0), (59, 50, 800.0)].map(|(intake, firing, bytes)| {
                Step {
                    intake: Duration::from_secs(intake),
                    firing: Duration::from_secs(firing),
                    rows: 5,
                    peak_bytes: bytes,
                    estimated_bytes: bytes,
                    ..Step::default()
                }
            });
        plant(&mut steps);
        let (mut section, case) = (Row::Modes.section(), CASES.iter().find(|it| it.name == case));
        judge(&mut section, case.unwrap(), BUDGET, &steps.map(|step| vec![step]))?;
        Ok(section)
    }

    #[track_caller]
    fn check(case: &str, plant: fn(&mut [Step; 3]), expected: &[&str]) {
        let expected = Vec::from_iter(expected.iter().map(|what| format!("{case}: {what}")));
        assert_eq!(judged(case, plant).unwrap().missed(), expected);
    }

    #[test]
    fn auto_is_held_to_the_best_mode_that_fits() {
        check("mixed", |_| (), &[]);
        check(
            "mixed",
            |[.., auto]| auto.intake += Duration::from_secs(2),
            &["interval, auto / best that fits (stream)"],
        );
        check(
            "mixed",
            |[stream, _, auto]| (stream.peak_bytes, auto.intake) = (1001.0, auto.intake * 2),
            &[],
        );
        check(
            "mixed",
            |[stream, _, auto]| (stream.peak_bytes, auto.intake) = (1001.0, auto.intake * 3),
            &["interval, auto / best that fits (batch)"],
        );
        let neither = |[stream, batch, _]: &mut [Step; 3]| {
            (stream.peak_bytes, batch.peak_bytes, batch.estimated_bytes) = (1001.0, 1001.0, 1001.0);
        };
        check("mixed", neither, &["interval, auto / best that fits (none)"]);
    }

    #[test]
    fn auto_must_keep_to_its_budget() {
        check("mixed", |[.., auto]| auto.peak_bytes = 1001.0, &["memory, auto / budget"]);
    }

    #[test]
    fn only_with_overlap_must_stream_fire_three_times_sooner() {
        let plant = |[_, batch, _]: &mut [Step; 3]| batch.firing -= Duration::from_secs(1);
        check("hopping-3", |_| (), &[]);
        check("hopping-3", plant, &["firing, batch / stream"]);
        check("tumbling-3", plant, &[]);
    }

    #[test]
    fn an_estimate_may_be_off_by_two_either_way() {
        let off = ["memory, factor by which batch's estimate is off"];
        check("mixed", |[_, batch, _]| batch.estimated_bytes = 200.0, &[]);
        check("mixed", |[_, batch, _]| batch.estimated_bytes = 199.0, &off);
        check("mixed", |[_, batch, _]| batch.estimated_bytes = 801.0, &off);
        check("mixed", |[_, batch, _]| batch.peak_bytes = 0.0, &off);
    }

    #[test]
    fn modes_that_disagree_or_give_nothing_fail_the_case() {
        assert!(judged("mixed", |[stream, ..]| stream.rows += 1).is_err());
        assert!(judged("mixed", |[_, batch, _]| batch.checksum += 1).is_err());
        assert!(judged("mixed", |all| all.iter_mut().for_each(|step| step.rows = 0)).is_err());
    }
}
