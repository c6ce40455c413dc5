package roost.flink.io;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.core.io.InputStatus;
import roost.flink.data.Event;
import roost.flink.data.Row;
import roost.flink.plan.Node;

/**
 * Reads its share of the pages that {@code roost flow run} serves, which are in the order of time.
 * A line holds a time, a place and a record.
 */
final class PageReader extends RoostSource.Reader {
  private final Node source;
  private final int readers;
  private long page;

  PageReader(Node source, int reader, int readers) {
    this.source = source;
    this.readers = readers;
    this.page = reader;
  }

  @Override
  public InputStatus pollNext(ReaderOutput<Event> output) throws IOException, InterruptedException {
    if (page >= source.number("pages")) {
      return InputStatus.END_OF_INPUT;
    }
    long time = Row.NO_TIME;
    for (String line : Roost.post(source.text("url") + "/" + page, "").split("\n")) {
      String[] parts = line.split(" ", 3);
      time = Long.parseLong(parts[0]);
      output.collect(new Event(time, time, Long.parseLong(parts[1]), time, parts[2]));
    }
    if (time != Row.NO_TIME) {
      output.emitWatermark(new Watermark(time - 1));
    }
    page += readers;
    return InputStatus.MORE_AVAILABLE;
  }

  @Override
  public CompletableFuture<Void> isAvailable() {
    return CompletableFuture.completedFuture(null);
  }
}
