package roost.flink.engine;

import java.io.Serializable;
import java.util.List;
import roost.flink.data.Change;

/** What an operator does with one key's changes, which it is given moment by moment. */
public interface Logic<S extends Serializable> extends Serializable {
  S newState();

  /** There may be no changes at a moment that {@link #due} has asked for. */
  void step(S state, String moment, List<Change> changes, Outlet out);

  /** Whether a new state would do as well. */
  boolean isEmpty(S state);

  /** The next moment after {@code last} at which it has something to do by itself, or null. */
  default String due(S state, String last) {
    return null;
  }

  /** Called when the steps have caught up with the watermark. */
  default void rest(S state, String last, Outlet out) {}
}
