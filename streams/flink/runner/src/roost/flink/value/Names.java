package roost.flink.value;

import java.util.List;
import java.util.Map;

/** The names that values give to users, to a feature's entries and to tokey keys. */
public final class Names {
  private Names() {}

  /** Whom a record's `user` names, or null. Roost digests a name that is no valid id. */
  public static String user(Object value) {
    if (value instanceof String text) {
      return Texts.trim(text).isEmpty() ? null : text;
    }
    Number whole = Numbers.whole(value);
    return whole == null ? null : whole.toString();
  }

  /** What a record's `key` names, or null. */
  public static String entry(Object value) {
    if (value instanceof String text) {
      return text;
    }
    if (value == null || value instanceof List || value instanceof Map) {
      return null;
    }
    return Json.write(Values.canonical(value));
  }
}
