package roost.flink.data;

import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import roost.flink.value.SortKey;

/** Bytes held as strings of Latin-1, which compare, hash and travel without more code. */
public final class Bytes {
  public static final int NUMBER_LENGTH = 8;

  private Bytes() {}

  /** They sort as the numbers do. */
  public static String of(long number) {
    byte[] bytes = new byte[NUMBER_LENGTH];
    for (int at = 0; at < NUMBER_LENGTH; at++) {
      bytes[at] = (byte) ((number ^ Long.MIN_VALUE) >>> 8 * (NUMBER_LENGTH - 1 - at));
    }
    return new String(bytes, StandardCharsets.ISO_8859_1);
  }

  /** Reads the number that the bytes start with. */
  public static long number(String bytes) {
    long number = 0;
    for (int at = 0; at < NUMBER_LENGTH; at++) {
      number = number << 8 | bytes.charAt(at);
    }
    return number ^ Long.MIN_VALUE;
  }

  /** Equal for equal values, and in their order. */
  public static String ofValue(Object value) {
    return new String(SortKey.of(value), StandardCharsets.ISO_8859_1);
  }

  /** Null is last in both directions. */
  public static String ofSortKey(Object value, boolean isDescending) {
    if (value == null) {
      return "\1";
    }
    byte[] bytes = SortKey.of(value);
    for (int at = 0; isDescending && at < bytes.length; at++) {
      bytes[at] ^= (byte) 0xff;
    }
    return "\0" + new String(bytes, StandardCharsets.ISO_8859_1);
  }

  public static String hex(String bytes) {
    return HexFormat.of().formatHex(bytes.getBytes(StandardCharsets.ISO_8859_1));
  }
}
