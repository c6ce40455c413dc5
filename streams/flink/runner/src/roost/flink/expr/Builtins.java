package roost.flink.expr;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import roost.flink.value.Fault;

/** Calls to the built-in functions. */
final class Builtins {
  interface Body {
    Object apply(Arguments given);
  }

  /** To the others, a null argument gives null. */
  private static final Set<String> TAKE_NULL =
      Set.of("coalesce", "concat", "least", "greatest", "typeof");

  private static final Map<String, Body> BODIES = new HashMap<>();

  static {
    TextFunctions.addTo(BODIES);
    NumberFunctions.addTo(BODIES);
    CollectionFunctions.addTo(BODIES);
    TimeFunctions.addTo(BODIES);
  }

  private Builtins() {}

  static Closure call(String name, List<?> trees) {
    Body body = body(name, trees);
    boolean takesNull = TAKE_NULL.contains(name);
    Closure[] arguments = Compiler.compileAll(trees);
    return scope -> {
      Object[] values = new Object[arguments.length];
      boolean hasNull = false;
      for (int at = 0; at < values.length; at++) {
        values[at] = arguments[at].value(scope);
        hasNull |= values[at] == null;
      }
      if (hasNull && !takesNull) {
        return null;
      }
      for (Object value : values) {
        scope.spendOn(value);
      }
      return scope.spendOn(body.apply(new Arguments(name, values, scope)));
    };
  }

  private static Body body(String name, List<?> trees) {
    Body body =
        switch (name) {
          case "matches" -> TextFunctions.matches(pattern(trees));
          case "extract" -> TextFunctions.extract(pattern(trees));
          default -> BODIES.get(name);
        };
    if (body == null) {
      throw new Fault("Flink's runner knows no function `" + name + "`");
    }
    return body;
  }

  private static Regex pattern(List<?> trees) {
    List<?> node = (List<?>) trees.get(1);
    if (node.get(0).equals("literal") && node.get(1) instanceof String pattern) {
      return new Regex(pattern);
    }
    throw RegexCursor.invalid();
  }
}
