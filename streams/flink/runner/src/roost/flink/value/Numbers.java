package roost.flink.value;

import java.math.BigDecimal;
import java.math.BigInteger;

/** Arithmetic in which integers stay exact, and compare exactly with floats. */
public final class Numbers {
  private static final double MAX_WHOLE = 1e20;

  private Numbers() {}

  public static int compare(Number left, Number right) {
    if (left instanceof Long a && right instanceof Long b) {
      return Long.compare(a, b);
    }
    double a = left.doubleValue();
    double b = right.doubleValue();
    if (a != b) {
      return a < b ? -1 : 1;
    }
    boolean neitherIsRounded =
        Math.abs(a) < 0x1p53 || (left instanceof Double && right instanceof Double);
    return neitherIsRounded ? 0 : wide(left).compareTo(wide(right));
  }

  /** The integer that a value equals, so 1.0 gives 1; or null. It may not fit in 64 bits. */
  public static Number whole(Object value) {
    if (!(value instanceof Double real)) {
      return value instanceof Number integer ? integer : null;
    }
    if (real != Math.rint(real) || Math.abs(real) >= MAX_WHOLE) {
      return null;
    }
    return fitsLong(real) ? Long.valueOf(real.longValue()) : wide(real);
  }

  /** The nearest long to an integer. */
  public static long saturated(Number whole) {
    if (whole instanceof BigInteger big) {
      return big.signum() < 0 ? Long.MIN_VALUE : Long.MAX_VALUE;
    }
    return whole.longValue();
  }

  public static Object add(Number left, Number right) {
    if (left instanceof Long a && right instanceof Long b) {
      long sum = a + b;
      if (((a ^ sum) & (b ^ sum)) >= 0) {
        return sum;
      }
    }
    if (eitherIsFloat(left, right)) {
      return finite(left.doubleValue() + right.doubleValue());
    }
    return integer(wide(left).add(wide(right)));
  }

  public static Object subtract(Number left, Number right) {
    if (left instanceof Long a && right instanceof Long b) {
      long difference = a - b;
      if (((a ^ b) & (a ^ difference)) >= 0) {
        return difference;
      }
    }
    if (eitherIsFloat(left, right)) {
      return finite(left.doubleValue() - right.doubleValue());
    }
    return integer(wide(left).subtract(wide(right)));
  }

  public static Object multiply(Number left, Number right) {
    if (left instanceof Long a && right instanceof Long b) {
      long product = a * b;
      if (Math.multiplyHigh(a, b) == product >> 63) {
        return product;
      }
    }
    if (eitherIsFloat(left, right)) {
      return finite(left.doubleValue() * right.doubleValue());
    }
    return integer(wide(left).multiply(wide(right)));
  }

  public static Object divide(Number left, Number right) {
    requireDivisor(right);
    if (left instanceof Long a && right instanceof Long b && b != -1) {
      if (a % b == 0) {
        return a / b;
      }
    } else if (!eitherIsFloat(left, right)) {
      BigInteger[] quotientAndRest = wide(left).divideAndRemainder(wide(right));
      if (quotientAndRest[1].signum() == 0) {
        return integer(quotientAndRest[0]);
      }
    }
    return finite(left.doubleValue() / right.doubleValue());
  }

  public static Object remainder(Number left, Number right) {
    requireDivisor(right);
    if (left instanceof Long a && right instanceof Long b) {
      return a % b;
    }
    if (eitherIsFloat(left, right)) {
      return finite(left.doubleValue() % right.doubleValue());
    }
    return integer(wide(left).remainder(wide(right)));
  }

  public static Long integer(BigInteger result) {
    if (result.bitLength() >= Long.SIZE) {
      throw overflow();
    }
    return result.longValue();
  }

  /** For a float with no fraction. */
  public static Long integer(double result) {
    if (!fitsLong(result)) {
      throw overflow();
    }
    return (long) result;
  }

  public static Double finite(double result) {
    if (!Double.isFinite(result)) {
      throw overflow();
    }
    return result;
  }

  /** Whether the integer can be a value only as a BigInteger. */
  public static boolean isAboveLong(BigInteger integer) {
    return integer.signum() > 0 && integer.bitLength() == Long.SIZE;
  }

  /** For a number with no fraction. */
  public static BigInteger wide(Number whole) {
    if (whole instanceof Double real) {
      return new BigDecimal(real).toBigInteger();
    }
    return whole instanceof BigInteger big ? big : BigInteger.valueOf(whole.longValue());
  }

  public static Fault overflow() {
    return new Fault("overflow: the result does not fit in 64 bits");
  }

  private static boolean fitsLong(double real) {
    return real >= -0x1p63 && real < 0x1p63;
  }

  private static boolean eitherIsFloat(Number left, Number right) {
    return left instanceof Double || right instanceof Double;
  }

  private static void requireDivisor(Number divisor) {
    if (divisor.doubleValue() == 0) {
      throw new Fault("division by zero");
    }
  }
}
