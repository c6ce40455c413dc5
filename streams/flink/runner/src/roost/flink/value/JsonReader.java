package roost.flink.value;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Reads one JSON text. What it skips must be well formed, but need not be in range. */
final class JsonReader {
  /** Guards the stack. A record is far shallower, but a task's plan may not be. */
  private static final int MAX_DEPTH = 1000;

  private static final int SAFE_LONG_LENGTH = 18;
  private static final int MAX_INTEGER_LENGTH = 20;

  private final String json;
  private int at;
  private int depth;
  private boolean skipping;

  JsonReader(String json) {
    this.json = json;
  }

  Object whole() {
    return atEnd(value());
  }

  Object only(List<String> names) {
    Map<String, Object> fields = new LinkedHashMap<>();
    for (String name : names) {
      fields.put(name, null);
    }
    for (boolean more = open('}'); more; more = goesOn('}')) {
      String name = name();
      skipping = !fields.containsKey(name);
      Object value = value();
      if (!skipping) {
        fields.put(name, value);
      }
      skipping = false;
    }
    return atEnd(fields);
  }

  private Object atEnd(Object value) {
    nextToken();
    require(at == json.length());
    return value;
  }

  private Object value() {
    return switch (nextToken()) {
      case '"' -> text();
      case '{' -> object();
      case '[' -> array();
      case 't' -> word("true", true);
      case 'f' -> word("false", false);
      case 'n' -> word("null", null);
      default -> number();
    };
  }

  private Object object() {
    Map<String, Object> fields = skipping ? null : new LinkedHashMap<>();
    for (boolean more = open('}'); more; more = goesOn('}')) {
      String name = name();
      Object value = value();
      if (!skipping) {
        fields.put(name, value);
      }
    }
    return fields;
  }

  private Object array() {
    List<Object> items = skipping ? null : new ArrayList<>();
    for (boolean more = open(']'); more; more = goesOn(']')) {
      Object item = value();
      if (!skipping) {
        items.add(item);
      }
    }
    return items;
  }

  /** Passes an opening bracket, and tells whether anything is inside. */
  private boolean open(char closing) {
    at++;
    require(++depth <= MAX_DEPTH);
    return nextToken() != closing || goesOn(closing);
  }

  private boolean goesOn(char closing) {
    nextToken();
    if (take(',')) {
      return true;
    }
    require(take(closing));
    depth--;
    return false;
  }

  private String name() {
    require(nextToken() == '"');
    String name = text();
    nextToken();
    require(take(':'));
    return name;
  }

  private Object word(String word, Boolean value) {
    require(json.startsWith(word, at));
    at += word.length();
    return value;
  }

  private String text() {
    int start = ++at;
    StringBuilder unescaped = null;
    for (char unit = peek(); unit != '"'; unit = peek()) {
      require(unit >= ' ');
      at++;
      if (unit == '\\') {
        unescaped = unescaped == null ? new StringBuilder() : unescaped;
        unescaped.append(json, start, at - 1).appendCodePoint(escape());
        start = at;
      }
    }
    int end = at++;
    if (skipping) {
      return null;
    }
    return unescaped == null
        ? json.substring(start, end)
        : unescaped.append(json, start, end).toString();
  }

  private int escape() {
    if (!take('u')) {
      int place = "\"\\/bfnrt".indexOf(peek());
      require(place >= 0);
      at++;
      return "\"\\/\b\f\n\r\t".charAt(place);
    }
    char first = hexUnit();
    if (skipping || !Character.isSurrogate(first)) {
      return first;
    }
    char second = take('\\') && take('u') ? hexUnit() : 0;
    if (!Character.isSurrogatePair(first, second)) {
      throw outOfRange();
    }
    return Character.toCodePoint(first, second);
  }

  private char hexUnit() {
    int start = at;
    for (; at < start + 4; at++) {
      require(HexFormat.isHexDigit(peek()));
    }
    return (char) HexFormat.fromHexDigits(json, start, at);
  }

  private Object number() {
    int start = at;
    take('-');
    if (!take('0')) {
      digits();
    }
    int integerEnd = at;
    if (take('.')) {
      digits();
    }
    if (take('e') || take('E')) {
      if (!take('+')) {
        take('-');
      }
      digits();
    }
    if (skipping) {
      return null;
    }
    // `-0` is a float, as no integer keeps its sign.
    if (at == integerEnd && at - start <= MAX_INTEGER_LENGTH && !json.startsWith("-0", start)) {
      if (at - start <= SAFE_LONG_LENGTH) {
        return Long.parseLong(json, start, at, 10);
      }
      BigInteger integer = new BigInteger(json.substring(start, at));
      if (integer.bitLength() < Long.SIZE) {
        return integer.longValue();
      } else if (Numbers.isAboveLong(integer)) {
        return integer;
      }
    }
    double real = Double.parseDouble(json.substring(start, at));
    if (Double.isInfinite(real)) {
      throw outOfRange();
    }
    return real;
  }

  private void digits() {
    require(Texts.isDigit(peek()));
    while (Texts.isDigit(peek())) {
      at++;
    }
  }

  private char nextToken() {
    char unit = peek();
    while (unit == ' ' || unit == '\n' || unit == '\t' || unit == '\r') {
      at++;
      unit = peek();
    }
    return unit;
  }

  private boolean take(char wanted) {
    boolean found = peek() == wanted;
    at += found ? 1 : 0;
    return found;
  }

  /** Zero at the end, which JSON allows nowhere. */
  private char peek() {
    return at < json.length() ? json.charAt(at) : 0;
  }

  private static void require(boolean wellFormed) {
    if (!wellFormed) {
      throw new Fault("the text is not JSON");
    }
  }

  private static Fault outOfRange() {
    return new Fault("the event holds a number or a character that is out of range");
  }
}
