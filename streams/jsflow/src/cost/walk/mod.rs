//! Goes through a task from its inputs on, and estimates each operator from the one before.

mod inputs;
mod keyed;

use super::constants::*;
use super::operator::{Basis, OperatorEstimate, Share};
use super::{Measures, Meter};
use crate::plan::{Action, Flow, SinkPlan, SiteId, Source, Task, Window};
use crate::syntax::{Expr, ExprKind};

/// A flow's result at one firing.
#[derive(Clone, Copy)]
struct Rows {
    count: f64,
    /// The share of them that differs from the firing before.
    fresh: f64,
    /// The heap size of each row.
    bytes: f64,
    /// As stream, something upstream already holds their content.
    is_held: bool,
}

impl Rows {
    fn size(self) -> f64 {
        self.count * (ROW_BYTES + self.bytes)
    }

    /// Returns their size as batch, while the threads' lists are put together.
    fn gathered(self) -> f64 {
        self.size() + self.count * ROW_BYTES
    }

    /// Returns their size as stream, in a structure that takes `overhead` for each.
    fn kept_with(self, overhead: f64) -> f64 {
        self.count * (overhead + if self.is_held { 0.0 } else { self.bytes })
    }
}

/// How a flow's reader takes its rows.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// A group, which aggregates a window's records as they come.
    Aggregated,
    Listed,
    Changes,
}

pub(super) struct Walk<'w> {
    task: &'w Task,
    measures: &'w Measures,
    threads: f64,
    /// Seconds between firings.
    pub period: f64,
    pub operators: Vec<OperatorEstimate>,
    /// What batch holds between firings.
    pub idle_bytes: f64,
}

impl<'w> Walk<'w> {
    pub fn over(task: &'w Task, measures: &'w Measures, threads: usize) -> Self {
        let (threads, operators) = (threads as f64, Vec::new());
        let mut walk = Self { task, measures, threads, period: 0.0, operators, idle_bytes: 0.0 };
        let periods = (0..task.inputs.len()).filter_map(|input| walk.period_of(input));
        walk.period = periods.reduce(f64::min).unwrap_or(1.0);
        task.outputs.iter().for_each(|output| walk.output(output));
        walk
    }

    fn meter(&self, site: SiteId) -> Meter {
        self.measures.meters.get(site).copied().unwrap_or_default()
    }

    /// Returns the measured size of what `record` makes at a site, or else a guess.
    fn record_bytes(&self, site: SiteId, record: &Expr, from: f64) -> f64 {
        self.meter(site).record_bytes().unwrap_or_else(|| bytes_of(record, from))
    }

    fn ratio(&self, site: SiteId, default: f64) -> (f64, Basis) {
        best_of(self.meter(site).ratio(), self.task.sites[site].hints.ratio, default)
    }

    /// Adds an operator that takes `ns` for each of the rows `from`. Its memory is filled in later.
    fn add(
        &mut self,
        site: SiteId,
        depth: usize,
        from: Rows,
        ns: f64,
        to: Rows,
    ) -> &mut OperatorEstimate {
        let share = |part: f64| Share { compute_ns: from.count * part * ns, ..Share::default() };
        let (records, record_bytes) = (to.count, to.bytes);
        let (batch, stream) = (share(1.0), share(from.fresh));
        self.operators.push_mut(OperatorEstimate {
            site,
            depth,
            figure: None,
            records,
            record_bytes,
            batch,
            stream,
        })
    }

    fn output(&mut self, output: &SinkPlan) {
        let is_listed = !output.sink.is_keyed() && !self.task.is_every_event();
        let rows = self.flow(&output.flow, if is_listed { Use::Listed } else { Use::Changes }, 0);
        if !output.sink.is_keyed() {
            // Each firing gives its whole result, so neither mode saves here.
            let rows = Rows { fresh: if is_listed { 1.0 } else { rows.fresh }, ..rows };
            self.add(output.site, 0, rows, STEP_NS, rows);
            return;
        }
        let sent = rows.count * TABLE_ENTRY_BYTES;
        self.idle_bytes += sent;
        let own = self.add(output.site, 0, rows, 3.0 * TREE_NS, rows);
        own.batch.memory = rows.size() + rows.count * TREE_ENTRY_BYTES;
        own.stream.memory = rows.count * TREE_ENTRY_BYTES + sent;
    }

    fn flow(&mut self, flow: &Flow, used: Use, depth: usize) -> Rows {
        let mut rows = match &flow.source {
            Source::Input(input) => self.input(*input, depth),
            Source::Group(members, grouping) => self.group(flow.site, members, grouping, depth),
            Source::Join(..) => self.join(flow, used, depth),
            Source::Top(all, count) => {
                let all = self.flow(all, Use::Changes, depth);
                let rows = Rows { count: all.count.min(*count as f64), is_held: true, ..all };
                self.add(flow.site, depth, all, TREE_NS, rows).stream.memory =
                    all.kept_with(TREE_ENTRY_BYTES);
                rows
            }
            Source::Udf(records, _) => {
                let (from, (ratio, basis)) =
                    (self.flow(records, Use::Changes, depth), self.ratio(flow.site, 1.0));
                let bytes = self.meter(flow.site).record_bytes().unwrap_or(from.bytes);
                let rows = Rows { count: from.count * ratio, bytes, is_held: true, ..from };
                let own = self.add(flow.site, depth, from, SCRIPT_NS, rows);
                own.figure = Some(("selectivity", ratio, basis));
                (own.batch.memory, own.stream.memory) =
                    (from.size() + rows.size(), rows.count * (TREE_ENTRY_BYTES + bytes));
                rows
            }
        };
        for step in &flow.steps {
            rows = self.step(step.site, &step.action, rows, depth);
        }
        self.hold(flow, used, rows)
    }

    /// Gives a flow's last operator the memory for its rows, in the modes that keep them.
    fn hold(&mut self, flow: &Flow, used: Use, rows: Rows) -> Rows {
        let window = flow.input().and_then(|input| self.task.inputs[input].window());
        let is_sent_at_once = |it: &SinkPlan| it.sink.is_log() && std::ptr::eq(&it.flow, flow);
        let is_probed = used == Use::Listed && flow.is_probing_join();
        let stream = match window {
            Some(Window::Rolling { last: None, .. })
                if self.task.outputs.iter().any(is_sent_at_once) =>
            {
                0.0
            }
            Some(Window::Hopping(_) | Window::Counting(_)) if used == Use::Aggregated => {
                return rows;
            }
            Some(Window::Rolling { last: None, .. }) if used == Use::Aggregated => return rows,
            // The next pane fills while the window still holds its oldest.
            Some(Window::Hopping(it) | Window::Counting(it)) => {
                rows.size() * (1.0 + (it.interval as f64 / it.range as f64).min(1.0))
            }
            Some(_) => rows.kept_with(TREE_ENTRY_BYTES),
            None if used == Use::Listed && !is_probed => rows.kept_with(TREE_ENTRY_BYTES),
            None => 0.0,
        };
        if let Some(last) = self.operators.last_mut() {
            last.stream.memory += stream;
            last.batch.memory += if is_probed { 0.0 } else { rows.gathered() };
        }
        Rows { is_held: rows.is_held || stream > 0.0, ..rows }
    }

    fn step(&mut self, site: SiteId, action: &Action, from: Rows, depth: usize) -> Rows {
        let made = |record: &Expr| self.record_bytes(site, record, from.bytes);
        let (default_ratio, bytes, is_held) = match action {
            Action::Filter(_) => (Some(SELECTIVITY), from.bytes, from.is_held),
            Action::Transform(record) => (None, made(&record.tree), false),
            Action::Sort(_) => (None, from.bytes + DERIVED_ORDER_BYTES + FIELD_BYTES, false),
            Action::Expand(list, into) => (
                Some(ITEMS_PER_ARRAY),
                made(&into.as_ref().unwrap_or(list).tree) + DERIVED_ORDER_BYTES,
                false,
            ),
        };
        let ratio = default_ratio.map(|default| self.ratio(site, default));
        let rows =
            Rows { count: from.count * ratio.map_or(1.0, |it| it.0), bytes, is_held, ..from };
        self.add(site, depth, from, STEP_NS, rows).figure =
            ratio.map(|(ratio, basis)| ("selectivity", ratio, basis));
        rows
    }
}

fn best_of(measured: Option<f64>, hinted: Option<f64>, default: f64) -> (f64, Basis) {
    let known = measured.map(|it| (it, Basis::Measured)).or(hinted.map(|it| (it, Basis::Hinted)));
    known.unwrap_or((default, Basis::Default))
}

/// A guess at what `record` makes of records of `from` bytes.
fn bytes_of(record: &Expr, from: f64) -> f64 {
    let whole = record.find(&|part| {
        part.children()
            .iter()
            .any(|child| child.kind == ExprKind::Record && part.record_path().is_none())
    });
    let copied = if whole.is_some() || record.kind == ExprKind::Record { from } else { 0.0 };
    16.0 + record.children().len() as f64 * FIELD_BYTES + copied
}
