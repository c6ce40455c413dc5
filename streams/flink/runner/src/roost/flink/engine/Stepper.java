package roost.flink.engine;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import roost.flink.data.Change;
import roost.flink.data.ChangeType;
import roost.flink.data.Moment;
import roost.flink.data.StateSerializer;

/**
 * Gives a {@link Logic} each key's changes in the order of their moments, once the watermark says
 * that no earlier one can come. Its own changes then precede that watermark downstream.
 */
public final class Stepper<S extends Serializable>
    extends KeyedProcessFunction<String, Change, Change> {
  private static final class Course<S> implements Serializable {
    private static final long serialVersionUID = 1;

    private final TreeMap<String, List<Change>> agenda = new TreeMap<>();
    private final S state;
    private String last = "";

    Course(S state) {
      this.state = state;
    }

    void plan(Change change) {
      agenda.computeIfAbsent(change.at(), moment -> new ArrayList<>()).add(change);
    }
  }

  private final Logic<S> logic;

  /** A list, as adding to one is cheap in every state backend. */
  private transient ListState<Change> inbox;

  private transient ValueState<Serializable> stored;

  public Stepper(Logic<S> logic) {
    this.logic = logic;
  }

  @Override
  public void open(OpenContext context) {
    inbox =
        getRuntimeContext().getListState(new ListStateDescriptor<>("inbox", ChangeType.INSTANCE));
    stored =
        getRuntimeContext().getState(new ValueStateDescriptor<>("course", new StateSerializer()));
  }

  @Override
  public void processElement(Change change, Context context, Collector<Change> out)
      throws Exception {
    inbox.add(change);
    context.timerService().registerEventTimeTimer(Moment.timeOf(change.at()));
  }

  @Override
  public void onTimer(long time, OnTimerContext context, Collector<Change> out) throws Exception {
    @SuppressWarnings("unchecked")
    Course<S> known = (Course<S>) stored.value();
    Course<S> course = known == null ? new Course<>(logic.newState()) : known;
    for (Change change : inbox.get()) {
      course.plan(change);
      if (change.until() != null) {
        course.plan(change.ending());
      }
    }
    inbox.clear();

    Outlet outlet =
        new Outlet(
            out::collect,
            notice -> context.output(Outlet.NOTICES, notice),
            line -> context.output(Outlet.LINES, line));
    // In batch execution it is at the end, and takes no further timers.
    long watermark = context.timerService().currentWatermark();
    String next = next(course);
    for (; next != null && Moment.timeOf(next) <= watermark; next = next(course)) {
      List<Change> changes = course.agenda.remove(next);
      // After a restart, a straggler can be behind what was done before.
      course.last = next.compareTo(course.last) > 0 ? next : Moment.justAfter(course.last);
      logic.step(course.state, course.last, changes == null ? List.of() : changes, outlet);
    }
    logic.rest(course.state, course.last, outlet);

    if (next != null) {
      context.timerService().registerEventTimeTimer(Moment.timeOf(next));
    }
    stored.update(next == null && logic.isEmpty(course.state) ? null : course);
  }

  private String next(Course<S> course) {
    String due = logic.due(course.state, course.last);
    String planned = course.agenda.isEmpty() ? null : course.agenda.firstKey();
    return due == null || planned != null && planned.compareTo(due) < 0 ? planned : due;
  }
}
