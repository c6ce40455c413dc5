package roost.flink.expr;

import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.zone.ZoneOffsetTransition;
import java.time.zone.ZoneRules;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import roost.flink.value.Fault;
import roost.flink.value.TimeText;
import roost.flink.value.Times;

/**
 * A time zone: the JDK's rules, or else a fixed offset, which may be larger than the JDK allows.
 * The name and the abbreviation may be null.
 */
record Zone(String name, String abbreviation, ZoneRules rules, int fixedSeconds) {
  static final Zone UTC = new Zone("UTC", "UTC", null, 0);

  /** As in `UTC+2`, which is two hours west. A summer time's name and rules may follow. */
  private static final Pattern POSIX =
      Pattern.compile(
          "(?:([A-Za-z]{3,30})|<([A-Za-z0-9+-]{3,30})>)"
              + "([+-]?)(2[0-4]|[01]?\\d)(?::([0-5]\\d)(?::([0-5]\\d))?)?([A-Za-z<]\\S*,\\S*)?"
              + "(?s:[ \\t\\n\\f\\r].*)?");

  /** The names that the JDK leaves out. */
  private static final Map<String, String> ALIASES =
      Map.of(
          "EST", "America/Panama",
          "MST", "America/Phoenix",
          "HST", "Pacific/Honolulu",
          "ROC", "Asia/Taipei",
          "Factory", "UTC");

  private static final Map<String, Zone> BY_LOWER_CASE_NAME = namedZones();

  /** Throws a DateTimeException if there is none. */
  static Zone named(String name) {
    if (name.startsWith("+") || name.startsWith("-")) {
      TimeText text = new TimeText(name);
      int seconds = text.offset().seconds();
      TimeText.require(text.isDone());
      return seconds == 0 ? UTC : new Zone(null, Strftime.offset(seconds, 3), null, seconds);
    }
    Matcher posix = POSIX.matcher(name);
    Zone zone = posix.matches() ? posix(posix) : BY_LOWER_CASE_NAME.get(asciiLower(name));
    TimeText.require(zone != null);
    return zone;
  }

  int offsetAt(long second) {
    return rules == null
        ? fixedSeconds
        : rules.getOffset(Instant.ofEpochSecond(second)).getTotalSeconds();
  }

  LocalDateTime local(long second, int nanos) {
    var local = LocalDateTime.ofEpochSecond(second + offsetAt(second), nanos, ZoneOffset.UTC);
    ZoneRevisions.requireCurrent(name, local.getYear());
    return local;
  }

  /** A time that the clocks skip or repeat has the offset from before the change. */
  long second(LocalDateTime local) {
    ZoneRevisions.requireCurrent(name, local.getYear());
    return second(local, rules == null ? fixedSeconds : rules.getOffset(local).getTotalSeconds());
  }

  /** The same, but a repeated time has this offset if it can. */
  long secondPreferring(LocalDateTime local, int offset) {
    ZoneOffsetTransition change = rules == null ? null : rules.getTransition(local);
    boolean isRepeat =
        change != null && change.isOverlap() && change.getOffsetAfter().getTotalSeconds() == offset;
    return isRepeat ? second(local, offset) : second(local);
  }

  private static long second(LocalDateTime local, int offset) {
    long second = local.toEpochSecond(ZoneOffset.UTC) - offset;
    TimeText.require(Math.abs(local.getYear()) <= TimeText.MAX_YEAR);
    TimeText.require(second >= Times.MIN_SECOND && second <= Times.MAX_SECOND);
    return second;
  }

  private static Zone posix(Matcher parts) {
    if (parts.group(7) != null) {
      throw new Fault("on Flink, a time zone cannot be a POSIX rule for summer time");
    }
    int west = 0;
    for (int group = 4; group <= 6; group++) {
      west = west * 60 + (parts.group(group) == null ? 0 : Integer.parseInt(parts.group(group)));
    }
    String abbreviation = parts.group(parts.group(1) == null ? 2 : 1);
    return new Zone(null, abbreviation, null, parts.group(3).equals("-") ? west : -west);
  }

  private static Map<String, Zone> namedZones() {
    Map<String, Zone> zones = new HashMap<>();
    for (String name : ZoneId.getAvailableZoneIds()) {
      if (!name.startsWith("SystemV/")) {
        zones.put(asciiLower(name), withRules(name, name));
      }
    }
    ALIASES.forEach((name, id) -> zones.put(asciiLower(name), withRules(name, id)));
    zones.put("utc", UTC);
    zones.put("etc/unknown", new Zone(null, "UTC", null, 0));
    return zones;
  }

  private static Zone withRules(String name, String id) {
    return new Zone(name, null, ZoneId.of(id).getRules(), 0);
  }

  /** The Kelvin sign is the one other letter whose lower case is ASCII. */
  private static String asciiLower(String name) {
    return name.replace('\u212a', '?').toLowerCase(Locale.ROOT);
  }
}
