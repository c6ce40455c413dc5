package roost.flink.operators;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import roost.flink.data.Change;
import roost.flink.engine.Gatherer;
import roost.flink.engine.Outlet;
import roost.flink.io.Lines;
import roost.flink.io.Roost;
import roost.flink.plan.Node;
import roost.flink.value.Json;

/** {@code udf}. Java has no JavaScript, so the records go to Roost's sandbox in batches. */
public final class Script extends Gatherer {
  private static final int BATCH_ROWS = 1000;
  private static final int BATCH_CHARACTERS = 128 << 10;

  private final int site;
  private final String url;
  private final List<Change> batch = new ArrayList<>();
  private final StringBuilder records = new StringBuilder();

  public Script(Node task, int site) {
    this.site = site;
    this.url = task.text("url") + "/udf/" + site;
  }

  @Override
  protected void take(Change change, Outlet out) throws IOException, InterruptedException {
    batch.add(change);
    Json.write(change.row().record(), records);
    if (records.append('\n').length() >= BATCH_CHARACTERS || batch.size() >= BATCH_ROWS) {
      release(Long.MAX_VALUE, out);
    }
  }

  @Override
  protected void release(long time, Outlet out) throws IOException, InterruptedException {
    if (batch.isEmpty()) {
      return;
    }
    Node answers = new Node(Json.parse(Roost.post(url, records.toString())));
    for (int at = 0; at < batch.size(); at++) {
      Change change = batch.get(at);
      Node answer = answers.at(at);
      if (answer.has("record")) {
        out.emit(change.of(change.row().holding(answer.get("record").value())));
      } else if (answer.has("cause") && change.adds()) {
        String cause = answer.text("cause");
        out.send(Lines.setAside(site, change.at(), change.row(), cause, answer.text("detail")));
      }
    }
    batch.clear();
    records.setLength(0);
  }
}
