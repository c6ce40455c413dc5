package roost.flink.operators;

import java.util.ArrayList;
import java.util.List;
import roost.flink.data.Bytes;
import roost.flink.data.Change;
import roost.flink.engine.Outlet;
import roost.flink.engine.Stateless;
import roost.flink.expr.Formula;
import roost.flink.plan.Node;
import roost.flink.value.Fault;
import roost.flink.value.Values;

/** Keys one side of a join. A row with a null key joins nothing, so it gets a key of its own. */
public record JoinSide(int site, List<Formula> keys, boolean isRight, boolean isPreserved)
    implements Stateless.Work<Change> {
  public JoinSide(Node flow, int side) {
    this(
        flow.index("site"),
        flow.get("keys").at(side).formulas(),
        side == Join.RIGHT,
        Join.preserves(flow, side));
  }

  @Override
  public void take(Change change, Outlet out) {
    List<Object> parts = new ArrayList<>();
    try {
      keys.forEach(key -> parts.add(key.of(change.row().record())));
      Values.withinLimits(parts.size() == 1 ? parts.get(0) : parts);
    } catch (Fault fault) {
      out.fail(site, change, fault);
      return;
    }
    boolean joins = !parts.contains(null);
    if (joins || isPreserved) {
      String side = isRight ? ">" : "<";
      String key = joins ? "=" + Bytes.ofValue(parts) : side + change.row().order();
      out.emit((isRight ? change.onTheRight() : change).keyed(key));
    }
  }
}
