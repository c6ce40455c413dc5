//! Checks that a task's state is bounded where its text says so, and that its aggregates have what
//! they need.

use super::{Flow, Source, Task, Window};
use crate::diagnostic::Problem;
use crate::syntax::{Aggregate, Expr, ExprKind};

impl Task {
    pub(super) fn check_state(&self) -> Result<(), Problem> {
        for (index, input) in self.inputs.iter().enumerate() {
            let Some(Window::Rolling { extent, last: None }) = input.window() else { continue };
            let span = &self.sites[input.site].span;
            if self.pane_group(index).is_some() {
                continue;
            } else if extent.precision_ms.is_some() {
                let hint = "put a `group by` next, after any `filter`, `transform` or `expand`";
                return Err(Problem::new(span, "`precision` needs aggregates to keep", hint));
            } else if extent.range_ms.is_none() && !self.sends_at_once(index) {
                let hint = "put a `group by` next, or keep the latest with `last 1 by $.user`";
                return Err(Problem::new(span, "this window would keep every event", hint));
            }
        }
        self.outputs.iter().try_for_each(|output| self.check_decay(&output.flow))
    }

    fn check_decay(&self, flow: &Flow) -> Result<(), Problem> {
        if let Source::Group(members, grouping) = &flow.source
            && grouping.half_lives().next().is_some()
            && members.input().and_then(|input| self.inputs[input].window()?.grouped()).is_none()
        {
            let hint = "start with `window(\"topic\", range forever, every event)`, with no `last`, \
                        `group`, `join` or `top` in between";
            let message = "`decayed_sum` needs the events of an `every event` window";
            return Err(Problem::new(&self.sites[flow.site].span, message, hint));
        }
        flow.upstreams().iter().try_for_each(|upstream| self.check_decay(upstream))
    }

    /// Finds a construct that only Roost's own engine has, and returns its site and its name.
    pub(crate) fn beyond_flink(&self) -> Option<(usize, String)> {
        let of_window = self.inputs.iter().find_map(|input| match input.window()? {
            Window::Rolling { extent, .. } if extent.precision_ms.is_some() => {
                Some((input.site, "precision".into()))
            }
            // A window by count has no range of time either, and no key.
            Window::Rolling { extent, last }
                if extent.range_ms.is_none() && last.as_ref().is_none_or(|it| it.1.is_some()) =>
            {
                Some((input.site, "range forever".into()))
            }
            _ => None,
        });
        let of_key = || {
            let mut keys = self.inputs.iter().filter_map(|it| Some((it.site, it.window()?.key()?)));
            keys.find_map(|(site, key)| Some((site, new_aggregate_in(&key.tree)?)))
        };
        let of_flow = || self.outputs.iter().find_map(|output| output.flow.new_aggregate());
        of_window.or_else(|| of_key().or_else(of_flow).map(|(site, it)| (site, it.name().into())))
    }
}

impl Flow {
    fn new_aggregate(&self) -> Option<(usize, Aggregate)> {
        let columns = match &self.source {
            Source::Group(_, grouping) => grouping.aggregates.as_slice(),
            _ => &[],
        };
        let column = columns.iter().map(|it| it.function).find(|it| !it.is_on_flink());
        let in_formulas =
            || self.formulas().find_map(|(site, it)| Some((site, new_aggregate_in(&it.tree)?)));
        let upstream = || self.upstreams().iter().find_map(Self::new_aggregate);
        column.map(|it| (self.site, it)).or_else(in_formulas).or_else(upstream)
    }
}

fn new_aggregate_in(expr: &Expr) -> Option<Aggregate> {
    match expr.kind {
        ExprKind::Aggregate(own, _) | ExprKind::OfItems(own, _) if !own.is_on_flink() => Some(own),
        _ => expr.children().into_iter().find_map(new_aggregate_in),
    }
}
