package roost.flink;

import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import roost.flink.data.Event;
import roost.flink.io.Repeats;
import roost.flink.io.RoostSource;
import roost.flink.plan.Node;
import roost.flink.plan.TimeZones;
import roost.flink.value.Json;

/** Runs JsFlow tasks on Flink. Its one argument is their plan, in JSON. */
public final class Main {
  private static final long FORMAT = 1;

  private Main() {}

  public static void main(String[] arguments) throws Exception {
    Node plan = new Node(Json.parse(arguments[0]));
    if (plan.number("format") != FORMAT) {
      throw new IllegalArgumentException(
          "the plan has format " + plan.number("format") + ", and this runner reads " + FORMAT);
    }
    TimeZones.check(plan.value());
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    // Nothing is changed once it is made.
    flink.getConfig().enableObjectReuse();
    if (!plan.has("live")) {
      // The readers of files keep no place, so a job that restarts must do so from its start.
      flink.getCheckpointConfig().disableCheckpointing();
    }

    List<DataStream<Event>> sources = new ArrayList<>();
    for (Node source : plan.list("sources")) {
      String name = source.text("name");
      RoostSource reader = new RoostSource(plan, sources.size());
      DataStream<Event> events =
          flink
              .fromSource(reader, WatermarkStrategy.noWatermarks(), name)
              .uid("=" + sources.size());
      if (plan.has("live")) {
        Repeats repeats = new Repeats(plan.get("live"));
        events = events.keyBy(it -> it.place, Types.LONG).process(repeats).uid(name + "=");
      }
      sources.add(events);
    }
    plan.list("tasks").forEach(task -> TaskGraph.build(task, plan.has("live"), sources));
    flink.executeAsync(plan.text("name"));
  }
}
