package roost.flink.operators;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import roost.flink.data.Bytes;
import roost.flink.data.Change;
import roost.flink.data.Moment;
import roost.flink.data.Row;
import roost.flink.engine.Gatherer;
import roost.flink.engine.Outlet;
import roost.flink.expr.Aggregate;
import roost.flink.expr.Formula;
import roost.flink.plan.Node;
import roost.flink.value.Fault;
import roost.flink.value.Names;
import roost.flink.value.Values;

/**
 * Turns rows into members of their groups. Those of one group that come and go together are
 * aggregated here, so even a single group is mostly computed in parallel.
 */
public final class Members extends Gatherer {
  private static final int MAX_GATHERED_ROWS = 100_000;

  private final int site;
  private final List<Formula> keys;
  private final List<String> identities;
  private final List<Formula> inputs;
  private final List<Aggregate> functions;

  /** By their change, without its row. */
  private final Map<Change, Tally> gathered = new HashMap<>();

  private int gatheredRows;

  public Members(Node flow) {
    site = flow.index("site");
    keys = Groups.formulasOf(flow, "keys");
    identities = flow.list("keys").stream().map(key -> key.text("identity")).toList();
    inputs = Groups.formulasOf(flow, "aggregates");
    functions = Groups.functionsOf(flow);
  }

  @Override
  protected void take(Change change, Outlet out) {
    Change member;
    try {
      member = change.keyed(keyOf(change.row().record())).of(memberOf(change.row()));
    } catch (Fault fault) {
      out.fail(site, change, fault);
      return;
    }
    if (change.until() == null || !Moment.TICK.causes(change.at())) {
      out.emit(member);
      return;
    }
    Tally tally = gathered.computeIfAbsent(member.of(null), pane -> new Tally(functions));
    tally.add(member.row(), 1);
    tally.narrow();
    if (++gatheredRows >= MAX_GATHERED_ROWS) {
      release(Long.MAX_VALUE, out);
    }
  }

  @Override
  protected void release(long time, Outlet out) {
    for (Iterator<Map.Entry<Change, Tally>> all = gathered.entrySet().iterator(); all.hasNext(); ) {
      Map.Entry<Change, Tally> pane = all.next();
      if (Moment.timeOf(pane.getKey().at()) <= time) {
        out.emit(pane.getKey().of(pane.getValue().asMember()));
        all.remove();
      }
    }
    if (gathered.isEmpty()) {
      gatheredRows = 0;
    }
  }

  private String keyOf(Object record) {
    StringBuilder key = new StringBuilder();
    for (int at = 0; at < keys.size(); at++) {
      Object value = Values.withinLimits(keys.get(at).of(record));
      String name =
          switch (identities.get(at)) {
            case "user" -> Names.user(value);
            case "entry" -> Names.entry(value);
            default -> null;
          };
      key.append(Bytes.ofValue(name == null ? value : name));
    }
    return key.toString();
  }

  private Row memberOf(Row row) {
    List<Object> parts = new ArrayList<>();
    parts.add(row.record());
    for (int at = 0; at < inputs.size(); at++) {
      Aggregate function = functions.get(at);
      Object value = function.checked(inputs.get(at).of(row.record()));
      parts.add(Summary.partOf(function, row.order(), value));
    }
    return row.holding(parts);
  }
}
