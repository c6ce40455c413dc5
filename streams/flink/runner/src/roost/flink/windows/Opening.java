package roost.flink.windows;

import java.util.ArrayList;
import java.util.List;
import roost.flink.data.Change;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;

/** Holds a file's records back until the task first fires, which then sends them as new. */
public record Opening() implements Logic<ArrayList<Row>> {
  @Override
  public ArrayList<Row> newState() {
    return new ArrayList<>();
  }

  @Override
  public void step(ArrayList<Row> held, String moment, List<Change> changes, Outlet out) {
    for (Change change : changes) {
      if (change.adds()) {
        held.add(change.row());
      } else {
        held.forEach(row -> out.emit(Change.add(moment, row)));
        held.clear();
      }
    }
  }

  @Override
  public boolean isEmpty(ArrayList<Row> held) {
    return held.isEmpty();
  }
}
