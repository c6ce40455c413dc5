package roost.flink;

import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import roost.flink.data.Change;
import roost.flink.data.ChangeType;
import roost.flink.data.Event;
import roost.flink.data.Moment;
import roost.flink.engine.Gatherer;
import roost.flink.engine.Logic;
import roost.flink.engine.Outlet;
import roost.flink.engine.Stateless;
import roost.flink.engine.Stepper;
import roost.flink.io.Lines;
import roost.flink.io.ResultSink;
import roost.flink.operators.Groups;
import roost.flink.operators.Join;
import roost.flink.operators.JoinSide;
import roost.flink.operators.Members;
import roost.flink.operators.Script;
import roost.flink.operators.Steps;
import roost.flink.operators.Top;
import roost.flink.outputs.Keyed;
import roost.flink.outputs.Listing;
import roost.flink.outputs.Naming;
import roost.flink.plan.Hopping;
import roost.flink.plan.Node;
import roost.flink.windows.Counting;
import roost.flink.windows.Intake;
import roost.flink.windows.Latest;
import roost.flink.windows.Opening;
import roost.flink.windows.Sessions;

/**
 * Lays one task out as Flink operators. In batch execution, each result that leaves a chain of them
 * takes an eighth of a default task manager's network buffers, and a job cannot change that. So
 * over files no chain has more than two: its rows, and its notices.
 */
final class TaskGraph {
  private final Node task;
  private final boolean isLive;
  private final List<DataStream<Change>> inputs = new ArrayList<>();
  private final List<DataStream<Change>> notices = new ArrayList<>();
  private final List<DataStream<String>> lines = new ArrayList<>();
  private DataStream<Change> firings;

  private TaskGraph(Node task, boolean isLive) {
    this.task = task;
    this.isLive = isLive;
  }

  static void build(Node task, boolean isLive, IntFunction<DataStream<Event>> sources) {
    TaskGraph graph = new TaskGraph(task, isLive);
    graph.addInputs(sources);
    List<Node> outputs = task.list("outputs");
    for (int sink = 0; sink < outputs.size(); sink++) {
      graph.addOutput(sink, outputs.get(sink));
    }
    // A live job's progress is the watermark of all its lines. Other sinks join their chains.
    for (DataStream<String> lines : isLive ? List.of(all(graph.lines)) : graph.lines) {
      lines.sinkTo(new ResultSink(task.text("url"), isLive)).name("to Roost");
    }
  }

  private void addInputs(IntFunction<DataStream<Event>> sources) {
    List<Node> given = task.list("inputs");
    for (Node input : given) {
      DataStream<Event> events = sources.apply(input.index("source"));
      SingleOutputStreamOperator<Change> taken = each(events, new Intake(task, input), input);
      SingleOutputStreamOperator<Change> held = windowed(taken, input);
      inputs.add(held);
      notices.add(taken.getSideOutput(Outlet.NOTICES));
      if (held != taken) {
        notices.add(held.getSideOutput(Outlet.NOTICES));
      }
    }
    for (int at = 0; at < given.size(); at++) {
      if (task.is("every_event") && isStored(given.get(at))) {
        Node input = given.get(at);
        inputs.set(at, keyed(inputs.get(at).union(firings(input)), new Opening(), input));
      }
    }
  }

  /** All the notices, from one operator. Its readers are keyed alike, so they share one result. */
  private DataStream<Change> firings(Node site) {
    if (firings == null) {
      Stateless.Work<Change> pass =
          task.is("every_event") ? (notice, out) -> out.emit(notice) : Listing::toAllShares;
      firings = each(all(notices), pass, site);
    }
    return firings;
  }

  private static boolean isStored(Node input) {
    return input.get("window").text("kind").equals("stored");
  }

  private SingleOutputStreamOperator<Change> windowed(
      SingleOutputStreamOperator<Change> events, Node input) {
    Node window = input.get("window");
    int index = inputs.size();
    Long finish = (Long) task.get("finish_ms").value();
    boolean isEveryEvent = window.is("every_event");
    Logic<?> logic =
        switch (window.text("kind")) {
          case "counting" -> new Counting(new Hopping(window), index, finish);
          case "session" ->
              new Sessions(window.number("gap"), isEveryEvent, index, input.index("site"));
          default -> window.has("last") ? new Latest(window.index("last")) : null;
        };
    return logic == null ? events : keyed(events, logic, input);
  }

  private DataStream<Change> rowsOf(Node flow) {
    DataStream<Change> rows =
        switch (flow.text("kind")) {
          case "input" -> inputs.get(flow.index("input"));
          case "group" -> keyed(gathered(new Members(flow), flow), new Groups(flow), flow);
          case "join" -> keyed(sideOf(flow, 0).union(sideOf(flow, 1)), new Join(flow), flow);
          case "top" -> keyed(together(flow), new Top(flow.index("count")), flow);
          case "udf" -> gathered(new Script(task, flow.index("site")), flow);
          default -> throw new IllegalArgumentException("no operator is a " + flow.text("kind"));
        };
    List<Node> steps = flow.list("steps");
    return steps.isEmpty() ? rows : each(rows, new Steps(steps), steps.get(0));
  }

  private DataStream<Change> sideOf(Node flow, int side) {
    return each(rowsOf(flow.get("sides").at(side)), new JoinSide(flow, side), flow);
  }

  private DataStream<Change> together(Node flow) {
    return each(rowsOf(flow.get("from")), (change, out) -> out.emit(change.keyed("")), flow);
  }

  private void addOutput(int sink, Node output) {
    DataStream<Change> rows = rowsOf(output.get("flow"));
    String kind = output.text("kind");
    List<Node> given = task.list("inputs");
    if (kind.equals("tofeature") || kind.equals("tokey")) {
      Naming naming = new Naming(output.index("site"), output.text("key"));
      keyed(each(rows, naming, output), new Keyed(sink, naming.site(), !isLive), output);
    } else if (given.stream().allMatch(TaskGraph::isStored)) {
      String once = Moment.TICK.at(0);
      each(rows, (change, out) -> out.send(Lines.record(sink, once, change.row())), output);
    } else if (task.is("every_event") || isOneSession(given) && !kind.equals("write")) {
      each(rows, (change, out) -> sendIfNew(sink, change, out), output);
    } else {
      DataStream<Change> shared = each(rows, Listing::toOneShare, output);
      Listing listing = new Listing(sink, Hopping.intervalsOf(task), kind.equals("write"));
      keyed(shared.union(firings(output)), listing, output);
    }
  }

  /** All of such a task's result is new at each firing. */
  private static boolean isOneSession(List<Node> given) {
    return given.size() == 1 && given.get(0).get("window").text("kind").equals("session");
  }

  private static void sendIfNew(int sink, Change change, Outlet out) {
    if (change.adds() && !Moment.isSilent(change.at())) {
      out.send(Lines.record(sink, change.at(), change.row()));
    }
  }

  private <T> SingleOutputStreamOperator<Change> each(
      DataStream<T> items, Stateless.Work<T> work, Node site) {
    return added(items.process(new Stateless<>(work), ChangeType.INSTANCE), site);
  }

  private SingleOutputStreamOperator<Change> gathered(Gatherer operator, Node flow) {
    return added(rowsOf(flow.get("from")).transform("", ChangeType.INSTANCE, operator), flow);
  }

  /** A savepoint finds the state by the operator's id, and each site keeps state at most once. */
  private SingleOutputStreamOperator<Change> keyed(
      DataStream<Change> changes, Logic<?> logic, Node site) {
    SingleOutputStreamOperator<Change> stepped =
        changes.keyBy(Change::key, Types.STRING).process(new Stepper<>(logic), ChangeType.INSTANCE);
    return added(stepped.uid(task.text("name") + " " + site.number("site")), site);
  }

  private SingleOutputStreamOperator<Change> added(
      SingleOutputStreamOperator<Change> operator, Node site) {
    lines.add(operator.getSideOutput(Outlet.LINES));
    return operator.name((String) task.get("sites").at(site.index("site")).value());
  }

  @SuppressWarnings("unchecked")
  private static <T> DataStream<T> all(List<DataStream<T>> streams) {
    DataStream<T> union = streams.get(0);
    for (DataStream<T> stream : streams.subList(1, streams.size())) {
      union = union.union(stream);
    }
    return union;
  }
}
