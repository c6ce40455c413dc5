package roost.flink.operators;

import java.io.Serializable;
import java.util.List;
import java.util.TreeMap;
import roost.flink.data.Change;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;

/** The first so many rows. It keeps the rest too, as any of them may move up. */
public record Top(int count) implements Logic<Top.State> {
  /** By order. */
  public static final class State implements Serializable {
    private static final long serialVersionUID = 1;

    private final TreeMap<String, Row> first = new TreeMap<>();
    private final TreeMap<String, Row> rest = new TreeMap<>();
  }

  @Override
  public State newState() {
    return new State();
  }

  @Override
  public void step(State state, String moment, List<Change> changes, Outlet out) {
    for (Change change : changes) {
      if (!change.adds() && state.rest.remove(change.row().order()) == null) {
        Row gone = state.first.remove(change.row().order());
        if (gone != null) {
          out.emit(Change.remove(moment, gone));
        }
      }
    }
    changes.stream().filter(Change::adds).forEach(it -> state.rest.put(it.row().order(), it.row()));
    while (!state.rest.isEmpty()) {
      boolean isFull = state.first.size() == count;
      if (isFull && state.first.lastKey().compareTo(state.rest.firstKey()) < 0) {
        return;
      }
      Row best = state.rest.pollFirstEntry().getValue();
      if (isFull) {
        Row worst = state.first.pollLastEntry().getValue();
        state.rest.put(worst.order(), worst);
        out.emit(Change.remove(moment, worst));
      }
      state.first.put(best.order(), best);
      out.emit(Change.add(moment, best));
    }
  }

  @Override
  public boolean isEmpty(State state) {
    return state.first.isEmpty();
  }
}
