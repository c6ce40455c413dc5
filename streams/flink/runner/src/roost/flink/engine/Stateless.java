package roost.flink.engine;

import java.io.Serializable;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.util.Collector;
import roost.flink.data.Change;

/** An operator that takes each item by itself. */
public final class Stateless<T> extends ProcessFunction<T, Change> {
  /** What it does with one. */
  public interface Work<T> extends Serializable {
    void take(T item, Outlet out);
  }

  private final Work<T> work;

  public Stateless(Work<T> work) {
    this.work = work;
  }

  @Override
  public void processElement(T item, Context context, Collector<Change> out) {
    work.take(
        item,
        new Outlet(
            out::collect,
            notice -> context.output(Outlet.NOTICES, notice),
            line -> context.output(Outlet.LINES, line)));
  }
}
