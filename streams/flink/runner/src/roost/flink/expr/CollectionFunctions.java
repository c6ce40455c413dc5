package roost.flink.expr;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import roost.flink.value.Values;

/** Functions on arrays and objects, and those that take strings as well. */
final class CollectionFunctions {
  private CollectionFunctions() {}

  static void addTo(Map<String, Builtins.Body> functions) {
    functions.put("length", given -> (long) length(given));
    functions.put("contains", given -> position(given) != null);
    functions.put("index_of", CollectionFunctions::position);
    functions.put("slice", CollectionFunctions::slice);
    functions.put("reverse", CollectionFunctions::reverse);
    functions.put("sort", CollectionFunctions::sort);
    functions.put("distinct", given -> distinct(given.array(0)));
    functions.put("flatten", CollectionFunctions::flatten);
    functions.put("keys", given -> new ArrayList<Object>(given.object(0).keySet()));
    functions.put("values", given -> new ArrayList<Object>(given.object(0).values()));
    functions.put("coalesce", CollectionFunctions::coalesce);
    functions.put("typeof", CollectionFunctions::typeOf);
  }

  static List<Object> distinct(List<?> items) {
    Set<Object> seen = new TreeSet<>(Values::compare);
    List<Object> kept = new ArrayList<>();
    for (Object item : items) {
      if (seen.add(item)) {
        kept.add(item);
      }
    }
    return kept;
  }

  private static int length(Arguments given) {
    if (given.get(0) instanceof String text) {
      return text.codePointCount(0, text.length());
    } else if (given.get(0) instanceof List<?> items) {
      return items.size();
    } else if (given.get(0) instanceof Map<?, ?> fields) {
      return fields.size();
    }
    throw given.wrong(0, "a string, an array or an object");
  }

  private static Long position(Arguments given) {
    if (given.get(0) instanceof String text) {
      int at = new Needle(given.text(1)).in(text, 0);
      return at < 0 ? null : Long.valueOf(text.codePointCount(0, at));
    }
    if (!(given.get(0) instanceof List<?> items)) {
      throw given.wrong(0, "a string or an array");
    }
    for (int at = 0; at < items.size(); at++) {
      if (Values.equal(items.get(at), given.get(1))) {
        return (long) at;
      }
    }
    return null;
  }

  private static Object slice(Arguments given) {
    List<?> items = given.array(0);
    Arguments.Range range = given.range(items.size());
    return new ArrayList<Object>(items.subList(range.start(), range.end()));
  }

  private static Object reverse(Arguments given) {
    List<Object> items = new ArrayList<>(given.array(0));
    Collections.reverse(items);
    return items;
  }

  private static Object sort(Arguments given) {
    List<Object> items = new ArrayList<>(given.array(0));
    items.sort(Comparator.nullsLast(Values::compare));
    return items;
  }

  private static Object flatten(Arguments given) {
    List<Object> flat = new ArrayList<>();
    for (Object item : given.array(0)) {
      if (item instanceof List<?> inner) {
        flat.addAll(inner);
      } else {
        flat.add(item);
      }
    }
    return flat;
  }

  private static Object coalesce(Arguments given) {
    return Arrays.stream(given.values()).filter(Objects::nonNull).findFirst().orElse(null);
  }

  private static Object typeOf(Arguments given) {
    String name = Values.typeName(given.get(0));
    return name.substring(name.indexOf(' ') + 1);
  }
}
