package roost.flink.data;

import java.io.Serializable;

/**
 * A record on its way through a task.
 *
 * @param order {@link Bytes} that put a flow's rows in order, and tell them apart
 * @param latest the time of the latest event behind it
 */
public record Row(String order, long latest, Object record) implements Serializable {
  /** The time of a row that rests on no event. */
  public static final long NO_TIME = Long.MIN_VALUE;

  public Row holding(Object other) {
    return new Row(order, latest, other);
  }

  public Row placed(String other) {
    return new Row(other, latest, record);
  }
}
