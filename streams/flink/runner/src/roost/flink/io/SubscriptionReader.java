package roost.flink.io;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.core.io.InputStatus;
import roost.flink.data.Event;
import roost.flink.plan.Node;
import roost.flink.value.Json;

/**
 * Pulls from a subscription, and acknowledges what a completed checkpoint holds.
 *
 * <p>The watermark follows the oldest message that nobody has acknowledged. So whatever a failure
 * brings back is still ahead of it.
 */
final class SubscriptionReader extends RoostSource.Reader {
  private static final long IDLE_MS = 50;
  private static final long LOOK_EVERY_MS = 250;
  private static final int ACK_IDS_PER_CALL = 5000;

  private final Node source;
  private final Node live;

  /** The ack ids that each checkpoint holds. */
  private final TreeMap<Long, List<Object>> held = new TreeMap<>();

  private List<Object> sinceCheckpoint = new ArrayList<>();
  private long nextLookMs;
  private long nextRenewalMs;

  SubscriptionReader(Node source, Node live) {
    this.source = source;
    this.live = live;
  }

  @Override
  public InputStatus pollNext(ReaderOutput<Event> output) throws IOException, InterruptedException {
    long nowMs = System.currentTimeMillis();
    if (nowMs >= nextRenewalMs) {
      nextRenewalMs = nowMs + live.number("lease_ms") / 3;
      settle("renew", sinceCheckpoint);
      for (List<Object> ids : held.values()) {
        settle("renew", ids);
      }
    }
    if (nowMs >= nextLookMs) {
      nextLookMs = nowMs + LOOK_EVERY_MS;
      long horizon = Long.parseLong(call("horizon", "").strip());
      // Until the backfill is in, an event of any time may follow.
      if (!live.is("by_event_time") || horizon >= live.number("submitted_ms")) {
        output.emitWatermark(new Watermark(horizon - live.number("delay_ms")));
      }
    }
    String lines = call("pull", "");
    lines.lines().forEach(line -> take(line.split(" ", 5), output));
    return lines.isEmpty() ? InputStatus.NOTHING_AVAILABLE : InputStatus.MORE_AVAILABLE;
  }

  /** The parts are an ack id, a time, the time of receipt, a place and the event, if it is one. */
  private void take(String[] parts, ReaderOutput<Event> output) {
    sinceCheckpoint.add(parts[0]);
    long time = Long.parseLong(parts[1]);
    long received = Long.parseLong(parts[2]);
    long arrival = received - live.number("delay_ms");
    if (live.is("by_event_time") && received < live.number("submitted_ms")) {
      arrival = Math.min(arrival, time);
    }
    if (!parts[4].isEmpty()) {
      output.collect(new Event(time, received, Long.parseLong(parts[3]), arrival, parts[4]));
    }
  }

  @Override
  public CompletableFuture<Void> isAvailable() {
    return new CompletableFuture<Void>().completeOnTimeout(null, IDLE_MS, TimeUnit.MILLISECONDS);
  }

  @Override
  public List<SourceSplit> snapshotState(long checkpoint) {
    held.put(checkpoint, sinceCheckpoint);
    sinceCheckpoint = new ArrayList<>();
    return List.of();
  }

  @Override
  public void notifyCheckpointComplete(long checkpoint) throws IOException, InterruptedException {
    while (!held.isEmpty() && held.firstKey() <= checkpoint) {
      settle("acknowledge", held.pollFirstEntry().getValue());
    }
    nextLookMs = 0;
  }

  /** A message whose lease has ended comes again, and {@link Repeats} drops it. */
  private void settle(String verb, List<Object> ids) throws IOException, InterruptedException {
    for (int start = 0; start < ids.size(); start += ACK_IDS_PER_CALL) {
      call(verb, Json.write(ids.subList(start, Math.min(ids.size(), start + ACK_IDS_PER_CALL))));
    }
  }

  private String call(String verb, String body) throws IOException, InterruptedException {
    return Roost.post(source.text("url") + "/" + verb, body);
  }
}
