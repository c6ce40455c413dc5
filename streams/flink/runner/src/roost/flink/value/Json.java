package roost.flink.value;

import java.util.List;
import java.util.Map;

/** Values to and from JSON, as serde_json reads and writes them. */
public final class Json {
  private Json() {}

  public static Object parse(String json) {
    return new JsonReader(json).whole();
  }

  /** Of an object, only these fields, in this order. A missing one comes out as null. */
  public static Object parseFields(String json, List<String> names) {
    return json.startsWith("{") ? new JsonReader(json).only(names) : parse(json);
  }

  public static String write(Object value) {
    StringBuilder json = new StringBuilder();
    write(value, json);
    return json.toString();
  }

  public static void write(Object value, StringBuilder json) {
    if (value instanceof String text) {
      writeText(text, json);
    } else if (value instanceof Long integer) {
      json.append(integer.longValue());
    } else if (value instanceof Double real) {
      FloatText.write(real, json);
    } else if (value instanceof Map<?, ?> fields) {
      writeObject(fields, json);
    } else if (value instanceof List<?> items) {
      writeArray(items, json);
    } else {
      json.append(value);
    }
  }

  private static void writeObject(Map<?, ?> fields, StringBuilder json) {
    int start = json.append('{').length();
    for (Map.Entry<?, ?> field : fields.entrySet()) {
      if (json.length() > start) {
        json.append(',');
      }
      writeText((String) field.getKey(), json);
      write(field.getValue(), json.append(':'));
    }
    json.append('}');
  }

  private static void writeArray(List<?> items, StringBuilder json) {
    int start = json.append('[').length();
    for (Object item : items) {
      if (json.length() > start) {
        json.append(',');
      }
      write(item, json);
    }
    json.append(']');
  }

  private static void writeText(String text, StringBuilder json) {
    json.append('"');
    int written = 0;
    for (int at = 0; at < text.length(); at++) {
      char unit = text.charAt(at);
      if (unit < ' ' || unit == '"' || unit == '\\') {
        json.append(text, written, at).append('\\').append(escaped(unit));
        written = at + 1;
      }
    }
    json.append(text.substring(written)).append('"');
  }

  private static String escaped(char unit) {
    return switch (unit) {
      case '"' -> "\"";
      case '\\' -> "\\";
      case '\b' -> "b";
      case '\f' -> "f";
      case '\n' -> "n";
      case '\r' -> "r";
      case '\t' -> "t";
      default -> (unit < 0x10 ? "u000" : "u00") + Integer.toHexString(unit);
    };
  }
}
