//! A task's plan, estimates and actual figures, for people.

use super::operator::{Basis, OperatorEstimate, Share};
use super::{Choice, Counts, Estimate, Measures, Mode, bytes, number, seconds};
use crate::plan::Task;
use crate::value::Projection;

pub fn explain(task: &Task, estimate: &Estimate, choice: &Choice, measures: &Measures) -> String {
    let mut lines = vec![format!("{} runs as {}: {}.", task.name(), choice.mode, choice.reason)];
    lines.push(match task.needs_one_node() {
        None => "On a cluster, each node runs it for its own users.".into(),
        Some(site) => format!("On a cluster, one node runs it, because of the {site}."),
    });
    let has_batch = task.needs_stream().is_none();
    let mut header = vec!["operator", "rests on", "records", "size", "stream M", "C", "D"];
    header.extend(if has_batch { &["batch M", "C", "D"][..] } else { &[] });
    header.push("actual in -> out");
    let mut rows = vec![Vec::from_iter(header.into_iter().map(String::from))];
    rows.extend(
        estimate.operators.iter().map(|operator| row(task, operator, choice.mode, measures)),
    );
    lines.extend(table(&rows));
    for input in &task.inputs {
        let fields = match &input.projection {
            Projection::Whole => "every field".into(),
            Projection::Fields(names) if names.is_empty() => "no field".into(),
            Projection::Fields(names) => names.join(", ").escape_debug().to_string(),
        };
        lines.push(format!("The {} decodes {fields}.", task.sites[input.site].label));
    }
    for (mode, cost) in [("stream", estimate.stream), ("batch", estimate.batch)]
        .into_iter()
        .take(1 + usize::from(has_batch))
    {
        lines.push(format!(
            "As {mode}: about {}, and {} a firing.",
            bytes(cost.memory_bytes),
            seconds(cost.seconds)
        ));
    }
    let Counts { events, firings, records, late, failed } = measures.counts;
    if events + firings > 0 {
        lines.push(format!("Actual: {events} events, {firings} firings, {records} records out, {late} late, {failed} failed."));
    }
    lines.join("\n")
}

fn row(task: &Task, operator: &OperatorEstimate, mode: Mode, measures: &Measures) -> Vec<String> {
    let has_batch = task.needs_stream().is_none();
    let figure = operator.figure.map(|(name, value, basis)| {
        let basis = match basis {
            Basis::Measured => "measured",
            Basis::Hinted => "hinted",
            Basis::Default => "default",
        };
        let value = if value < 1.0 { format!("{value:.3}") } else { number(value) };
        format!("{name} {value} ({basis})")
    });
    let mut cells = vec![
        format!("{}{}", "  ".repeat(operator.depth), task.sites[operator.site].label),
        figure.unwrap_or_default(),
        number(operator.records.ceil()),
        bytes(operator.records * operator.record_bytes),
    ];
    for Share { memory, compute_ns, transfer_ns } in
        [operator.stream].into_iter().chain(has_batch.then_some(operator.batch))
    {
        let shown = |amount: f64, show: fn(f64) -> String| {
            if amount > 0.0 { show(amount) } else { "-".into() }
        };
        cells.extend([
            shown(memory, bytes),
            shown(compute_ns / 1e9, seconds),
            shown(transfer_ns / 1e9, seconds),
        ]);
    }
    let meter = measures.meters.get(operator.site).filter(|meter| meter.taken > 0);
    cells.push(meter.map_or_else(String::new, |meter| {
        // Batch starts its meters afresh at each firing.
        let is_total = mode == Mode::Stream && !meter.is_of_one_firing;
        let span = if is_total { "running total" } else { "last firing" };
        format!("{} -> {} ({span})", meter.taken, meter.given)
    }));
    cells
}

fn table(rows: &[Vec<String>]) -> impl Iterator<Item = String> {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    rows.iter().map(move |row| {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("  {cell:0$}", width(column)));
        cells.collect::<String>().trim_end().to_owned()
    })
}
