package roost.flink.operators;

import java.io.Serializable;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import roost.flink.data.Change;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;
import roost.flink.expr.Formula;
import roost.flink.plan.Node;
import roost.flink.value.Fault;
import roost.flink.value.Values;

/** Keeps both sides' rows of one key, and gives the pairs that a change to them changes. */
public record Join(int site, List<Formula> conditions, List<Boolean> preserves, Formula into)
    implements Logic<Join.State> {
  static final int LEFT = 0;
  static final int RIGHT = 1;

  /** With all removals first, no pair is both made and taken back. */
  private static final List<Change.Kind> TURNS =
      List.of(Change.Kind.REMOVE, Change.Kind.REMOVE_RIGHT, Change.Kind.ADD, Change.Kind.ADD_RIGHT);

  private static final class Kept implements Serializable {
    private static final long serialVersionUID = 1;

    private final int side;
    private final Row row;
    private int matches;

    /** It is in the result without a match. */
    private boolean isAlone;

    Kept(int side, Row row) {
      this.side = side;
      this.row = row;
    }
  }

  /** Each side's rows, by their order. */
  public static final class State implements Serializable {
    private static final long serialVersionUID = 1;

    private final List<Map<String, Kept>> sides = List.of(new HashMap<>(), new HashMap<>());
  }

  public Join(Node flow) {
    this(
        flow.index("site"),
        flow.get("conditions").formulas(),
        List.of(preserves(flow, LEFT), preserves(flow, RIGHT)),
        flow.formula("into"));
  }

  static boolean preserves(Node flow, int side) {
    return (Boolean) flow.get("preserves").at(side).value();
  }

  @Override
  public State newState() {
    return new State();
  }

  @Override
  public void step(State state, String moment, List<Change> changes, Outlet out) {
    // Preserved rows that may have gained their first match, or lost their last.
    Set<Kept> doubtful = new HashSet<>();
    for (int turn = 0; turn < TURNS.size(); turn++) {
      for (Change change : changes) {
        if (change.kind() == TURNS.get(turn)) {
          Change as = change.adds() ? Change.add(moment, null) : Change.remove(moment, null);
          apply(state, new Kept(turn % 2, change.row()), as, doubtful, out);
        }
      }
    }
    for (Kept kept : doubtful) {
      if (kept.isAlone != (kept.matches == 0)) {
        kept.isAlone = !kept.isAlone;
        alone(kept, kept.isAlone ? Change.add(moment, null) : Change.remove(moment, null), out);
      }
    }
  }

  private void apply(State state, Kept given, Change as, Set<Kept> doubtful, Outlet out) {
    Map<String, Kept> own = state.sides.get(given.side);
    Kept kept = as.adds() ? given : own.remove(given.row.order());
    if (kept == null) {
      return;
    }
    for (Kept other : state.sides.get(1 - kept.side).values()) {
      boolean isLeft = kept.side == LEFT;
      if (pair(isLeft ? kept.row : other.row, isLeft ? other.row : kept.row, as, out)) {
        kept.matches++;
        other.matches += as.adds() ? 1 : -1;
        if (preserves.get(other.side)) {
          doubtful.add(other);
        }
      }
    }
    if (as.adds()) {
      own.put(kept.row.order(), kept);
      if (preserves.get(kept.side)) {
        doubtful.add(kept);
      }
    } else {
      doubtful.remove(kept);
      if (kept.isAlone) {
        alone(kept, as, out);
      }
    }
  }

  /** Says whether they match. */
  private boolean pair(Row left, Row right, Change as, Outlet out) {
    try {
      for (Formula condition : conditions) {
        if (!condition.holds(left.record(), right.record())) {
          return false;
        }
      }
    } catch (Fault fault) {
      out.fail(site, as.of(placeOf(left, right)), fault);
      return false;
    }
    finish(as.of(placeOf(left, right)), left.record(), right.record(), out);
    return true;
  }

  private static Row placeOf(Row left, Row right) {
    String order = "\0" + left.order() + "\1" + right.order();
    return new Row(order, Math.max(left.latest(), right.latest()), left.record());
  }

  private void alone(Kept kept, Change as, Outlet out) {
    Row row = kept.row;
    if (kept.side == LEFT) {
      finish(as.of(row.placed("\0" + row.order() + "\0")), row.record(), null, out);
    } else {
      finish(as.of(row.placed("\1" + row.order())), null, row.record(), out);
    }
  }

  private void finish(Change place, Object left, Object right, Outlet out) {
    try {
      out.emit(place.of(place.row().holding(Values.withinLimits(into.of(left, right)))));
    } catch (Fault fault) {
      out.fail(site, place, fault);
    }
  }

  @Override
  public boolean isEmpty(State state) {
    return state.sides.stream().allMatch(Map::isEmpty);
  }
}
