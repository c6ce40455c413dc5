package roost.flink.expr;

import java.util.List;
import roost.flink.value.Fault;
import roost.flink.value.Numbers;
import roost.flink.value.Texts;
import roost.flink.value.Values;

/** What the operators of expressions do to values. */
enum Operator {
  OR("or"),
  AND("and"),
  EQUAL("=="),
  NOT_EQUAL("!="),
  LESS("<"),
  LESS_OR_EQUAL("<="),
  GREATER(">"),
  GREATER_OR_EQUAL(">="),
  IN("in"),
  ADD("+"),
  SUBTRACT("-"),
  MULTIPLY("*"),
  DIVIDE("/"),
  REMAINDER("%");

  private final String spelling;

  Operator(String spelling) {
    this.spelling = spelling;
  }

  static Operator spelled(String spelling) {
    for (Operator operator : values()) {
      if (operator.spelling.equals(spelling)) {
        return operator;
      }
    }
    throw new Fault("Flink's runner knows no operator `" + spelling + "`");
  }

  /** Null is the third truth value. */
  static Boolean truthOf(Object value) {
    if (value == null || value instanceof Boolean) {
      return (Boolean) value;
    }
    throw Fault.wrongType("a condition must be true, false or null", value);
  }

  static boolean isTrue(Object value) {
    return Boolean.TRUE.equals(truthOf(value));
  }

  static int order(Object left, Object right) {
    if ((left instanceof Number && right instanceof Number)
        || (left instanceof String && right instanceof String)
        || (left instanceof Boolean && right instanceof Boolean)) {
      return Values.compare(left, right);
    }
    throw new Fault("cannot order " + Values.typeName(left) + " and " + Values.typeName(right));
  }

  /** Whether this operand is the result, whatever the other. */
  boolean isDecidedBy(Object operand) {
    return operand instanceof Boolean truth && this == (truth ? OR : AND);
  }

  Object apply(Object left, Object right) {
    if (this == AND || this == OR) {
      return logic(truthOf(left), truthOf(right));
    } else if (left == null || right == null) {
      return null;
    } else if (this == ADD && left instanceof String a && right instanceof String b) {
      return Texts.bounded(a.concat(b));
    }
    return switch (this) {
      case EQUAL -> Values.equal(left, right);
      case NOT_EQUAL -> !Values.equal(left, right);
      case LESS -> order(left, right) < 0;
      case LESS_OR_EQUAL -> order(left, right) <= 0;
      case GREATER -> order(left, right) > 0;
      case GREATER_OR_EQUAL -> order(left, right) >= 0;
      case IN -> isIn(left, right);
      case ADD -> Numbers.add(number(left), number(right));
      case SUBTRACT -> Numbers.subtract(number(left), number(right));
      case MULTIPLY -> Numbers.multiply(number(left), number(right));
      case DIVIDE -> Numbers.divide(number(left), number(right));
      default -> Numbers.remainder(number(left), number(right));
    };
  }

  private Boolean logic(Boolean left, Boolean right) {
    if (isDecidedBy(left)) {
      return left;
    }
    return left != null || isDecidedBy(right) ? right : null;
  }

  private static Boolean isIn(Object wanted, Object list) {
    if (!(list instanceof List<?> items)) {
      throw Fault.wrongType("`in` needs an array", list);
    }
    boolean hasNull = false;
    for (Object item : items) {
      if (Values.equal(wanted, item)) {
        return true;
      }
      hasNull |= item == null;
    }
    return hasNull ? null : Boolean.FALSE;
  }

  private static Number number(Object operand) {
    if (operand instanceof Number number) {
      return number;
    }
    throw Fault.wrongType("arithmetic needs numbers", operand);
  }
}
