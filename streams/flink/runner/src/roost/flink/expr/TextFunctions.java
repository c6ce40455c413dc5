package roost.flink.expr;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import roost.flink.value.Fault;
import roost.flink.value.Json;
import roost.flink.value.Texts;
import roost.flink.value.Values;

/** Functions on strings. */
final class TextFunctions {
  /** How many times over a text counts when it is matched. */
  private static final int MATCHING_COST = 32;

  private TextFunctions() {}

  static void addTo(Map<String, Builtins.Body> functions) {
    functions.put("lower", given -> Texts.bounded(LetterCase.lower(given.text(0))));
    functions.put("upper", given -> Texts.bounded(LetterCase.upper(given.text(0))));
    functions.put("trim", given -> Texts.trim(given.text(0)));
    functions.put("starts_with", given -> given.text(0).startsWith(given.text(1)));
    functions.put("ends_with", given -> given.text(0).endsWith(given.text(1)));
    functions.put("substring", TextFunctions::substring);
    functions.put("replace", given -> replace(given.text(0), given.text(1), given.text(2)));
    functions.put("split", given -> split(given.text(0), given.text(1)));
    functions.put("join", given -> joined(given.array(0), given.text(1)));
    functions.put("concat", given -> joined(Arrays.asList(given.values()), ""));
    functions.put("string", given -> joined(Arrays.asList(given.values()), ""));
  }

  static Builtins.Body matches(Regex pattern) {
    return given -> pattern.matches(textToMatch(given));
  }

  static Builtins.Body extract(Regex pattern) {
    return given -> pattern.extract(textToMatch(given));
  }

  private static String textToMatch(Arguments given) {
    String text = given.text(0);
    given.scope().spend(Texts.utf8Length(text) * MATCHING_COST);
    return text;
  }

  private static String substring(Arguments given) {
    String text = given.text(0);
    Arguments.Range range = given.range(text.codePointCount(0, text.length()));
    int start = text.offsetByCodePoints(0, range.start());
    return text.substring(start, text.offsetByCodePoints(start, range.end() - range.start()));
  }

  private static String replace(String text, String old, String replacement) {
    if (old.isEmpty()) {
      return text;
    }
    List<String> kept = split(text, old);
    if ((kept.size() - 1) * Texts.utf8Length(replacement) > Values.MAX_BYTES) {
      throw Fault.tooLarge();
    }
    return Texts.bounded(String.join(replacement, kept));
  }

  private static List<String> split(String text, String separator) {
    List<String> parts = new ArrayList<>();
    if (separator.isEmpty()) {
      text.codePoints().forEach(point -> parts.add(Character.toString(point)));
      return parts;
    }
    Needle needle = new Needle(separator);
    int start = 0;
    for (int end = needle.in(text, 0); end >= 0; end = needle.in(text, start)) {
      parts.add(text.substring(start, end));
      start = end + separator.length();
    }
    parts.add(text.substring(start));
    return parts;
  }

  /** Nulls are skipped, and what is not a string is written as JSON. */
  private static String joined(List<?> values, String separator) {
    StringBuilder joined = new StringBuilder();
    String before = "";
    long bytes = 0;
    for (Object value : values) {
      if (value == null) {
        continue;
      }
      String part = value instanceof String text ? text : Json.write(Values.withinLimits(value));
      bytes += Texts.utf8Length(before) + Texts.utf8Length(part);
      if (bytes > Values.MAX_BYTES) {
        throw Fault.tooLarge();
      }
      joined.append(before).append(part);
      before = separator;
    }
    return joined.toString();
  }
}
