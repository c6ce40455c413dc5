package roost.flink.expr;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import roost.flink.value.Fault;

/** Turns an expression's tree, in which a node is `[KIND, PART...]`, into closures. */
final class Compiler {
  private Compiler() {}

  static Closure compile(Object tree) {
    List<?> node = (List<?>) tree;
    List<?> parts = rest(node);
    return switch ((String) node.get(0)) {
      case "literal" -> literal(parts.get(0));
      case "record" -> scope -> scope.record;
      case "other" -> scope -> scope.other;
      case "column" -> column(((Number) parts.get(0)).intValue());
      case "path" -> Path.compile(compile(parts.get(0)), rest(parts));
      case "array" -> array(compileAll(parts));
      case "object" -> object(parts);
      case "not" -> not(compile(parts.get(0)));
      case "negate" -> negate(compile(parts.get(0)));
      case "isnull" -> isNull(compile(parts.get(0)));
      case "chain" -> chain(compile(parts.get(0)), rest(parts));
      case "if" -> choice(compile(parts.get(0)), compile(parts.get(1)), compile(parts.get(2)));
      case "call" -> Builtins.call((String) parts.get(0), rest(parts));
      case "aggregate" -> aggregate(Aggregate.named((String) parts.get(0)), compile(parts.get(1)));
      default -> throw new Fault("Flink's runner knows no expression `" + node.get(0) + "`");
    };
  }

  static Closure[] compileAll(List<?> trees) {
    return trees.stream().map(Compiler::compile).toArray(Closure[]::new);
  }

  private static List<?> rest(List<?> parts) {
    return parts.subList(1, parts.size());
  }

  private static Closure literal(Object value) {
    return scope -> value;
  }

  private static Closure column(int index) {
    return scope -> scope.column(index);
  }

  private static Closure array(Closure[] items) {
    return scope -> {
      List<Object> values = new ArrayList<>(items.length);
      for (Closure item : items) {
        values.add(item.value(scope));
      }
      return values;
    };
  }

  private static Closure object(List<?> members) {
    String[] names = labels(members);
    Closure[] values = labelled(members);
    return scope -> {
      Map<String, Object> fields = new LinkedHashMap<>();
      for (int at = 0; at < names.length; at++) {
        Object value = values[at].value(scope);
        if (names[at] != null) {
          fields.put(names[at], value);
        } else if (value != null) {
          spread(value, fields, scope);
        }
      }
      return fields;
    };
  }

  private static void spread(Object source, Map<String, Object> fields, Scope scope) {
    if (!(source instanceof Map<?, ?> copied)) {
      throw Fault.wrongType("`.*` needs an object", source);
    }
    for (Map.Entry<?, ?> field : copied.entrySet()) {
      scope.spendOnField((String) field.getKey());
      fields.put((String) field.getKey(), field.getValue());
    }
  }

  private static Closure not(Closure inner) {
    return scope -> {
      Boolean truth = Operator.truthOf(inner.value(scope));
      return truth == null ? null : Boolean.valueOf(!truth);
    };
  }

  private static Closure negate(Closure inner) {
    return scope -> Operator.SUBTRACT.apply(0L, inner.value(scope));
  }

  private static Closure isNull(Closure inner) {
    return scope -> inner.value(scope) == null;
  }

  private static Closure chain(Closure first, List<?> links) {
    Operator[] operators =
        List.of(labels(links)).stream().map(Operator::spelled).toArray(Operator[]::new);
    Closure[] operands = labelled(links);
    return scope -> {
      Object left = first.value(scope);
      for (int at = 0; at < operators.length; at++) {
        if (!operators[at].isDecidedBy(left)) {
          Object right = operands[at].value(scope);
          left = operators[at].apply(scope.spendOn(left), scope.spendOn(right));
        }
      }
      return left;
    };
  }

  private static Closure choice(Closure condition, Closure then, Closure otherwise) {
    return scope -> (Operator.isTrue(condition.value(scope)) ? then : otherwise).value(scope);
  }

  private static Closure aggregate(Aggregate function, Closure list) {
    return scope -> function.ofItems(scope.spendOn(list.value(scope)));
  }

  /** Of `[LABEL, TREE]` pairs. */
  private static String[] labels(List<?> pairs) {
    return pairs.stream().map(pair -> (String) ((List<?>) pair).get(0)).toArray(String[]::new);
  }

  private static Closure[] labelled(List<?> pairs) {
    return pairs.stream().map(pair -> compile(((List<?>) pair).get(1))).toArray(Closure[]::new);
  }
}
