package roost.flink.plan;

import java.io.Serializable;
import java.util.List;

/** Windows of a range that end at each multiple of an interval, of time or of events. */
public record Hopping(long range, long interval) implements Serializable {
  public Hopping(Node window) {
    this(window.number("range"), window.number("interval"));
  }

  /** The end of the first window that holds this place. */
  public long enters(long place) {
    return multipleAfter(place, interval);
  }

  /** The end of the first window that starts after it. */
  public long leaves(long place) {
    return multipleAfter(place + range, interval);
  }

  /** The next time at which one of a task's inputs fires by the clock. */
  public static long tickAfter(long time, List<Long> intervals) {
    long next = Long.MAX_VALUE;
    for (long interval : intervals) {
      next = Math.min(next, multipleAfter(time, interval));
    }
    return next;
  }

  public static List<Long> intervalsOf(Node task) {
    return task.list("intervals").stream().map(interval -> (Long) interval.value()).toList();
  }

  private static long multipleAfter(long place, long interval) {
    return place + interval - Math.floorMod(place, interval);
  }
}
