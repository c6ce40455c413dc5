package roost.flink.value;

import java.time.DateTimeException;
import java.time.LocalDate;
import java.util.regex.Pattern;

/** A cursor over the text of a time. Its readers throw {@link #MISMATCH}. */
public final class TimeText {
  /** Shared, as bad times may be as common as good ones. */
  public static final DateTimeException MISMATCH = new DateTimeException("not such a time");

  public static final String ZONE_NAME = "[A-Za-z_.][\\w.+-]*+(?:/[A-Za-z_.][\\w.+-]*+)*+";
  public static final int MAX_YEAR = 9999;

  private static final int MAX_OFFSET_HOURS = 25;
  private static final int MAX_OFFSET_SECONDS = (MAX_OFFSET_HOURS + 1) * 3600 - 1;
  private static final int FRACTION_DIGITS = 9;

  /** RFC 9557's suffixes, which do not change the instant. */
  private static final Pattern ANNOTATIONS =
      Pattern.compile(
          "(?:\\[!?(?:[+-](?:[01]\\d|2[0-5])(?::?[0-5]\\d)?|" + ZONE_NAME + ")\\])?"
              + "(?:\\[[a-z_][a-z0-9_-]*+=[A-Za-z0-9]++(?:-[A-Za-z0-9]++)*+\\])*+");

  private final String text;
  private int at;

  public TimeText(String text) {
    this.text = text;
  }

  /** RFC 3339 and its ISO 8601 variants as epoch milliseconds, or null. */
  static Long timestamp(String text) {
    try {
      return new TimeText(text).timestamp();
    } catch (DateTimeException mismatch) {
      return null;
    }
  }

  public static void require(boolean matches) {
    if (!matches) {
      throw MISMATCH;
    }
  }

  public boolean isDone() {
    return at == text.length();
  }

  /** -1 at the end. */
  public int peek() {
    return isDone() ? -1 : text.charAt(at);
  }

  public char next() {
    require(!isDone());
    return text.charAt(at++);
  }

  public boolean take(char wanted) {
    boolean found = peek() == wanted;
    at += found ? 1 : 0;
    return found;
  }

  /** Takes a word of ASCII letters in either case. */
  public boolean takeWord(String word) {
    for (int letter = 0; letter < word.length(); letter++) {
      int place = at + letter;
      if (place == text.length() || (text.charAt(place) | ' ') != (word.charAt(letter) | ' ')) {
        return false;
      }
    }
    at += word.length();
    return true;
  }

  public void skip(Pattern pattern) {
    var matcher = pattern.matcher(text).region(at, text.length());
    require(matcher.lookingAt());
    at = matcher.end();
  }

  /** 1, -1, or 0 if there is none. */
  public int sign() {
    return take('+') ? 1 : take('-') ? -1 : 0;
  }

  /** One to nine digits after a decimal point, as nanoseconds. */
  public int fraction() {
    require(Texts.isDigit(peek()));
    int nanos = 0;
    for (int place = 0; place < FRACTION_DIGITS; place++) {
      nanos = nanos * 10 + (Texts.isDigit(peek()) ? next() - '0' : 0);
    }
    return nanos;
  }

  /** An offset in seconds, with colons or without, and of one to three parts. */
  public record Offset(int seconds, boolean colons, int parts) {}

  public Offset offset() {
    int sign = sign();
    require(sign != 0);
    int seconds = digits(2, MAX_OFFSET_HOURS) * 3600;
    boolean colons = peek() == ':';
    int parts = 1;
    for (; parts < 3 && hasPart(colons); parts++) {
      seconds += digits(2, 59) * (parts == 1 ? 60 : 1);
    }
    return new Offset(sign * seconds, colons, parts);
  }

  private long timestamp() {
    long second = date().toEpochDay() * 86_400;
    require(take('T') || take('t') || take(' '));
    second += digits(2, 23) * 3600;
    boolean colons = peek() == ':';
    int nanos = 0;
    if (hasPart(colons)) {
      second += digits(2, 59) * 60;
      if (hasPart(colons)) {
        second += Math.min(digits(2, 60), 59);
        nanos = optionalFraction();
      }
    }
    // Databases export the zone after a space, as `UTC` or as an offset.
    if (take(' ') && (takeWord("UTC") || takeWord("GMT") || takeWord("Z"))) {
      require(isDone());
    } else {
      second -= take('Z') || take('z') ? 0 : roundedOffset();
    }
    if (!isDone()) {
      skip(ANNOTATIONS);
    }
    require(isDone() && second >= Times.MIN_SECOND);
    return Times.millis(second, nanos);
  }

  private LocalDate date() {
    int sign = sign();
    int year = digits(sign == 0 ? 4 : 6, MAX_YEAR);
    require(sign >= 0 || year > 0);
    boolean dashes = take('-');
    int month = digits(2, 12);
    require(take('-') == dashes);
    return LocalDate.of(sign < 0 ? -year : year, month, digits(2, 31));
  }

  private int roundedOffset() {
    int sign = peek() == '-' ? -1 : 1;
    Offset offset = offset();
    boolean roundsUp = offset.parts() == 3 && optionalFraction() >= 500_000_000;
    int seconds = offset.seconds() + (roundsUp ? sign : 0);
    require(Math.abs(seconds) <= MAX_OFFSET_SECONDS);
    return seconds;
  }

  private int optionalFraction() {
    return take('.') || take(',') ? fraction() : 0;
  }

  private boolean hasPart(boolean colons) {
    if (colons) {
      return take(':');
    }
    return Texts.isDigit(peek()) && at + 1 < text.length() && Texts.isDigit(text.charAt(at + 1));
  }

  private int digits(int count, int max) {
    int number = 0;
    for (int place = 0; place < count; place++) {
      require(Texts.isDigit(peek()));
      number = number * 10 + next() - '0';
    }
    require(number <= max);
    return number;
  }
}
