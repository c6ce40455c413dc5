package roost.flink.engine;

import java.util.function.Consumer;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.util.OutputTag;
import roost.flink.data.Change;
import roost.flink.data.ChangeType;
import roost.flink.io.Lines;
import roost.flink.value.Fault;

/** Where an operator puts its changes, its word of firings, and lines for Roost. */
public record Outlet(Consumer<Change> changes, Consumer<Change> notices, Consumer<String> lines) {
  public static final OutputTag<Change> NOTICES = new OutputTag<>("notices", ChangeType.INSTANCE);
  public static final OutputTag<String> LINES = new OutputTag<>("lines", Types.STRING);

  public void emit(Change change) {
    changes.accept(change);
  }

  public void notice(Change notice) {
    notices.accept(notice);
  }

  public void send(String line) {
    lines.accept(line);
  }

  /** A row that fails is set aside when it comes, and not again when it goes. */
  public void fail(int site, Change change, Fault fault) {
    if (change.adds()) {
      send(Lines.setAside(site, change.at(), change.row(), fault.getMessage(), ""));
    }
  }
}
