package roost.flink.io;

import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import roost.flink.data.Event;
import roost.flink.plan.Node;

/**
 * Drops a message that a checkpoint holds and Roost delivers again, as it does if a failure came
 * before the acknowledgement. It is keyed by the message's place.
 */
public final class Repeats extends KeyedProcessFunction<Long, Event, Event> {
  private final Node live;
  private transient ValueState<Boolean> isSeen;

  public Repeats(Node live) {
    this.live = live;
  }

  @Override
  public void open(OpenContext context) {
    isSeen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.BOOLEAN));
  }

  @Override
  public void processElement(Event event, Context context, Collector<Event> out)
      throws IOException {
    if (isSeen.value() != null) {
      return;
    }
    isSeen.update(true);
    // An event that took very long to reach the log arrives now.
    long now = context.timerService().currentWatermark() + 1;
    long acknowledgedBy = Math.max(now, event.received - live.number("delay_ms"));
    context.timerService().registerEventTimeTimer(acknowledgedBy);
    long arrival = Math.max(now, event.arrival);
    out.collect(new Event(event.time, event.received, event.place, arrival, event.json));
  }

  @Override
  public void onTimer(long time, OnTimerContext context, Collector<Event> out) {
    isSeen.clear();
  }
}
