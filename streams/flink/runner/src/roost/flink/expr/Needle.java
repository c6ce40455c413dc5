package roost.flink.expr;

/** Finds a string in linear time. `indexOf` alone takes the product of the two lengths. */
final class Needle {
  private static final int SHORT = 32;

  private final String part;

  /** For each prefix of a long part, its longest proper prefix that also ends it. */
  private final int[] borders;

  Needle(String part) {
    this.part = part;
    borders = part.length() <= SHORT ? null : new int[part.length()];
    for (int at = 1; borders != null && at < borders.length; at++) {
      borders[at] = extended(borders[at - 1], part.charAt(at));
    }
  }

  /** -1 if it is not there. */
  int in(String text, int from) {
    if (borders == null) {
      return text.indexOf(part, from);
    }
    int matched = 0;
    for (int at = from; at < text.length(); at++) {
      matched = extended(matched, text.charAt(at));
      if (matched == part.length()) {
        return at + 1 - matched;
      }
    }
    return -1;
  }

  private int extended(int matched, char next) {
    int length = matched;
    while (length > 0 && part.charAt(length) != next) {
      length = borders[length - 1];
    }
    return part.charAt(length) == next ? length + 1 : 0;
  }
}
