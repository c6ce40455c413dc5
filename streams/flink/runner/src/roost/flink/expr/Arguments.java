package roost.flink.expr;

import java.util.List;
import java.util.Map;
import roost.flink.value.Fault;
import roost.flink.value.Numbers;

/** What a built-in function is given. Roost has checked how many there are. */
record Arguments(String function, Object[] values, Scope scope) {
  record Range(int start, int end) {}

  boolean has(int at) {
    return at < values.length;
  }

  Object get(int at) {
    return values[at];
  }

  Fault wrong(int at, String needs) {
    return Fault.wrongType("`" + function + "` needs " + needs, values[at]);
  }

  Fault refuse(String cause) {
    return new Fault("`" + function + "` " + cause);
  }

  String text(int at) {
    if (values[at] instanceof String text) {
      return text;
    }
    throw wrong(at, "a string");
  }

  Number number(int at) {
    if (values[at] instanceof Number number) {
      return number;
    }
    throw wrong(at, "a number");
  }

  double real(int at) {
    return number(at).doubleValue();
  }

  /** The nearest long, if it is larger. */
  long integer(int at) {
    Number whole = Numbers.whole(number(at));
    if (whole == null) {
      throw refuse("needs an integer, not a fraction");
    }
    return Numbers.saturated(whole);
  }

  List<?> array(int at) {
    if (values[at] instanceof List<?> items) {
      return items;
    }
    throw wrong(at, "an array");
  }

  Map<?, ?> object(int at) {
    if (values[at] instanceof Map<?, ?> fields) {
      return fields;
    }
    throw wrong(at, "an object");
  }

  /** The second and third arguments, as a start and an end among `length` things. */
  Range range(int length) {
    int start = place(integer(1), length);
    return new Range(start, has(2) ? Math.max(start, place(integer(2), length)) : length);
  }

  private static int place(long position, int length) {
    return (int) Math.max(0, Math.min(position < 0 ? position + length : position, length));
  }
}
