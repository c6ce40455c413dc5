package roost.flink.operators;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import roost.flink.data.Change;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;
import roost.flink.expr.Aggregate;
import roost.flink.expr.Formula;
import roost.flink.plan.Node;
import roost.flink.value.Fault;
import roost.flink.value.Values;

/** Replaces a group's row whenever it gains or loses a member. */
public record Groups(int site, List<Formula> keys, List<Aggregate> functions, Formula into)
    implements Logic<Groups.State> {
  /** A group, and its row if it has one. */
  public static final class State implements Serializable {
    private static final long serialVersionUID = 1;

    private final Tally tally;
    private Row row;

    State(Tally tally) {
      this.tally = tally;
    }
  }

  public Groups(Node flow) {
    this(flow.index("site"), formulasOf(flow, "keys"), functionsOf(flow), flow.formula("into"));
  }

  static List<Formula> formulasOf(Node flow, String name) {
    return flow.list(name).stream().map(column -> column.formula("formula")).toList();
  }

  static List<Aggregate> functionsOf(Node flow) {
    return flow.list("aggregates").stream()
        .map(column -> Aggregate.named(column.text("function")))
        .toList();
  }

  @Override
  public State newState() {
    return new State(new Tally(functions));
  }

  @Override
  public void step(State group, String moment, List<Change> changes, Outlet out) {
    // A changed row goes and comes under one order.
    changes.stream().filter(it -> !it.adds()).forEach(it -> group.tally.add(it.row(), -1));
    changes.stream().filter(Change::adds).forEach(it -> group.tally.add(it.row(), 1));
    if (group.row != null) {
      out.emit(Change.remove(moment, group.row));
      group.row = null;
    }
    if (group.tally.isEmpty()) {
      return;
    }
    Row first = group.tally.first();
    try {
      List<Object> columns = new ArrayList<>();
      keys.forEach(key -> columns.add(Values.canonical(key.of(first.record()))));
      group.tally.addResults(columns);
      Object record = into.ofGroup(first.record(), columns.toArray());
      group.row = first.holding(Values.withinLimits(record));
    } catch (Fault fault) {
      out.fail(site, Change.add(moment, first), fault);
      return;
    }
    out.emit(Change.add(moment, group.row));
  }

  @Override
  public boolean isEmpty(State group) {
    return group.tally.isEmpty();
  }
}
