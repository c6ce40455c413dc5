package roost.flink.windows;

import java.io.Serializable;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import roost.flink.data.Bytes;
import roost.flink.data.Change;
import roost.flink.data.Moment;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;
import roost.flink.plan.Hopping;

/**
 * A window by count. All of its events have one key.
 *
 * @param finish when the input ends, or null if it never does
 */
public record Counting(Hopping hopping, int input, Long finish) implements Logic<Counting.State> {
  private record Numbered(long number, Row row) implements Serializable {}

  /** The events that the window holds, and those that wait for its next end. */
  public static final class State implements Serializable {
    private static final long serialVersionUID = 1;

    private final Deque<Numbered> held = new ArrayDeque<>();
    private final Deque<Numbered> waiting = new ArrayDeque<>();
    private long count;
  }

  @Override
  public State newState() {
    return new State();
  }

  @Override
  public void step(State state, String moment, List<Change> changes, Outlet out) {
    if (changes.isEmpty()) {
      state.count = hopping.enters(state.count);
      turn(state, moment, out);
    }
    for (Change change : changes) {
      long number = state.count++;
      if (hopping.enters(number) < hopping.leaves(number)) {
        state.waiting.add(new Numbered(number, change.row()));
      }
      if (state.count % hopping.interval() == 0) {
        turn(state, moment, out);
      }
    }
  }

  private void turn(State state, String moment, Outlet out) {
    while (!state.held.isEmpty() && hopping.leaves(state.held.peek().number()) <= state.count) {
      out.emit(Change.remove(moment, state.held.remove().row()));
    }
    while (!state.waiting.isEmpty()) {
      state.held.add(state.waiting.remove());
      out.emit(Change.add(moment, state.held.getLast().row()));
    }
    out.notice(Change.fire(moment));
  }

  /** At the end it fires as if more events came, while it would hold any. */
  @Override
  public String due(State state, String last) {
    Numbered newest = state.waiting.isEmpty() ? state.held.peekLast() : state.waiting.getLast();
    long next = hopping.enters(state.count);
    if (finish == null || newest == null || hopping.leaves(newest.number()) <= next) {
      return null;
    }
    return Moment.FINISH.at(finish) + Bytes.of(input) + Bytes.of(next);
  }

  @Override
  public boolean isEmpty(State state) {
    return state.count == 0;
  }
}
