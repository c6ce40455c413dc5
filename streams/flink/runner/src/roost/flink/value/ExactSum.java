package roost.flink.value;

import java.io.Serializable;
import java.math.BigInteger;
import java.util.List;

/** Sums without rounding, so that taking a number out undoes putting it in, in any order. */
public final class ExactSum implements Serializable {
  private static final int FRACTION_BITS = 52;
  private static final int RADIX = 32;

  private long count;
  private long floatCount;

  /** The total is {@code small + wide * 2^exponent}. Integers stay in `small` while they fit. */
  private long small;

  private BigInteger wide = BigInteger.ZERO;
  private int exponent;

  public void add(Object number) {
    count++;
    if (number instanceof Long integer) {
      addSmall(integer);
    } else if (number instanceof Double real) {
      floatCount++;
      int lowestBit = Math.max(Math.getExponent(real), Double.MIN_EXPONENT) - FRACTION_BITS;
      addWide(BigInteger.valueOf((long) Math.scalb(real, -lowestBit)), lowestBit);
    } else {
      addWide((BigInteger) number, 0);
    }
  }

  /** The sign is 1 to add the other's numbers and -1 to take them out. */
  public void merge(ExactSum other, int sign) {
    count += other.count * sign;
    floatCount += other.floatCount * sign;
    addWide(sign < 0 ? other.wide.negate() : other.wide, other.exponent);
    if (sign < 0 && other.small == Long.MIN_VALUE) {
      addWide(BigInteger.ONE, Long.SIZE - 1);
    } else {
      addSmall(other.small * sign);
    }
  }

  public Object total() {
    if (count == 0) {
      return null;
    } else if (floatCount != 0) {
      return Numbers.finite(rounded());
    }
    return wide.signum() == 0 ? Long.valueOf(small) : Numbers.integer(scaled(0));
  }

  public Object mean() {
    if (count == 0) {
      return null;
    } else if (floatCount != 0) {
      return Numbers.finite(rounded() / count);
    }
    return Numbers.divide(wide.signum() == 0 ? Long.valueOf(small) : scaled(0), count);
  }

  public Object toValue() {
    if (floatCount == 0 && wide.signum() == 0) {
      return List.<Object>of(count, small);
    }
    return List.<Object>of(count, small, floatCount, wide.toString(RADIX), (long) exponent);
  }

  public static ExactSum fromValue(Object value) {
    List<?> parts = (List<?>) value;
    ExactSum sum = new ExactSum();
    sum.count = (Long) parts.get(0);
    sum.small = (Long) parts.get(1);
    if (parts.size() > 2) {
      sum.floatCount = (Long) parts.get(2);
      sum.wide = new BigInteger((String) parts.get(3), RADIX);
      sum.exponent = ((Long) parts.get(4)).intValue();
    }
    return sum;
  }

  private void addSmall(long amount) {
    long sum = small + amount;
    if (((small ^ sum) & (amount ^ sum)) < 0) {
      addWide(BigInteger.valueOf(amount), 0);
    } else {
      small = sum;
    }
  }

  private void addWide(BigInteger amount, int power) {
    if (amount.signum() == 0) {
      return;
    }
    int lowest = Math.min(exponent, power);
    BigInteger sum = wide.shiftLeft(exponent - lowest).add(amount.shiftLeft(power - lowest));
    int zeros = sum.getLowestSetBit();
    wide = zeros < 0 ? sum : sum.shiftRight(zeros);
    exponent = zeros < 0 ? 0 : lowest + zeros;
  }

  /** The total in units of 2^power, which must be whole. */
  private BigInteger scaled(int power) {
    return wide.shiftLeft(exponent - power).add(BigInteger.valueOf(small).shiftLeft(-power));
  }

  /** The float nearest to the total, or an infinity. */
  private double rounded() {
    int power = Math.min(exponent, 0);
    BigInteger total = scaled(power);
    BigInteger size = total.abs();
    int cut = Math.max(size.bitLength() - Long.SIZE, 0);
    BigInteger leading = size.shiftRight(cut);
    // The lowest bit stands for all that is cut off, which decides a tie.
    if (cut > 0 && size.getLowestSetBit() < cut) {
      leading = leading.setBit(0);
    }
    return total.signum() * Math.scalb(leading.doubleValue(), power + cut);
  }
}
