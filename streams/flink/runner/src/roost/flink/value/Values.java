package roost.flink.value;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * JSON values as tasks hold them: null, Boolean, Long, BigInteger (above a long, within 64 bits),
 * a finite Double, String, List and Map. None changes once it is made.
 */
public final class Values {
  public static final int MAX_BYTES = 1 << 20;
  private static final int MAX_DEPTH = 64;

  /** In the order in which values sort. */
  private enum Kind {
    NULL("null"),
    BOOLEAN("a boolean"),
    NUMBER("a number"),
    STRING("a string"),
    ARRAY("an array"),
    OBJECT("an object");

    final String words;

    Kind(String words) {
      this.words = words;
    }
  }

  private Values() {}

  /** Null if it is missing, or if the value is no object. */
  public static Object field(Object value, String name) {
    return value instanceof Map<?, ?> fields ? fields.get(name) : null;
  }

  public static boolean isNumber(Object value) {
    return value instanceof Number;
  }

  public static String typeName(Object value) {
    return kind(value).words;
  }

  /** Stops a run of operators from doubling a record without end. */
  public static Object withinLimits(Object value) {
    checkedSize(value);
    return value;
  }

  /** At most the length of the JSON of a value, which must be within a record's limits. */
  public static long checkedSize(Object value) {
    return MAX_BYTES - bytesLeftAfter(value, MAX_BYTES, MAX_DEPTH);
  }

  /** One spelling for equal values: whole numbers as integers, and fields by name. */
  public static Object canonical(Object value) {
    return switch (kind(value)) {
      case NUMBER -> {
        Number whole = Numbers.whole(value);
        boolean fits = whole instanceof BigInteger big ? Numbers.isAboveLong(big) : whole != null;
        yield fits ? whole : value;
      }
      case ARRAY -> {
        List<Object> items = new ArrayList<>(((List<?>) value).size());
        ((List<?>) value).forEach(item -> items.add(canonical(item)));
        yield items;
      }
      case OBJECT -> {
        Map<String, Object> fields = new LinkedHashMap<>();
        for (String name : sortedNames((Map<?, ?>) value)) {
          fields.put(name, canonical(field(value, name)));
        }
        yield fields;
      }
      default -> value;
    };
  }

  /** Null, booleans, numbers, strings, arrays and objects, in that order. */
  public static int compare(Object left, Object right) {
    Kind kind = kind(left);
    if (kind != kind(right)) {
      return kind.compareTo(kind(right));
    }
    return switch (kind) {
      case NULL -> 0;
      case BOOLEAN -> Boolean.compare((Boolean) left, (Boolean) right);
      case NUMBER -> Numbers.compare((Number) left, (Number) right);
      case STRING -> Texts.compare((String) left, (String) right);
      case ARRAY -> compareArrays((List<?>) left, (List<?>) right);
      case OBJECT -> compareObjects((Map<?, ?>) left, (Map<?, ?>) right);
    };
  }

  /** The language's equality: 1 equals 1.0, and the order of fields does not matter. */
  public static boolean equal(Object left, Object right) {
    return left instanceof String text ? text.equals(right) : compare(left, right) == 0;
  }

  static String[] sortedNames(Map<?, ?> fields) {
    String[] names = fields.keySet().toArray(new String[0]);
    Arrays.sort(names, Texts::compare);
    return names;
  }

  private static Kind kind(Object value) {
    if (value instanceof Number) {
      return Kind.NUMBER;
    } else if (value instanceof String) {
      return Kind.STRING;
    } else if (value == null) {
      return Kind.NULL;
    } else if (value instanceof Boolean) {
      return Kind.BOOLEAN;
    }
    return value instanceof Map ? Kind.OBJECT : Kind.ARRAY;
  }

  private static int compareArrays(List<?> left, List<?> right) {
    for (int at = 0; at < Math.min(left.size(), right.size()); at++) {
      int order = compare(left.get(at), right.get(at));
      if (order != 0) {
        return order;
      }
    }
    return Integer.compare(left.size(), right.size());
  }

  private static int compareObjects(Map<?, ?> left, Map<?, ?> right) {
    String[] leftNames = sortedNames(left);
    String[] rightNames = sortedNames(right);
    for (int at = 0; at < Math.min(leftNames.length, rightNames.length); at++) {
      int order = Texts.compare(leftNames[at], rightNames[at]);
      if (order == 0) {
        order = compare(left.get(leftNames[at]), right.get(rightNames[at]));
      }
      if (order != 0) {
        return order;
      }
    }
    return Integer.compare(leftNames.length, rightNames.length);
  }

  /** Spends at most the length of the value's JSON. */
  private static long bytesLeftAfter(Object value, long bytes, int depthLeft) {
    Kind kind = kind(value);
    long left = bytes - 1 - (kind == Kind.STRING ? Texts.utf8Length((String) value) : 0);
    if (left < 0) {
      throw Fault.tooLarge();
    }
    if (depthLeft == 0 && (kind == Kind.ARRAY || kind == Kind.OBJECT)) {
      throw new Fault("the result nests deeper than " + MAX_DEPTH + " levels");
    }
    if (kind == Kind.ARRAY) {
      for (Object item : (List<?>) value) {
        left = bytesLeftAfter(item, left, depthLeft - 1);
      }
    } else if (kind == Kind.OBJECT) {
      for (Map.Entry<?, ?> field : ((Map<?, ?>) value).entrySet()) {
        left -= Texts.utf8Length((String) field.getKey());
        left = bytesLeftAfter(field.getValue(), left, depthLeft - 1);
      }
    }
    return left;
  }
}
