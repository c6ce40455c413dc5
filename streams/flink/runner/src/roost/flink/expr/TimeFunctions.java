package roost.flink.expr;

import java.time.DateTimeException;
import java.time.DayOfWeek;
import java.time.LocalDateTime;
import java.time.temporal.ChronoField;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import roost.flink.value.Texts;
import roost.flink.value.TimeText;
import roost.flink.value.Times;

/** Functions on times. None reads a clock, so a replay gives the same result. */
final class TimeFunctions {
  private static final int MAX_FORMAT_BYTES = 256;

  private TimeFunctions() {}

  static void addTo(Map<String, Builtins.Body> functions) {
    functions.put("time", TimeFunctions::millis);
    functions.put("parse_time", TimeFunctions::parse);
    functions.put("format_time", TimeFunctions::format);
    functions.put("truncate_time", TimeFunctions::truncate);
    functions.put("year", given -> part(given, ChronoField.YEAR));
    functions.put("month", given -> part(given, ChronoField.MONTH_OF_YEAR));
    functions.put("day", given -> part(given, ChronoField.DAY_OF_MONTH));
    functions.put("hour", given -> part(given, ChronoField.HOUR_OF_DAY));
    functions.put("minute", given -> part(given, ChronoField.MINUTE_OF_HOUR));
    functions.put("second", given -> part(given, ChronoField.SECOND_OF_MINUTE));
    functions.put("weekday", given -> part(given, ChronoField.DAY_OF_WEEK));
  }

  private static long millis(Arguments given) {
    Long millis = Times.of(given.get(0));
    if (millis == null) {
      throw given.refuse("needs epoch milliseconds or an RFC 3339 time");
    }
    return millis;
  }

  private static Zone zone(Arguments given, int at) {
    try {
      return given.has(at) ? Zone.named(given.text(at)) : Zone.UTC;
    } catch (DateTimeException unknown) {
      throw given.refuse("needs a time zone such as \"Europe/Paris\" or \"+02:00\"");
    }
  }

  private static long part(Arguments given, ChronoField field) {
    long second = Math.floorDiv(millis(given), 1000);
    return zone(given, 1).local(second, 0).getLong(field);
  }

  private static long parse(Arguments given) {
    try {
      return Strptime.millis(given.text(0), given.text(1), zone(given, 2));
    } catch (DateTimeException mismatch) {
      throw given.refuse("cannot read this string in that format");
    }
  }

  private static String format(Arguments given) {
    if (!given.has(1)) {
      return Strftime.rfc3339(millis(given));
    }
    String format = given.text(1);
    Strftime time = new Strftime(millis(given), zone(given, 2));
    try {
      TimeText.require(Texts.utf8Length(format) <= MAX_FORMAT_BYTES);
      return time.format(format);
    } catch (DateTimeException mismatch) {
      throw given.refuse("needs a format such as \"%Y-%m-%d %H:%M\"");
    }
  }

  private static long truncate(Arguments given) {
    long second = Math.floorDiv(millis(given), 1000);
    Zone zone = zone(given, 2);
    try {
      return 1000 * startOfUnit(given, second, zone);
    } catch (DateTimeException outside) {
      throw given.refuse("leaves the range of the calendar");
    }
  }

  private static long startOfUnit(Arguments given, long second, Zone zone) {
    LocalDateTime time = zone.local(second, 0);
    int offset = zone.offsetAt(second);
    return switch (given.text(1)) {
      case "second" -> second;
      case "minute" -> zone.secondPreferring(time.truncatedTo(ChronoUnit.MINUTES), offset);
      case "hour" -> zone.secondPreferring(time.truncatedTo(ChronoUnit.HOURS), offset);
      case "day" -> zone.second(time.truncatedTo(ChronoUnit.DAYS));
      case "week" -> startOfDay(time.with(DayOfWeek.MONDAY), zone);
      case "month" -> startOfDay(time.withDayOfMonth(1), zone);
      case "year" -> startOfDay(time.withDayOfYear(1), zone);
      default -> throw given.refuse("cuts to a second, minute, hour, day, week, month or year");
    };
  }

  /** A time that the clocks skip is moved on first, perhaps into the next day. */
  private static long startOfDay(LocalDateTime time, Zone zone) {
    return zone.second(zone.local(zone.second(time), 0).truncatedTo(ChronoUnit.DAYS));
  }
}
