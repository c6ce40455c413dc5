package roost.flink.expr;

import java.math.BigInteger;
import java.util.Map;
import java.util.function.DoubleUnaryOperator;
import java.util.regex.Pattern;
import roost.flink.value.Numbers;
import roost.flink.value.Texts;

/** Functions on numbers. */
final class NumberFunctions {
  private static final int MAX_DIGITS = 15;
  private static final int WIDE_BITS = 128;
  private static final double LOG10_E = 0.4342944819032518;
  private static final double LOG10_2_HIGH = 0.30102999566361177;
  private static final double LOG10_2_LOW = 3.694239077158931e-13;
  private static final Pattern SIGN_AND_ZEROS = Pattern.compile("^[+-]?0*(?=\\d)");
  private static final Pattern DECIMAL =
      Pattern.compile("[+-]?(?:\\d++\\.?+\\d*+|\\.\\d++)(?:[eE][+-]?\\d++)?");

  private NumberFunctions() {}

  static void addTo(Map<String, Builtins.Body> functions) {
    functions.put("abs", NumberFunctions::abs);
    functions.put("floor", given -> toInteger(given, Math::floor));
    functions.put("ceil", given -> toInteger(given, Math::ceil));
    functions.put("round", NumberFunctions::round);
    functions.put("sqrt", given -> real(given, Math.sqrt(given.real(0))));
    functions.put("exp", given -> real(given, Math.exp(given.real(0))));
    functions.put("ln", given -> real(given, Math.log(given.real(0))));
    functions.put("log10", given -> real(given, log10(given.real(0))));
    functions.put("pow", NumberFunctions::power);
    functions.put("least", given -> extreme(given, -1));
    functions.put("greatest", given -> extreme(given, 1));
    functions.put("number", NumberFunctions::number);
  }

  private static Object abs(Arguments given) {
    if (given.number(0) instanceof Double real) {
      return Math.abs(real);
    }
    return Numbers.integer(Numbers.wide(given.number(0)).abs());
  }

  private static Object toInteger(Arguments given, DoubleUnaryOperator cut) {
    if (given.number(0) instanceof Double real) {
      return Numbers.integer(cut.applyAsDouble(real));
    }
    return given.get(0);
  }

  private static Object round(Arguments given) {
    Number number = given.number(0);
    long digits = given.has(1) ? given.integer(1) : 0;
    if (digits < 0 || digits > MAX_DIGITS) {
      throw given.refuse("keeps 0 to " + MAX_DIGITS + " digits");
    } else if (digits == 0) {
      return toInteger(given, NumberFunctions::roundHalfAway);
    } else if (number instanceof Double real && real != Math.rint(real)) {
      double scale = Math.pow(10, digits);
      return roundHalfAway(real * scale) / scale;
    }
    return number;
  }

  private static double roundHalfAway(double real) {
    double size = Math.abs(real);
    double below = Math.floor(size);
    return Math.copySign(size - below >= 0.5 ? below + 1 : below, real);
  }

  /** By glibc's formula, as `Math.log10` differs from it in the last bit for one number in ten. */
  private static double log10(double real) {
    if (real < Double.MIN_NORMAL) {
      return Math.log10(real);
    }
    int power = Math.getExponent(real) + (real < 1 ? 1 : 0);
    double ofFraction = LOG10_E * Math.log(Math.scalb(real, -power));
    return power * LOG10_2_LOW + ofFraction + power * LOG10_2_HIGH;
  }

  private static Object real(Arguments given, double result) {
    if (Double.isNaN(result) || result == Double.NEGATIVE_INFINITY) {
      throw given.refuse("has no value for this number");
    }
    return Numbers.finite(result);
  }

  private static Object power(Arguments given) {
    Number base = given.number(0);
    Number exponent = given.number(1);
    if (base instanceof Double || exponent instanceof Double || exponent.doubleValue() < 0) {
      return real(given, Math.pow(base.doubleValue(), exponent.doubleValue()));
    }
    // Only 0, 1 and -1 survive a larger exponent, and for them its parity decides.
    long bounded = Math.min(Numbers.saturated(exponent), Long.SIZE + (exponent.longValue() & 1));
    return Numbers.integer(Numbers.wide(base).pow((int) bounded));
  }

  private static Object extreme(Arguments given, int winningSign) {
    Object best = null;
    for (Object next : given.values()) {
      if (next == null) {
        continue;
      }
      if (best == null || Integer.signum(Operator.order(next, best)) == winningSign) {
        best = next;
      }
    }
    return best;
  }

  private static Object number(Arguments given) {
    if (given.get(0) instanceof Boolean truth) {
      return truth ? 1L : 0L;
    }
    if (!(given.get(0) instanceof String spelled)) {
      return given.number(0);
    }
    String text = Texts.trim(spelled);
    BigInteger integer = Texts.isInteger(text) ? wideInteger(text) : null;
    if (integer != null) {
      return Numbers.isAboveLong(integer) ? integer : Numbers.integer(integer);
    }
    double real = DECIMAL.matcher(text).matches() ? Double.parseDouble(text) : Double.NaN;
    if (!Double.isFinite(real)) {
      throw given.refuse("cannot read this string as a number");
    }
    return real;
  }

  /** Null beyond 128 bits, from where Roost reads digits as a float. */
  private static BigInteger wideInteger(String text) {
    // BigInteger takes quadratic time over many digits.
    if (text.length() > WIDE_BITS
        && SIGN_AND_ZEROS.matcher(text).replaceFirst("").length() > WIDE_BITS) {
      return null;
    }
    BigInteger integer = new BigInteger(text);
    return integer.bitLength() < WIDE_BITS ? integer : null;
  }
}
