package roost.flink.operators;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.TreeMap;
import roost.flink.data.Bytes;
import roost.flink.expr.Aggregate;
import roost.flink.value.ExactSum;

/**
 * One aggregate over a changing set of parts. A part is a plain value that stands for one record or
 * many, and is taken out as it was put in.
 */
final class Summary implements Serializable {
  private static final long serialVersionUID = 1;

  private record Entry(Object value, int count) implements Serializable {}

  private final Aggregate function;
  private long count;
  private ExactSum sum;

  /** By rank for min and max, by value for distinct, and else by order. */
  private TreeMap<String, Entry> entries;

  Summary(Aggregate function) {
    this.function = function;
    switch (function) {
      case COUNT -> count = 0;
      case SUM, AVG -> sum = new ExactSum();
      default -> entries = new TreeMap<>();
    }
  }

  /** The part for one record's value, which is null if that is. */
  static Object partOf(Aggregate function, String order, Object value) {
    if (value == null) {
      return null;
    }
    return switch (function) {
      case COUNT -> 1L;
      case SUM, AVG -> {
        ExactSum one = new ExactSum();
        one.add(value);
        yield one.toValue();
      }
      case MIN, MAX -> List.of(Bytes.ofValue(value) + spellingOf(value), value);
      case DISTINCT_COUNT -> List.of(Bytes.ofValue(value), true);
      case FIRST, LAST, COLLECT -> List.of(order, value);
    };
  }

  /** So that the least of 1 and 1.0 is the same, whichever came first. */
  private static String spellingOf(Object value) {
    return value instanceof Double number
        ? Bytes.of(Double.doubleToRawLongBits(number) ^ Long.MIN_VALUE)
        : "";
  }

  void add(Object part, int sign) {
    if (part == null) {
      return;
    }
    if (sum != null) {
      sum.merge(ExactSum.fromValue(part), sign);
    } else if (entries == null) {
      count += sign * (Long) part;
    } else {
      List<?> pairs = (List<?>) part;
      for (int at = 0; at < pairs.size(); at += 2) {
        entries.merge((String) pairs.get(at), new Entry(pairs.get(at + 1), sign), Summary::both);
      }
    }
  }

  private static Entry both(Entry known, Entry more) {
    int total = known.count() + more.count();
    return total == 0 ? null : new Entry(more.count() > 0 ? more.value() : known.value(), total);
  }

  /** Drops what could matter only if something were taken out. */
  void narrow() {
    switch (function) {
      case MIN, FIRST -> {
        while (entries.size() > 1) {
          entries.pollLastEntry();
        }
      }
      case MAX, LAST -> {
        while (entries.size() > 1) {
          entries.pollFirstEntry();
        }
      }
      default -> {}
    }
  }

  Object asPart() {
    if (entries == null) {
      return sum == null ? (Object) count : sum.toValue();
    }
    List<Object> pairs = new ArrayList<>();
    entries.forEach((key, entry) -> Collections.addAll(pairs, key, entry.value()));
    return pairs;
  }

  Object result() {
    return switch (function) {
      case COUNT -> count;
      case SUM -> sum.total();
      case AVG -> sum.mean();
      case DISTINCT_COUNT -> (long) entries.size();
      case COLLECT -> entries.values().stream().map(Entry::value).toList();
      case MIN, FIRST -> entries.isEmpty() ? null : entries.firstEntry().getValue().value();
      case MAX, LAST -> entries.isEmpty() ? null : entries.lastEntry().getValue().value();
    };
  }
}
