package roost.flink.outputs;

import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import roost.flink.data.Bytes;
import roost.flink.data.Change;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;
import roost.flink.io.Lines;
import roost.flink.value.Fault;
import roost.flink.value.Json;

/**
 * One user's feature, or one tokey key.
 *
 * @param sendsEachStep else only the value at the watermark is sent
 */
public record Keyed(int sink, int site, boolean sendsEachStep) implements Logic<Keyed.State> {
  private static final int MAX_VALUE_BYTES = 1 << 20;
  private static final String NO_ENTRY = "";

  /** By entry, and then by the latest event and the order. The last wins. */
  public static final class State implements Serializable {
    private static final long serialVersionUID = 1;

    private final TreeMap<String, TreeMap<String, Row>> entries = new TreeMap<>();

    /** The name, while a change to it is unsent. */
    private String unsent;
  }

  @Override
  public State newState() {
    return new State();
  }

  @Override
  public void step(State state, String moment, List<Change> changes, Outlet out) {
    changes.stream().filter(change -> !change.adds()).forEach(change -> apply(state, change));
    changes.stream().filter(Change::adds).forEach(change -> apply(state, change));
    if (sendsEachStep) {
      rest(state, moment, out);
    }
  }

  private static void apply(State state, Change change) {
    Row row = change.row();
    Object entry = part(row, 1);
    String key = entry == null ? NO_ENTRY : Bytes.ofValue(entry);
    TreeMap<String, Row> rivals = state.entries.computeIfAbsent(key, it -> new TreeMap<>());
    rivals.compute(Bytes.of(row.latest()) + row.order(), (rank, old) -> change.adds() ? row : null);
    if (rivals.isEmpty()) {
      state.entries.remove(key);
    }
    state.unsent = (String) part(row, 0);
  }

  /** Also sends a value that has not changed: before a restart, another may have been sent. */
  @Override
  public void rest(State state, String last, Outlet out) {
    if (state.unsent == null) {
      return;
    }
    Map<String, Object> object = new LinkedHashMap<>();
    long latest = Row.NO_TIME;
    Object plain = null;
    for (TreeMap<String, Row> rivals : state.entries.values()) {
      Row winner = rivals.lastEntry().getValue();
      latest = Math.max(latest, winner.latest());
      if (part(winner, 1) instanceof String entry) {
        object.put(entry, part(winner, 2));
      } else {
        plain = part(winner, 2);
      }
    }
    String json = state.entries.isEmpty() ? null : Json.write(object.isEmpty() ? plain : object);
    if (json != null && json.getBytes(StandardCharsets.UTF_8).length > MAX_VALUE_BYTES) {
      Row blamed = new Row(Bytes.ofValue(state.unsent), latest, state.unsent);
      out.fail(site, Change.add(last, blamed), Fault.tooLarge());
      json = null;
    }
    out.send(Lines.keyed(sink, last, state.unsent, json, latest));
    state.unsent = null;
  }

  private static Object part(Row named, int index) {
    return ((List<?>) named.record()).get(index);
  }

  @Override
  public boolean isEmpty(State state) {
    return state.entries.isEmpty();
  }
}
