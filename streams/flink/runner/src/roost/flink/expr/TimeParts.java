package roost.flink.expr;

import java.time.DayOfWeek;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.time.temporal.IsoFields;
import java.time.temporal.TemporalAdjusters;
import roost.flink.value.TimeText;
import roost.flink.value.Times;

/** What a text has said about a time. Too little, or a contradiction, is a DateTimeException. */
final class TimeParts {
  Integer year;
  Integer month;
  Integer day;
  Integer dayOfYear;
  Integer isoYear;
  Integer isoWeek;
  Integer sundayWeek;
  Integer mondayWeek;
  DayOfWeek weekday;
  Integer hour;
  Boolean isAfternoon;
  Integer minute;
  Integer second;
  Integer nanos;
  Integer offset;
  Long epochSecond;

  /** The zone counts only if the text has no offset, or one that leaves the calendar. */
  long millis(Zone zone) {
    if (epochSecond != null) {
      return epochSecond * 1000;
    }
    LocalDateTime local = date().atTime(time());
    if (offset != null) {
      long shifted = local.toEpochSecond(ZoneOffset.UTC) - offset;
      if (shifted >= Times.MIN_SECOND && shifted <= Times.MAX_SECOND) {
        return Times.millis(shifted, local.getNano());
      }
    }
    return Times.millis(zone.second(local), local.getNano());
  }

  private LocalDate date() {
    LocalDate date;
    if (year != null && month != null && day != null) {
      date = LocalDate.of(year, month, day);
    } else if (isoYear != null && isoWeek != null && weekday != null) {
      date = LocalDate.of(isoYear, 1, 4).with(weekday).plusWeeks(isoWeek - 1);
      TimeText.require(date.get(IsoFields.WEEK_BASED_YEAR) == isoYear);
    } else if (year != null && dayOfYear != null) {
      date = LocalDate.ofYearDay(year, dayOfYear);
    } else if (sundayWeek != null) {
      date = inWeek(sundayWeek, DayOfWeek.SUNDAY);
    } else {
      date = inWeek(mondayWeek, DayOfWeek.MONDAY);
    }
    TimeText.require(weekday == null || weekday == date.getDayOfWeek());
    TimeText.require(date.getYear() <= TimeText.MAX_YEAR);
    return date;
  }

  /** Week 1 starts on the year's first such day. */
  private LocalDate inWeek(Integer week, DayOfWeek start) {
    TimeText.require(year != null && week != null && weekday != null);
    LocalDate firstStart = LocalDate.of(year, 1, 1).with(TemporalAdjusters.nextOrSame(start));
    LocalDate date = firstStart.plusWeeks(week - 1).with(TemporalAdjusters.nextOrSame(weekday));
    TimeText.require(date.getYear() == year);
    return date;
  }

  private LocalTime time() {
    TimeText.require(hour != null || minute == null);
    TimeText.require(minute != null || second == null);
    TimeText.require(second != null || nanos == null);
    int hourOfDay = orZero(hour);
    if (hour != null && isAfternoon != null) {
      hourOfDay = hour % 12 + (isAfternoon ? 12 : 0);
    }
    return LocalTime.of(hourOfDay, orZero(minute), orZero(second), orZero(nanos));
  }

  private static int orZero(Integer part) {
    return part == null ? 0 : part;
  }
}
