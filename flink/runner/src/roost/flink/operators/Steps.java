package roost.flink.operators;

import java.io.Serializable;
import java.util.List;
import roost.flink.data.Bytes;
import roost.flink.data.Change;
import roost.flink.data.Row;
import roost.flink.engine.Outlet;
import roost.flink.engine.Stateless;
import roost.flink.expr.Formula;
import roost.flink.plan.Node;
import roost.flink.value.Fault;
import roost.flink.value.Values;

/** The record-wise operators. A row that goes gives what it gave when it came. */
public final class Steps implements Stateless.Work<Change> {
  private static final int MAX_EXPANSION = 1_000_000;

  private record Key(Formula formula, boolean isDescending) implements Serializable {}

  private record Step(String kind, int site, Formula formula, Formula into, List<Key> keys)
      implements Serializable {
    Step(Node step) {
      this(
          step.text("kind"),
          step.index("site"),
          step.formula("formula"),
          step.formula("into"),
          step.has("keys") ? step.list("keys").stream().map(Steps::keyOf).toList() : null);
    }
  }

  private final List<Step> steps;

  public Steps(List<Node> steps) {
    this.steps = steps.stream().map(Step::new).toList();
  }

  private static Key keyOf(Node key) {
    return new Key(key.formula("formula"), key.is("descends"));
  }

  @Override
  public void take(Change change, Outlet out) {
    run(0, change, change.row(), MAX_EXPANSION, out);
  }

  /** {@code share} is how many rows this one may still become. */
  private void run(int first, Change change, Row given, int share, Outlet out) {
    Row row = given;
    for (int at = first; at < steps.size(); at++) {
      Step step = steps.get(at);
      try {
        switch (step.kind()) {
          case "filter" -> row = step.formula().holds(row.record(), null) ? row : null;
          case "transform" ->
              row = row.holding(Values.withinLimits(step.formula().of(row.record())));
          case "sort" -> row = sorted(step.keys(), row);
          default -> {
            expand(at, change, row, share, out);
            row = null;
          }
        }
      } catch (Fault fault) {
        out.fail(step.site(), change.of(row), fault);
        row = null;
      }
      if (row == null) {
        return;
      }
    }
    out.emit(change.of(row));
  }

  private static Row sorted(List<Key> keys, Row row) {
    StringBuilder order = new StringBuilder();
    for (Key key : keys) {
      Object value = Values.withinLimits(key.formula().of(row.record()));
      order.append(Bytes.ofSortKey(value, key.isDescending()));
    }
    return row.placed(order.append(row.order()).toString());
  }

  private void expand(int at, Change change, Row row, int share, Outlet out) {
    Step step = steps.get(at);
    Object list = Values.withinLimits(step.formula().of(row.record()));
    if (list == null) {
      return;
    }
    if (!(list instanceof List<?> items)) {
      throw Fault.wrongType("`expand` needs an array", list);
    }
    if (items.size() > share) {
      throw new Fault("one record would become over " + MAX_EXPANSION + " rows");
    }
    for (int place = 0; place < items.size(); place++) {
      Row own = new Row(row.order() + Bytes.of(place), row.latest(), items.get(place));
      try {
        if (step.into() != null) {
          own = own.holding(Values.withinLimits(step.into().of(row.record(), own.record())));
        }
      } catch (Fault fault) {
        out.fail(step.site(), change.of(own), fault);
        continue;
      }
      run(at + 1, change, own, share / items.size(), out);
    }
  }
}
