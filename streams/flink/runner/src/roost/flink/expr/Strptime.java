package roost.flink.expr;

import java.time.DayOfWeek;
import java.util.regex.Pattern;
import roost.flink.value.Texts;
import roost.flink.value.TimeText;
import roost.flink.value.Times;

/** Reads a time as jiff's `strptime` does. A mismatch throws a DateTimeException. */
final class Strptime {
  private static final Pattern ZONE_NAME = Pattern.compile(TimeText.ZONE_NAME);
  private static final String[] HALVES_OF_DAY = {"am", "pm"};
  private static final int ABBREVIATED = 3;
  private static final int IN_FULL = Integer.MAX_VALUE;
  private static final int EPOCH_DIGITS = 19;

  private final TimeText text;
  private final TimeParts parts = new TimeParts();

  private Strptime(String text) {
    this.text = new TimeText(text);
  }

  static long millis(String text, String format, Zone zone) {
    Strptime reader = new Strptime(text);
    reader.read(format);
    TimeText.require(reader.text.isDone());
    return reader.parts.millis(zone);
  }

  private void read(String format) {
    for (TimeText rest = new TimeText(format); !rest.isDone(); ) {
      char next = rest.next();
      if (next == '%') {
        TimeText.require(!text.isDone() || rest.peek() == '.');
        readField(Directive.read(rest));
      } else if (isSpace(next)) {
        skipSpace();
      } else {
        TimeText.require(text.take(next));
      }
    }
  }

  private void readField(Directive it) {
    switch (it.letter()) {
      case '%' -> TimeText.require(text.take('%'));
      case 'n', 't' -> skipSpace();
      case 'A' -> parts.weekday = DayOfWeek.of(1 + choice(Directive.WEEKDAYS, IN_FULL));
      case 'a' -> parts.weekday = DayOfWeek.of(1 + choice(Directive.WEEKDAYS, ABBREVIATED));
      case 'B' -> parts.month = 1 + choice(Directive.MONTHS, IN_FULL);
      case 'b', 'h' -> parts.month = 1 + choice(Directive.MONTHS, ABBREVIATED);
      case 'P', 'p' -> parts.isAfternoon = choice(HALVES_OF_DAY, IN_FULL) == 1;
      case 'D' -> read("%m/%d/%y");
      case 'F' -> read("%Y-%m-%d");
      case 'R' -> read("%H:%M");
      case 'T' -> read("%H:%M:%S");
      case 'C' -> parts.year = sign() * 100 * unpadded(it, 2, 0, 99);
      case 'd', 'e' -> parts.day = padded(it, 2, 1, 31);
      case 'G' -> parts.isoYear = sign() * padded(it, 4, 0, TimeText.MAX_YEAR);
      case 'g' -> parts.isoYear = shortYear(it);
      case 'H', 'k' -> parts.hour = padded(it, 2, 0, 23);
      case 'I', 'l' -> parts.hour = padded(it, 2, 1, 12);
      case 'j' -> parts.dayOfYear = padded(it, 3, 1, 366);
      case 'M' -> parts.minute = padded(it, 2, 0, 59);
      case 'm' -> parts.month = padded(it, 2, 1, 12);
      case 'S' -> parts.second = Math.min(padded(it, 2, 0, 60), 59);
      case 's' -> parts.epochSecond = epochSecond(it);
      case 'U' -> parts.sundayWeek = padded(it, 2, 0, 53);
      case 'u' -> parts.weekday = DayOfWeek.of(unpadded(it, 1, 1, 7));
      case 'V' -> parts.isoWeek = padded(it, 2, 1, 53);
      case 'W' -> parts.mondayWeek = padded(it, 2, 0, 53);
      case 'w' -> parts.weekday = DayOfWeek.SUNDAY.plus(unpadded(it, 1, 0, 6));
      case 'Y' -> parts.year = sign() * padded(it, 4, 0, TimeText.MAX_YEAR);
      case 'y' -> parts.year = shortYear(it);
      case 'f', 'N' -> parts.nanos = text.fraction();
      case '.' -> parts.nanos = text.take('.') ? Integer.valueOf(text.fraction()) : parts.nanos;
      case 'z' -> readOffset(it.colons());
      case 'Q' -> readZone(it.colons());
      default -> throw TimeText.MISMATCH;
    }
  }

  /** Roost passes over a zone's name, and uses that of the call. */
  private void readZone(int colons) {
    if (text.peek() == '+' || text.peek() == '-') {
      readOffset(colons);
    } else {
      text.skip(ZONE_NAME);
    }
  }

  private void readOffset(int colons) {
    TimeText.Offset offset = text.offset();
    boolean isBareHour = offset.parts() == 1;
    TimeText.require(isBareHour ? colons == 3 && text.isDone() : offset.colons() == colons > 0);
    TimeText.require(offset.parts() == 3 ? text.peek() != '.' && text.peek() != ',' : colons != 2);
    parts.offset = offset.seconds();
  }

  private int choice(String[] words, int letters) {
    for (int at = 0; at < words.length; at++) {
      if (text.takeWord(words[at].substring(0, Math.min(letters, words[at].length())))) {
        return at;
      }
    }
    throw TimeText.MISMATCH;
  }

  private int sign() {
    return text.sign() < 0 ? -1 : 1;
  }

  private int shortYear(Directive it) {
    int year = padded(it, 2, 0, 99);
    return year + (year <= 68 ? 2000 : 1900);
  }

  private long epochSecond(Directive it) {
    int sign = sign();
    long max = sign < 0 ? -Times.MIN_SECOND : Times.MAX_SECOND;
    return sign * number(digitsAllowed(it, '_', EPOCH_DIGITS), 0, max);
  }

  private int padded(Directive it, int digits, int min, int max) {
    return (int) number(digitsAllowed(it, '0', digits), min, max);
  }

  private int unpadded(Directive it, int digits, int min, int max) {
    return (int) number(digitsAllowed(it, '-', digits), min, max);
  }

  /** A width allows more digits only where they are padded with zeros. */
  private static int digitsAllowed(Directive it, char usualFlag, int usual) {
    char flag = it.flag() == Directive.NO_FLAG ? usualFlag : it.flag();
    return flag == '_' || flag == '-' ? usual : Math.max(usual, it.width());
  }

  private long number(int maxDigits, long min, long max) {
    skipSpace();
    TimeText.require(Texts.isDigit(text.peek()));
    long number = 0;
    for (int digits = 0; digits < maxDigits && Texts.isDigit(text.peek()); digits++) {
      number = number * 10 + text.next() - '0';
      TimeText.require(number <= max);
    }
    TimeText.require(number >= min);
    return number;
  }

  private void skipSpace() {
    while (isSpace(text.peek())) {
      text.next();
    }
  }

  private static boolean isSpace(int unit) {
    return " \t\n\f\r".indexOf(unit) >= 0;
  }
}
