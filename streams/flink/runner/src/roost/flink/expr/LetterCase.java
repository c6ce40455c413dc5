package roost.flink.expr;

import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** Upper and lower case as in Rust, whose Unicode is newer than Java 17's. */
final class LetterCase {
  private static final int CAPITAL_SIGMA = 0x3A3;
  private static final int FINAL_SIGMA = 0x3C2;

  /** The pairs from Unicode 14 to 17, as runs: first capital, first small letter, length. */
  private static final int[][] NEWER_RUNS = {
    {0x1C89, 0x1C8A, 1}, {0x2C2F, 0x2C5F, 1}, {0xA7C0, 0xA7C1, 1}, {0xA7CB, 0x264, 1},
    {0xA7CC, 0xA7CD, 1}, {0xA7CE, 0xA7CF, 1}, {0xA7D0, 0xA7D1, 1}, {0xA7D2, 0xA7D3, 1},
    {0xA7D4, 0xA7D5, 1}, {0xA7D6, 0xA7D7, 1}, {0xA7D8, 0xA7D9, 1}, {0xA7DA, 0xA7DB, 1},
    {0xA7DC, 0x19B, 1}, {0x10570, 0x10597, 11}, {0x1057C, 0x105A3, 15}, {0x1058C, 0x105B3, 7},
    {0x10594, 0x105BB, 2}, {0x10D50, 0x10D70, 22}, {0x16EA0, 0x16EBB, 25},
  };

  /** The punctuation that may stand inside a word. */
  private static final String WORD_MARKS =
      "'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a";

  private static final Map<Integer, Integer> NEWER_LOWER = new HashMap<>();
  private static final Map<Integer, Integer> NEWER_UPPER = new HashMap<>();

  static {
    for (int[] run : NEWER_RUNS) {
      for (int at = 0; at < run[2]; at++) {
        NEWER_LOWER.put(run[0] + at, run[1] + at);
        NEWER_UPPER.put(run[1] + at, run[0] + at);
      }
    }
  }

  private LetterCase() {}

  static String lower(String text) {
    if (isAscii(text)) {
      return text.toLowerCase(Locale.ROOT);
    }
    int[] points = text.codePoints().toArray();
    StringBuilder lower = new StringBuilder(text.length());
    for (int at = 0; at < points.length; at++) {
      if (points[at] == CAPITAL_SIGMA && endsWord(points, at)) {
        lower.appendCodePoint(FINAL_SIGMA);
      } else {
        lower.append(mapped(points[at], NEWER_LOWER).toLowerCase(Locale.ROOT));
      }
    }
    return lower.toString();
  }

  static String upper(String text) {
    if (isAscii(text)) {
      return text.toUpperCase(Locale.ROOT);
    }
    StringBuilder upper = new StringBuilder(text.length());
    text.codePoints().forEach(it -> upper.append(mapped(it, NEWER_UPPER).toUpperCase(Locale.ROOT)));
    return upper.toString();
  }

  private static boolean isAscii(String text) {
    for (int at = 0; at < text.length(); at++) {
      if (text.charAt(at) >= 0x80) {
        return false;
      }
    }
    return true;
  }

  private static String mapped(int point, Map<Integer, Integer> pairs) {
    return Character.toString(pairs.getOrDefault(point, point));
  }

  private static boolean endsWord(int[] points, int at) {
    return nextIsCased(points, at, -1) && !nextIsCased(points, at, 1);
  }

  private static boolean nextIsCased(int[] points, int from, int step) {
    int at = from + step;
    while (at >= 0 && at < points.length && isCaseIgnorable(points[at])) {
      at += step;
    }
    return at >= 0 && at < points.length && isCased(points[at]);
  }

  private static boolean isCased(int point) {
    return Character.isLowerCase(point)
        || Character.isUpperCase(point)
        || Character.isTitleCase(point)
        || NEWER_LOWER.containsKey(point)
        || NEWER_UPPER.containsKey(point);
  }

  private static boolean isCaseIgnorable(int point) {
    return switch (Character.getType(point)) {
      case Character.NON_SPACING_MARK, Character.ENCLOSING_MARK, Character.FORMAT -> true;
      case Character.MODIFIER_LETTER, Character.MODIFIER_SYMBOL -> true;
      default -> WORD_MARKS.indexOf(point) >= 0;
    };
  }
}
