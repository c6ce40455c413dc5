package roost.flink.io;

import java.io.IOException;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;

/** Posts results to Roost. A checkpoint waits until they are taken, so none is lost. */
public record ResultSink(String url) implements Sink<String> {
  private static final int BATCH_CHARACTERS = 128 << 10;

  @Override
  public SinkWriter<String> createWriter(WriterInitContext context) {
    return new SinkWriter<>() {
      private final StringBuilder batch = new StringBuilder();

      @Override
      public void write(String line, Context about) throws IOException, InterruptedException {
        if (batch.append(line).append('\n').length() >= BATCH_CHARACTERS) {
          flush(false);
        }
      }

      @Override
      public void writeWatermark(Watermark watermark) throws IOException, InterruptedException {
        flush(false);
      }

      @Override
      public void flush(boolean isLast) throws IOException, InterruptedException {
        if (!batch.isEmpty()) {
          Roost.post(url, batch.toString());
          batch.setLength(0);
        }
      }

      @Override
      public void close() {}
    };
  }
}
