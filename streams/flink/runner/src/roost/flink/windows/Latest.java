package roost.flink.windows;

import java.util.List;
import java.util.TreeMap;
import roost.flink.data.Change;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;

/** The latest so many events of a key. */
public record Latest(int most) implements Logic<TreeMap<String, Row>> {
  @Override
  public TreeMap<String, Row> newState() {
    return new TreeMap<>();
  }

  @Override
  public void step(TreeMap<String, Row> held, String moment, List<Change> changes, Outlet out) {
    for (Change change : changes) {
      Row row = change.row();
      if (change.adds()) {
        held.put(row.order(), row);
        Row oldest = held.size() > most ? held.pollFirstEntry().getValue() : null;
        if (oldest != row) {
          out.emit(Change.add(moment, row));
        }
        if (oldest != row && oldest != null) {
          out.emit(Change.remove(moment, oldest));
        }
      } else if (held.remove(row.order()) != null) {
        out.emit(Change.remove(moment, row));
      }
    }
  }

  @Override
  public boolean isEmpty(TreeMap<String, Row> held) {
    return held.isEmpty();
  }
}
