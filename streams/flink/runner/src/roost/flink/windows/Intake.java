package roost.flink.windows;

import java.util.List;
import roost.flink.data.Bytes;
import roost.flink.data.Change;
import roost.flink.data.Event;
import roost.flink.data.Moment;
import roost.flink.data.Row;
import roost.flink.engine.Outlet;
import roost.flink.engine.Stateless;
import roost.flink.expr.Formula;
import roost.flink.plan.Hopping;
import roost.flink.plan.Node;
import roost.flink.value.Fault;
import roost.flink.value.Json;
import roost.flink.value.Values;

/** Parses one input's events, and says when each comes and, if that is known, when it goes. */
public final class Intake implements Stateless.Work<Event> {
  public static final String LATE = "the event came after its windows had closed";
  private static final String EARLY = "the event is dated more than an hour ahead";
  private static final String UNREADABLE =
      "the event holds a number or a character that is out of range";
  private static final long MAX_AHEAD_MS = 3_600_000;
  private static final long CLOCK_SKEW_MS = 60_000;

  private final Node window;
  private final int site;
  private final String source;
  private final List<String> fields;
  private final Formula key;
  private final List<Long> intervals;

  /** How far ahead of the task's time an event still counts at once. */
  private final long aheadMs;

  /** The last notice, which the next event usually repeats. */
  private transient Change noticed;

  public Intake(Node task, Node input) {
    window = input.get("window");
    site = input.index("site");
    source = Bytes.of(input.number("source"));
    fields =
        input.has("fields")
            ? input.list("fields").stream().map(name -> (String) name.value()).toList()
            : null;
    key = window.formula("key");
    intervals = Hopping.intervalsOf(task);
    aheadMs = window.is("every_event") ? CLOCK_SKEW_MS + task.number("delay_ms") : 0;
  }

  @Override
  public void take(Event event, Outlet out) {
    String kind = window.text("kind");
    try {
      if (!kind.equals("counting") && event.time > event.received + MAX_AHEAD_MS) {
        throw new Fault(EARLY);
      }
      switch (kind) {
        case "stored" -> out.emit(Change.add(Moment.START, rowOf(event)));
        case "hopping" -> takeTimed(event, out);
        case "counting" -> out.emit(Change.add(arrivalOf(event), rowOf(event)));
        default -> takeSingly(event, out);
      }
    } catch (Fault fault) {
      Row whole = new Row(event.order(), event.time, wholeOf(event));
      out.fail(site, Change.add(arrivalOf(event), whole), fault);
    }
  }

  private void takeTimed(Event event, Outlet out) {
    Hopping hopping = new Hopping(window);
    long enters = hopping.enters(event.time);
    long leaves = hopping.leaves(event.time);
    if (enters >= leaves) {
      return;
    }
    if (enters <= event.arrival) {
      enters = Hopping.tickAfter(event.arrival, intervals);
      if (enters >= leaves) {
        throw new Fault(LATE);
      }
    }
    Change busy =
        new Change(Change.Kind.BUSY, "", Moment.TICK.at(enters), Moment.TICK.at(leaves), null);
    if (!busy.equals(noticed)) {
      noticed = busy;
      out.notice(busy);
    }
    out.emit(Change.add(busy.at(), rowOf(event)).lasting(busy.until()));
  }

  private void takeSingly(Event event, Outlet out) {
    Row row = rowOf(event);
    String own = key == null ? "" : Bytes.ofValue(Values.withinLimits(key.of(row.record())));
    String at =
        event.time > event.arrival + aheadMs
            ? Moment.DUE_EVENT.at(event.time) + row.order() + source
            : arrivalOf(event);
    Change change = Change.add(at, row).keyed(own);
    if (window.has("range")) {
      long end = event.time + window.number("range");
      if (end <= Moment.timeOf(at)) {
        throw new Fault(LATE);
      }
      change = change.lasting(Moment.EXPIRY.at(end));
    }
    // Only a task's first firing matters to those who hear of these.
    if (window.is("every_event") && (noticed == null || at.compareTo(noticed.at()) < 0)) {
      noticed = Change.fire(at);
      out.notice(noticed);
    }
    out.emit(change);
  }

  private String arrivalOf(Event event) {
    return Moment.EVENT.at(event.arrival) + source + Bytes.of(event.place);
  }

  private Row rowOf(Event event) {
    try {
      Object record =
          fields == null ? Json.parse(event.json) : Json.parseFields(event.json, fields);
      return new Row(event.order(), event.time, record);
    } catch (Fault fault) {
      throw new Fault(UNREADABLE);
    }
  }

  private static Object wholeOf(Event event) {
    try {
      return Json.parse(event.json);
    } catch (Fault fault) {
      return event.json;
    }
  }
}
