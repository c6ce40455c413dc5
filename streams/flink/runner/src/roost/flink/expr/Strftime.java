package roost.flink.expr;

import java.time.LocalDateTime;
import java.time.temporal.IsoFields;
import java.util.Locale;
import roost.flink.value.Fault;
import roost.flink.value.TimeText;

/** Writes a time as jiff's `strftime` does. A bad format throws a DateTimeException. */
final class Strftime {
  private static final int MAX_PADDED_DIGITS = 20;
  private static final int FRACTION_DIGITS = 9;

  private final long millis;
  private final Zone zone;
  private final int offset;
  private final LocalDateTime time;

  Strftime(long millis, Zone zone) {
    long second = Math.floorDiv(millis, 1000);
    this.millis = millis;
    this.zone = zone;
    offset = zone.offsetAt(second);
    time = zone.local(second, Math.floorMod(millis, 1000) * 1_000_000);
  }

  static String rfc3339(long millis) {
    Strftime utc = new Strftime(millis, Zone.UTC);
    return utc.format(utc.time.getYear() < 0 ? "%7Y-%m-%dT%T%.fZ" : "%FT%T%.fZ");
  }

  /** As `%z` writes it with so many colons. */
  static String offset(int seconds, int colons) {
    int size = Math.abs(seconds);
    String separator = colons > 0 ? ":" : "";
    String text = (seconds < 0 ? "-" : "+") + padded(size / 3600, '0', 2);
    if (colons < 3 || size % 3600 != 0) {
      text += separator + padded(size / 60 % 60, '0', 2);
    }
    return colons == 2 || size % 60 != 0 ? text + separator + padded(size % 60, '0', 2) : text;
  }

  String format(String format) {
    StringBuilder text = new StringBuilder();
    for (TimeText rest = new TimeText(format); !rest.isDone(); ) {
      if (rest.take('%')) {
        text.append(field(Directive.read(rest)));
      } else {
        text.append(rest.next());
      }
    }
    return text.toString();
  }

  private String field(Directive it) {
    boolean isMorning = time.getHour() < 12;
    return switch (it.letter()) {
      case '%' -> "%";
      case 'n' -> "\n";
      case 't' -> "\t";
      case 'A' -> word(it, Directive.WEEKDAYS[weekday() - 1]);
      case 'a' -> word(it, Directive.WEEKDAYS[weekday() - 1].substring(0, 3));
      case 'B' -> word(it, Directive.MONTHS[time.getMonthValue() - 1]);
      case 'b', 'h' -> word(it, Directive.MONTHS[time.getMonthValue() - 1].substring(0, 3));
      case 'P' -> word(it, isMorning ? "am" : "pm");
      case 'p' -> capitals(it, isMorning ? "AM" : "PM");
      case 'c' -> format(it.flag() == '^' ? "%x, %^a %T" : "%x, %a %T");
      case 'D' -> format(time.getYear() % 100 < 0 ? "%m/%d/%3y" : "%m/%d/%y");
      case 'F' -> format(time.getYear() < 0 ? "%5Y-%m-%d" : "%Y-%m-%d");
      case 'R' -> format("%H:%M");
      case 'r' -> format("%-I:%M:%S %p");
      case 'T', 'X' -> format("%H:%M:%S");
      case 'x' -> format("%Y M%m %-d");
      case 'f', 'N' -> {
        TimeText.require(it.width() != 0);
        String digits = fraction(it.letter() == 'N' ? it.widthOr(FRACTION_DIGITS) : it.width());
        yield digits.isEmpty() ? "0" : digits;
      }
      case '.' -> fraction(it.width()).isEmpty() ? "" : "." + fraction(it.width());
      case 'Q' -> zone.name() != null ? zone.name() : offset(offset, it.colons());
      case 'z' -> offset(offset, it.colons());
      case 'Z' -> capitals(it, abbreviation());
      default -> numericField(it);
    };
  }

  private String numericField(Directive it) {
    int hourOfClock = (time.getHour() + 11) % 12 + 1;
    return switch (it.letter()) {
      case 'C' -> number(it, time.getYear() / 100, ' ', 0);
      case 'd' -> number(it, time.getDayOfMonth(), '0', 2);
      case 'e' -> number(it, time.getDayOfMonth(), ' ', 2);
      case 'G' -> number(it, time.get(IsoFields.WEEK_BASED_YEAR), '0', 4);
      case 'g' -> number(it, time.get(IsoFields.WEEK_BASED_YEAR) % 100, '0', 2);
      case 'H' -> number(it, time.getHour(), '0', 2);
      case 'I' -> number(it, hourOfClock, '0', 2);
      case 'j' -> number(it, time.getDayOfYear(), '0', 3);
      case 'k' -> number(it, time.getHour(), ' ', 2);
      case 'l' -> number(it, hourOfClock, ' ', 2);
      case 'M' -> number(it, time.getMinute(), '0', 2);
      case 'm' -> number(it, time.getMonthValue(), '0', 2);
      case 'q' -> number(it, time.get(IsoFields.QUARTER_OF_YEAR), '0', 0);
      case 'S' -> number(it, time.getSecond(), '0', 2);
      case 's' -> number(it, millis / 1000, ' ', 0);
      case 'U' -> number(it, (time.getDayOfYear() + 6 - weekday() % 7) / 7, '0', 2);
      case 'u' -> number(it, weekday(), ' ', 0);
      case 'V' -> number(it, time.get(IsoFields.WEEK_OF_WEEK_BASED_YEAR), '0', 2);
      case 'W' -> number(it, (time.getDayOfYear() + 7 - weekday()) / 7, '0', 2);
      case 'w' -> number(it, weekday() % 7, ' ', 0);
      case 'Y' -> number(it, time.getYear(), '0', 4);
      case 'y' -> number(it, time.getYear() % 100, '0', 2);
      default -> throw TimeText.MISMATCH;
    };
  }

  private int weekday() {
    return time.getDayOfWeek().getValue();
  }

  /** The JDK's abbreviations are not those of the time zone database. */
  private String abbreviation() {
    if (zone.abbreviation() == null) {
      throw new Fault("on Flink, `%Z` needs UTC or an offset as the time zone");
    }
    return zone.abbreviation();
  }

  /** With no width, up to the last digit that is not zero. */
  private String fraction(int width) {
    String digits = padded(time.getNano(), '0', FRACTION_DIGITS);
    int end = width == Directive.NO_WIDTH ? FRACTION_DIGITS : Math.min(width, FRACTION_DIGITS);
    while (width == Directive.NO_WIDTH && end > 0 && digits.charAt(end - 1) == '0') {
      end--;
    }
    return digits.substring(0, end);
  }

  private static String word(Directive it, String word) {
    return it.flag() == '^' ? word.toUpperCase(Locale.ROOT) : word;
  }

  private static String capitals(Directive it, String word) {
    return it.flag() == '#' ? word.toLowerCase(Locale.ROOT) : word.toUpperCase(Locale.ROOT);
  }

  private static String number(Directive it, long number, char usualPad, int usualWidth) {
    char pad = it.flag() == '0' ? '0' : it.flag() == '_' ? ' ' : usualPad;
    int width = it.flag() == '-' ? 0 : it.widthOr(usualWidth);
    if (number >= 0) {
      return padded(number, pad, Math.min(width, MAX_PADDED_DIGITS));
    }
    return pad == ' '
        ? padded(number, pad, width)
        : "-" + padded(-number, pad, Math.min(width - 1, MAX_PADDED_DIGITS));
  }

  private static String padded(long number, char pad, int width) {
    String digits = Long.toString(number);
    return String.valueOf(pad).repeat(Math.max(width - digits.length(), 0)) + digits;
  }
}
