package roost.flink.operators;

import java.util.ArrayList;
import java.util.List;
import roost.flink.data.Change;
import roost.flink.engine.Outlet;
import roost.flink.value.Fault;
import roost.flink.value.Values;

/** Holds back all that one record becomes, as a record that passes a limit gives nothing. */
final class Expansion {
  private static final int MAX_ROWS = 100_000;
  private static final long MAX_MIB = 16;
  private static final long MAX_WORK_MIB = 256;

  private final List<Runnable> held = new ArrayList<>();
  private final Outlet out;
  private long rows;
  private long bytes;
  private long work;

  Expansion(Outlet out) {
    this.out = out;
  }

  /** For a value that is kept, and so must be within a record's limits. */
  Object make(Object value) {
    work += Values.checkedSize(value);
    return value;
  }

  void addItems(int count) {
    rows += count;
  }

  void emit(Change change) {
    if (rows > 0) {
      bytes += Values.checkedSize(change.row().record());
    }
    held.add(() -> out.emit(change));
  }

  void fail(int site, Change change, Fault fault) {
    held.add(() -> out.fail(site, change, fault));
  }

  boolean isPastALimit() {
    return rows > MAX_ROWS || bytes > MAX_MIB << 20 || work > MAX_WORK_MIB << 20;
  }

  /** Drops what is held, and says why. */
  Fault abandon() {
    held.clear();
    if (rows > MAX_ROWS) {
      return new Fault("one record would become over " + MAX_ROWS + " rows");
    }
    if (bytes > MAX_MIB << 20) {
      return new Fault("one record would become over " + MAX_MIB + " MiB of rows");
    }
    return new Fault("the rows of one record go through more than " + MAX_WORK_MIB + " MiB");
  }

  void release() {
    held.forEach(Runnable::run);
  }
}
