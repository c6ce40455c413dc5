package roost.flink.value;

import java.math.BigInteger;

/** Times as an event's `ts` may spell them, within the calendar that Roost has. */
public final class Times {
  /** The years -9999 to 9999, less the largest offset at each end. */
  public static final long MIN_SECOND = -377_705_023_201L;

  public static final long MAX_SECOND = 253_402_207_200L;

  private Times() {}

  /** Epoch milliseconds, or null. */
  public static Long of(Object value) {
    Long millis = null;
    if (value instanceof String text) {
      millis = ofText(Texts.trim(text));
    } else if (value instanceof Number number && !(number instanceof BigInteger)) {
      millis = number.longValue();
    }
    boolean inRange = millis != null && millis >= MIN_SECOND * 1000 && millis <= MAX_SECOND * 1000;
    return inRange ? millis : null;
  }

  /** Cuts toward 1970, as Roost does. */
  public static long millis(long second, int nanos) {
    return second * 1000 + (nanos + (second < 0 ? 999_999 : 0)) / 1_000_000;
  }

  private static Long ofText(String text) {
    if (!Texts.isInteger(text)) {
      return TimeText.timestamp(text);
    }
    try {
      return Long.parseLong(text);
    } catch (NumberFormatException tooLong) {
      return null;
    }
  }
}
