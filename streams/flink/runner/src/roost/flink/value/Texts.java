package roost.flink.value;

/** Strings as Rust sees them: measured in UTF-8 and ordered by code point. */
public final class Texts {
  private Texts() {}

  public static long utf8Length(String text) {
    long bytes = text.length();
    for (int at = 0; at < text.length(); at++) {
      char unit = text.charAt(at);
      if (unit >= 0x80) {
        bytes += unit < 0x800 || Character.isSurrogate(unit) ? 1 : 2;
      }
    }
    return bytes;
  }

  public static int compare(String left, String right) {
    int shared = Math.min(left.length(), right.length());
    for (int at = 0; at < shared; at++) {
      if (left.charAt(at) != right.charAt(at)) {
        return Integer.compare(left.codePointAt(at), right.codePointAt(at));
      }
    }
    return Integer.compare(left.length(), right.length());
  }

  /** Unicode's White_Space, which none of the JDK's own tests is. */
  public static boolean isWhitespace(int point) {
    return (point >= '\t' && point <= '\r') || point == 0x85 || Character.isSpaceChar(point);
  }

  public static boolean isDigit(int point) {
    return point >= '0' && point <= '9';
  }

  public static String trim(String text) {
    int start = 0;
    int end = text.length();
    while (start < end && isWhitespace(text.charAt(start))) {
      start++;
    }
    while (start < end && isWhitespace(text.charAt(end - 1))) {
      end--;
    }
    return text.substring(start, end);
  }

  /** Whether it is ASCII digits after an optional sign. */
  public static boolean isInteger(String text) {
    int start = text.startsWith("+") || text.startsWith("-") ? 1 : 0;
    for (int at = start; at < text.length(); at++) {
      if (!isDigit(text.charAt(at))) {
        return false;
      }
    }
    return text.length() > start;
  }

  public static String bounded(String text) {
    if (text.length() > Values.MAX_BYTES / 3 && utf8Length(text) > Values.MAX_BYTES) {
      throw Fault.tooLarge();
    }
    return text;
  }
}
