package roost.flink.io;

import java.io.IOException;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;

/** Posts results to Roost. A checkpoint waits until they are taken, so none is lost. */
public record ResultSink(String url, boolean isLive) implements Sink<String> {
  private static final int BATCH_CHARACTERS = 128 << 10;

  @Override
  public SinkWriter<String> createWriter(WriterInitContext context) {
    boolean reportsProgress = isLive && context.getTaskInfo().getIndexOfThisSubtask() == 0;
    return new SinkWriter<>() {
      private final StringBuilder batch = new StringBuilder();
      private long reached = Long.MIN_VALUE;

      /** By the next checkpoint, every writer has sent the firings through this time. */
      private long atLastCheckpoint = Long.MIN_VALUE;

      @Override
      public void write(String line, Context about) throws IOException, InterruptedException {
        if (batch.append(line).append('\n').length() >= BATCH_CHARACTERS) {
          send();
        }
      }

      @Override
      public void writeWatermark(Watermark watermark) throws IOException, InterruptedException {
        send();
        reached = watermark.getTimestamp();
      }

      @Override
      public void flush(boolean isLast) throws IOException, InterruptedException {
        send();
        if (reportsProgress && atLastCheckpoint > Long.MIN_VALUE) {
          Roost.post(url + "/progress", Long.toString(atLastCheckpoint));
        }
        atLastCheckpoint = reached;
      }

      private void send() throws IOException, InterruptedException {
        if (!batch.isEmpty()) {
          Roost.post(url + "/results", batch.toString());
          batch.setLength(0);
        }
      }

      @Override
      public void close() {}
    };
  }
}
