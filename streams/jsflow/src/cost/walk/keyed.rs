//! The operators that keep a table by key.

use super::{Rows, Use, Walk};
use crate::cost::constants::*;
use crate::plan::{Flow, Grouping, SiteId, Source};
use crate::syntax::Aggregate;

impl Walk<'_> {
    pub(super) fn group(
        &mut self,
        site: SiteId,
        members: &Flow,
        grouping: &Grouping,
        depth: usize,
    ) -> Rows {
        let from = self.flow(members, Use::Aggregated, depth);
        let (ratio, basis) = self.ratio(site, AGGREGATION);
        let count = if grouping.keys.is_empty() {
            from.count.min(1.0)
        } else {
            from.count * ratio.min(1.0)
        };
        let touched = (from.count * from.fresh * 2.0).min(count);
        let bytes = self.record_bytes(site, &grouping.row.tree, from.bytes);
        let fresh = (touched / count.max(f64::EPSILON)).max(from.fresh);
        let rows = Rows { count, fresh, bytes, is_held: false };

        let keeps_values =
            |function| matches!(function, Aggregate::Collect | Aggregate::DistinctCount);
        let collected =
            grouping.aggregates.iter().filter(|it| keeps_values(it.function)).count() as f64;
        let collected = collected * from.count * COLLECTED_BYTES;
        let partial =
            PARTIAL_BYTES + grouping.aggregates.len() as f64 * ACCUMULATOR_BYTES + from.bytes;
        let hopping = members.input().and_then(|input| self.task.inputs[input].window()?.hopping());
        let extent = members.input().and_then(|input| self.task.inputs[input].window()?.grouped());
        let members = match (hopping, extent) {
            (_, Some(extent)) => {
                let tiles =
                    extent.range_ms.zip(extent.precision_ms).map_or(1, |(all, one)| all / one + 1);
                let content = match extent.is_tiled() {
                    true => (count * tiles as f64).min(from.count) * (partial + 2.0 * ROW_BYTES),
                    // Packed, a field takes about a quarter of its size in a record.
                    false => count * partial + from.count * (PACKED_ROW_BYTES + from.bytes / 4.0),
                };
                count * SERIES_BYTES + content
            }
            (Some(it), _) => {
                let panes = (it.range as f64 / it.interval as f64).max(1.0);
                (count * panes).min(from.count) * (1.0 + 1.0 / panes) * (partial + 2.0 * ROW_BYTES)
            }
            _ => from.kept_with(2.0 * ROW_BYTES),
        };
        let by_thread = (count * self.threads).min(from.count) * (partial + TABLE_ENTRY_BYTES);
        let own = self.add(site, depth, from, GROUP_NS, rows);
        own.figure = (!grouping.keys.is_empty()).then_some(("aggregation", ratio, basis));
        (own.batch.memory, own.stream.memory) =
            (by_thread + collected, members + count * TABLE_ENTRY_BYTES + collected);
        own.batch.compute_ns += count * TREE_NS;
        // The old row is made again, to be taken back.
        own.stream.compute_ns += 2.0 * touched * TREE_NS;
        rows
    }

    pub(super) fn join(&mut self, flow: &Flow, used: Use, depth: usize) -> Rows {
        let (Source::Join(sides, joining), site) = (&flow.source, flow.site) else {
            unreachable!()
        };
        let is_probed = used == Use::Listed && flow.is_probing_join();
        let left = self.flow(&sides[0], if is_probed { Use::Listed } else { Use::Changes }, depth);
        let right = self.flow(&sides[1], Use::Changes, depth + 1);
        let (ratio, basis) =
            self.ratio(site, if joining.keys[0].is_empty() { right.count } else { 1.0 });
        let bytes = self.record_bytes(site, &joining.row.tree, left.bytes + right.bytes);
        let fresh = if is_probed { 1.0 } else { (left.fresh + right.fresh).min(1.0) };
        let (count, bytes) = (left.count * ratio, bytes + DERIVED_ORDER_BYTES);
        let rows = Rows { count, fresh, bytes, is_held: false };
        let indexed = |rows: Rows| rows.kept_with(TABLE_ENTRY_BYTES + ROW_BYTES);
        let visited = Rows { count: left.count.max(rows.count), ..rows };
        let own = self.add(site, depth, visited, JOIN_NS, rows);
        own.figure = Some(("selectivity", ratio, basis));
        own.batch.memory = left.gathered() + right.size() + right.count * TABLE_ENTRY_BYTES;
        own.stream.memory = indexed(right) + if is_probed { 0.0 } else { indexed(left) };
        own.batch.compute_ns += right.count * GROUP_NS;
        own.stream.compute_ns += right.count * right.fresh * GROUP_NS;
        // Each changed pair is also taken back.
        own.stream.compute_ns *= if is_probed { 1.0 } else { 2.0 };
        rows
    }
}
