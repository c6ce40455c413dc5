package roost.flink.expr;

import java.util.List;
import java.util.Map;
import roost.flink.value.Fault;
import roost.flink.value.Texts;

/** One evaluation: what it can see, and the bytes that it may still read or make. */
final class Scope {
  /** What a value costs apart from its text: its size in Roost, so that both refuse the same. */
  static final long ITEM_BYTES = 24;

  private static final long MAX_MIB = 64;

  final Object record;
  final Object other;
  private final Object[] columns;
  private long allowance = MAX_MIB << 20;

  Scope(Object record, Object other, Object[] columns) {
    this.record = record;
    this.other = other;
    this.columns = columns;
  }

  Object column(int index) {
    if (columns[index] instanceof Fault fault) {
      throw fault;
    }
    return columns[index];
  }

  void spend(long bytes) {
    allowance -= bytes;
    if (allowance < 0) {
      throw new Fault("the expression goes through more than " + MAX_MIB + " MiB for this record");
    }
  }

  void spendOnField(String name) {
    spend(2 * ITEM_BYTES + Texts.utf8Length(name));
  }

  /** Gives the value back. */
  Object spendOn(Object value) {
    if (value instanceof String text) {
      spend(Texts.utf8Length(text));
    } else if (value != null && !(value instanceof Number || value instanceof Boolean)) {
      spendInside(value);
    }
    return value;
  }

  private void spendInside(Object container) {
    if (container instanceof List<?> items) {
      spend(items.size() * ITEM_BYTES);
      items.forEach(this::spendOn);
      return;
    }
    for (Map.Entry<?, ?> field : ((Map<?, ?>) container).entrySet()) {
      spendOnField((String) field.getKey());
      spendOn(field.getValue());
    }
  }
}
