package roost.flink.expr;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import roost.flink.value.ExactSum;
import roost.flink.value.Fault;
import roost.flink.value.Values;

/** The aggregate functions. All of them pass over nulls. */
public enum Aggregate {
  COUNT,
  DISTINCT_COUNT,
  SUM,
  MIN,
  MAX,
  AVG,
  FIRST,
  LAST,
  COLLECT;

  public static Aggregate named(String name) {
    return valueOf(name.toUpperCase(Locale.ROOT));
  }

  /** By value, then by spelling, so that `min` of 1 and 1.0 is the same whichever came first. */
  public static int rank(Object left, Object right) {
    int order = Values.compare(left, right);
    if (order != 0) {
      return order;
    } else if (left instanceof Double a && right instanceof Double b) {
      return Long.compareUnsigned(Double.doubleToRawLongBits(a), Double.doubleToRawLongBits(b));
    }
    return Boolean.compare(left instanceof Double, right instanceof Double);
  }

  /** The value, if this function can take it. */
  public Object checked(Object value) {
    if (value == null || Values.isNumber(value) || this == COUNT) {
      return value;
    } else if (this == SUM || this == AVG) {
      throw Fault.wrongType("`sum` and `avg` need numbers", value);
    } else if ((this == MIN || this == MAX) && (value instanceof List || value instanceof Map)) {
      throw Fault.wrongType("`min` and `max` need numbers, strings or booleans", value);
    }
    return Values.withinLimits(value);
  }

  /** The aggregate outside a group. */
  public Object ofItems(Object list) {
    if (list == null) {
      return null;
    }
    if (!(list instanceof List<?> items)) {
      throw Fault.wrongType("outside a group, an aggregate needs an array", list);
    }
    List<Object> values = new ArrayList<>(items.size());
    for (Object item : items) {
      if (item != null) {
        values.add(checked(item));
      }
    }
    return switch (this) {
      case COUNT -> Long.valueOf(values.size());
      case DISTINCT_COUNT -> Long.valueOf(CollectionFunctions.distinct(values).size());
      case SUM -> sumOf(values).total();
      case AVG -> sumOf(values).mean();
      case MIN -> values.stream().min(Aggregate::rank).orElse(null);
      case MAX -> values.stream().max(Aggregate::rank).orElse(null);
      case FIRST -> values.isEmpty() ? null : values.get(0);
      case LAST -> values.isEmpty() ? null : values.get(values.size() - 1);
      case COLLECT -> values;
    };
  }

  private static ExactSum sumOf(List<Object> numbers) {
    ExactSum sum = new ExactSum();
    numbers.forEach(sum::add);
    return sum;
  }
}
