package roost.flink;

import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamSource;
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

    // Over files each input reads for itself, as a shared reader would need edges to them all.
    IntFunction<DataStream<Event>> sources =
        plan.has("live") ? subscriptions(flink, plan)::get : index -> read(flink, plan, index);
    plan.list("tasks").forEach(task -> TaskGraph.build(task, plan.has("live"), sources));
    flink.executeAsync(plan.text("name"));
  }

  private static List<DataStream<Event>> subscriptions(
      StreamExecutionEnvironment flink, Node plan) {
    List<DataStream<Event>> topics = new ArrayList<>();
    for (Node source : plan.list("sources")) {
      topics.add(
          read(flink, plan, topics.size())
              .uid("=" + topics.size())
              .keyBy(it -> it.place, Types.LONG)
              .process(new Repeats(plan.get("live")))
              .uid(source.text("name") + "="));
    }
    return topics;
  }

  private static DataStreamSource<Event> read(
      StreamExecutionEnvironment flink, Node plan, int index) {
    String name = plan.get("sources").at(index).text("name");
    return flink.fromSource(new RoostSource(plan, index), WatermarkStrategy.noWatermarks(), name);
  }
}
