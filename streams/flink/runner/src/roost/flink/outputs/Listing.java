package roost.flink.outputs;

import java.io.Serializable;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import roost.flink.data.Bytes;
import roost.flink.data.Change;
import roost.flink.data.Moment;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;
import roost.flink.io.Lines;
import roost.flink.plan.Hopping;

/**
 * Sends the whole result at each firing. The rows are spread over shares, and every share hears of
 * every firing.
 *
 * @param tellsOfFirings a file is replaced by a firing that has no rows, too
 */
public record Listing(int sink, List<Long> intervals, boolean tellsOfFirings)
    implements Logic<Listing.State> {
  private static final int SHARES = 32;

  /** One share of the result. */
  public static final class State implements Serializable {
    private static final long serialVersionUID = 1;

    private final Map<String, Row> rows = new LinkedHashMap<>();

    /** The panes that the windows of time hold. */
    private int busy;
  }

  public static void toOneShare(Change change, Outlet out) {
    out.emit(change.keyed(Bytes.of(Math.floorMod(change.row().order().hashCode(), SHARES))));
  }

  public static void toAllShares(Change notice, Outlet out) {
    for (int share = 0; share < SHARES; share++) {
      out.emit(notice.keyed(Bytes.of(share)));
    }
  }

  @Override
  public State newState() {
    return new State();
  }

  @Override
  public void step(State state, String moment, List<Change> changes, Outlet out) {
    boolean fires = false;
    for (Change change : changes) {
      switch (change.kind()) {
        case REMOVE -> state.rows.remove(change.row().order());
        case BUSY -> state.busy++;
        case IDLE -> state.busy--;
        case FIRE -> fires = true;
        default -> {}
      }
    }
    changes.stream().filter(Change::adds).forEach(it -> state.rows.put(it.row().order(), it.row()));
    if (fires || state.busy > 0 && Moment.TICK.causes(moment)) {
      state.rows.values().forEach(row -> out.send(Lines.record(sink, moment, row)));
      if (tellsOfFirings) {
        out.send(Lines.fired(sink, moment));
      }
    }
  }

  @Override
  public String due(State state, String last) {
    if (state.busy <= 0 || state.rows.isEmpty() && !tellsOfFirings) {
      return null;
    }
    long ticked = Moment.timeOf(last) - (Moment.EXPIRY.causes(last) ? 1 : 0);
    return Moment.TICK.at(Hopping.tickAfter(ticked, intervals));
  }

  @Override
  public boolean isEmpty(State state) {
    return state.rows.isEmpty() && state.busy == 0;
  }
}
