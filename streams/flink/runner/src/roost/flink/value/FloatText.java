package roost.flink.value;

import java.math.BigDecimal;
import java.math.MathContext;
import java.math.RoundingMode;

/** Writes a float with the fewest digits that read back as it, which Java 17 does not always. */
final class FloatText {
  /** No two decimals of this many digits read as the same normal float. */
  private static final int DISTINCT_DIGITS = 15;

  private static final int MIN_PLAIN_EXPONENT = -5;
  private static final int MAX_PLAIN_EXPONENT = 15;

  private FloatText() {}

  static void write(double real, StringBuilder text) {
    if (real == 0) {
      text.append(real);
      return;
    }
    if (real < 0) {
      text.append('-');
    }
    BigDecimal decimal = shortest(Math.abs(real));
    int exponent = decimal.precision() - decimal.scale() - 1;
    if (exponent >= MIN_PLAIN_EXPONENT && exponent <= MAX_PLAIN_EXPONENT) {
      text.append(decimal.toPlainString()).append(decimal.scale() > 0 ? "" : ".0");
    } else {
      text.append(decimal.scaleByPowerOfTen(-exponent).toPlainString());
      text.append(exponent < 0 ? "e" : "e+").append(exponent);
    }
  }

  private static BigDecimal shortest(double real) {
    boolean isNormal = real >= Double.MIN_NORMAL;
    BigDecimal usual = BigDecimal.valueOf(real).stripTrailingZeros();
    if (isNormal && usual.precision() <= DISTINCT_DIGITS) {
      return usual;
    }
    BigDecimal exact = new BigDecimal(real);
    // Floats are twice as far apart above a power of two, so the farther decimal may read as it.
    boolean isPowerOfTwo = real == Math.scalb(1.0, Math.getExponent(real));
    for (int digits = isNormal ? DISTINCT_DIGITS : 1; ; digits++) {
      BigDecimal rounded = exact.round(new MathContext(digits, RoundingMode.HALF_EVEN));
      if (isPowerOfTwo && rounded.doubleValue() != real) {
        rounded = exact.round(new MathContext(digits, RoundingMode.UP));
      }
      if (rounded.doubleValue() == real) {
        return rounded.stripTrailingZeros();
      }
    }
  }
}
