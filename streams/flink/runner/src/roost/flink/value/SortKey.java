package roost.flink.value;

import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * Bytes whose unsigned order is that of {@link Values#compare}. Equal values give equal bytes, and
 * no key starts with another.
 */
public final class SortKey {
  private static final byte END = 0;
  private static final byte NULL = 1;
  private static final byte FALSE = 2;
  private static final byte TRUE = 3;
  private static final byte NUMBER = 4;
  private static final byte STRING = 5;
  private static final byte ARRAY = 6;
  private static final byte OBJECT = 7;
  private static final int NUMBER_BYTES = 1 + Long.BYTES + Short.BYTES;

  private byte[] bytes;
  private int length;

  private SortKey(int capacity) {
    bytes = new byte[capacity];
  }

  public static byte[] of(Object value) {
    SortKey key = new SortKey(likelyLength(value));
    key.write(value);
    return key.length == key.bytes.length ? key.bytes : Arrays.copyOf(key.bytes, key.length);
  }

  private static int likelyLength(Object value) {
    if (value instanceof String text) {
      return text.length() + 2;
    }
    return value instanceof Number ? NUMBER_BYTES : 64;
  }

  private void write(Object value) {
    if (value instanceof String text) {
      writeText(text);
    } else if (value instanceof Number number) {
      writeNumber(number);
    } else if (value == null) {
      put(NULL);
    } else if (value instanceof Boolean truth) {
      put(truth ? TRUE : FALSE);
    } else if (value instanceof List<?> items) {
      put(ARRAY);
      items.forEach(this::write);
      put(END);
    } else {
      Map<?, ?> fields = (Map<?, ?>) value;
      put(OBJECT);
      for (String name : Values.sortedNames(fields)) {
        writeText(name);
        write(fields.get(name));
      }
      put(END);
    }
  }

  /** UTF-8 has no byte 255, so adding one to each leaves zero free for the end. */
  private void writeText(String text) {
    put(STRING);
    for (byte unit : text.getBytes(StandardCharsets.UTF_8)) {
      put(unit + 1);
    }
    put(END);
  }

  /** The nearest float, and then how far a large integer is from it. */
  private void writeNumber(Number number) {
    // Adding zero turns -0.0 into 0.0.
    double nearest = number.doubleValue() + 0.0;
    long bits = Double.doubleToRawLongBits(nearest);
    long distance = 0;
    if (Math.abs(nearest) >= 0x1p53 && !(number instanceof Double)) {
      BigInteger exact = Numbers.wide(number);
      distance = exact.subtract(Numbers.wide(nearest)).longValue();
    }
    put(NUMBER);
    putBigEndian(bits < 0 ? ~bits : bits ^ Long.MIN_VALUE, Long.SIZE);
    putBigEndian(distance - Short.MIN_VALUE, Short.SIZE);
  }

  private void putBigEndian(long number, int bits) {
    for (int shift = bits - Byte.SIZE; shift >= 0; shift -= Byte.SIZE) {
      put((int) (number >>> shift));
    }
  }

  private void put(int unit) {
    if (length == bytes.length) {
      bytes = Arrays.copyOf(bytes, 2 * length);
    }
    bytes[length++] = (byte) unit;
  }
}
