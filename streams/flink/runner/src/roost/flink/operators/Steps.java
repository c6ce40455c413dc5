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

/** The record-wise operators. A row that goes gives what it gave when it came. */
public final class Steps implements Stateless.Work<Change> {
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
    Expansion expansion = new Expansion(out);
    run(0, change, change.row(), expansion);
    expansion.release();
  }

  private void run(int first, Change change, Row given, Expansion expansion) {
    Row row = given;
    for (int at = first; at < steps.size(); at++) {
      Step step = steps.get(at);
      try {
        switch (step.kind()) {
          case "filter" -> row = step.formula().holds(row.record(), null) ? row : null;
          case "transform" -> row = row.holding(expansion.make(step.formula().of(row.record())));
          case "sort" -> row = sorted(step.keys(), row, expansion);
          default -> {
            expand(at, change, row, expansion);
            if (first == 0 && expansion.isPastALimit()) {
              throw expansion.abandon();
            }
            row = null;
          }
        }
      } catch (Fault fault) {
        expansion.fail(step.site(), change.of(row), fault);
        row = null;
      }
      if (row == null) {
        return;
      }
    }
    expansion.emit(change.of(row));
  }

  private static Row sorted(List<Key> keys, Row row, Expansion expansion) {
    StringBuilder order = new StringBuilder();
    for (Key key : keys) {
      Object value = expansion.make(key.formula().of(row.record()));
      order.append(Bytes.ofSortKey(value, key.isDescending()));
    }
    return row.placed(order.append(row.order()).toString());
  }

  private void expand(int at, Change change, Row row, Expansion expansion) {
    Step step = steps.get(at);
    Object list = expansion.make(step.formula().of(row.record()));
    if (list == null) {
      return;
    }
    if (!(list instanceof List<?> items)) {
      throw Fault.wrongType("`expand` needs an array", list);
    }
    expansion.addItems(items.size());
    for (int place = 0; place < items.size() && !expansion.isPastALimit(); place++) {
      Row own = new Row(row.order() + Bytes.of(place), row.latest(), items.get(place));
      try {
        if (step.into() != null) {
          own = own.holding(expansion.make(step.into().of(row.record(), own.record())));
        }
      } catch (Fault fault) {
        expansion.fail(step.site(), change.of(own), fault);
        continue;
      }
      run(at + 1, change, own, expansion);
    }
  }
}
