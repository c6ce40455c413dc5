package roost.flink.windows;

import java.util.List;
import java.util.TreeMap;
import roost.flink.data.Change;
import roost.flink.data.Moment;
import roost.flink.data.Row;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;
import roost.flink.value.Fault;

/** One key's open session. With {@code every event} it is shown while open, else as it closes. */
public record Sessions(long gap, boolean isEveryEvent, int input, int site)
    implements Logic<TreeMap<String, Row>> {
  private static final long MAX_SESSION_MS = 86_400_000;

  @Override
  public TreeMap<String, Row> newState() {
    return new TreeMap<>();
  }

  @Override
  public void step(TreeMap<String, Row> open, String moment, List<Change> changes, Outlet out) {
    if (changes.isEmpty()) {
      close(open, moment, out);
    }
    for (Change change : changes) {
      long now = Moment.timeOf(moment);
      long joinsFrom = open.isEmpty() ? now : Math.min(now, open.firstEntry().getValue().latest());
      if (change.row().latest() + gap <= joinsFrom) {
        out.fail(site, change, new Fault(Intake.LATE));
        continue;
      }
      open.put(change.row().order(), change.row());
      if (isEveryEvent) {
        out.emit(Change.add(moment, change.row()));
      }
    }
  }

  private void close(TreeMap<String, Row> open, String moment, Outlet out) {
    String hidden = Moment.sessionHidden(moment);
    for (Row row : open.values()) {
      out.emit(isEveryEvent ? Change.remove(moment, row) : Change.add(moment, row).lasting(hidden));
    }
    if (!isEveryEvent) {
      out.notice(Change.fire(moment));
    }
    open.clear();
  }

  @Override
  public String due(TreeMap<String, Row> open, String last) {
    if (open.isEmpty()) {
      return null;
    }
    Row first = open.firstEntry().getValue();
    long latest = open.lastEntry().getValue().latest();
    long end = Math.min(latest + gap, first.latest() + MAX_SESSION_MS);
    // A late event can have moved the start, and with it the end into the past.
    end = Math.max(end, Moment.timeOf(last) + 1);
    return isEveryEvent ? Moment.EXPIRY.at(end) : Moment.sessionShown(end, input, first.order());
  }

  @Override
  public boolean isEmpty(TreeMap<String, Row> open) {
    return open.isEmpty();
  }
}
