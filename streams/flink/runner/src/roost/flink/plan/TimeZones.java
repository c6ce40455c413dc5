package roost.flink.plan;

import java.util.List;
import java.util.Map;
import roost.flink.expr.Formula;
import roost.flink.value.Fault;

/** Refuses a plan whose time zones this JVM cannot follow, before every record fails on them. */
public final class TimeZones {
  /** Where each function takes its zone, in its call's tree. */
  private static final Map<String, Integer> ZONE_AT =
      Map.of(
          "parse_time", 4, "format_time", 4, "truncate_time", 4, "year", 3, "month", 3, "day", 3,
          "hour", 3, "minute", 3, "second", 3, "weekday", 3);

  private TimeZones() {}

  public static void check(Object part) {
    if (part instanceof Map<?, ?> fields) {
      fields.values().forEach(TimeZones::check);
    } else if (part instanceof List<?> tree && !isLiteral(tree)) {
      if (tree.size() > 1 && "call".equals(tree.get(0)) && tree.get(1) instanceof String name) {
        tryCall(name, tree);
      }
      tree.forEach(TimeZones::check);
    }
  }

  private static void tryCall(String name, List<?> call) {
    int at = ZONE_AT.getOrDefault(name, call.size());
    if (at >= call.size() || !isLiteral(call.get(at))) {
      return;
    }
    boolean hasFormat = name.equals("format_time") && isLiteral(call.get(3));
    Object format = hasFormat ? call.get(3) : List.of("literal", "%H");
    Object now = List.of("literal", System.currentTimeMillis());
    try {
      new Formula(List.of("call", "format_time", now, format, call.get(at))).of(null);
    } catch (Fault fault) {
      // The local engine has the other faults too, and sets their records aside.
      if (fault.getMessage().startsWith("on Flink")) {
        throw new IllegalArgumentException("`" + name + "` cannot run: " + fault.getMessage());
      }
    }
  }

  private static boolean isLiteral(Object tree) {
    return tree instanceof List<?> parts && !parts.isEmpty() && "literal".equals(parts.get(0));
  }
}
