package roost.flink.expr;

import java.util.ArrayList;
import java.util.List;
import roost.flink.value.Fault;
import roost.flink.value.Numbers;
import roost.flink.value.Values;

/** Paths into values, such as `$.items[*].sku`. */
final class Path {
  /** A hop is this, an index or a field's name, or a closure that works out one of those. */
  private static final Object EACH = new Object();

  private Path() {}

  static Closure compile(Closure base, List<?> steps) {
    if (steps.size() == 1 && steps.get(0) instanceof String name) {
      return scope -> Values.field(base.value(scope), name);
    }
    Object[] hops = steps.stream().map(Path::hop).toArray();
    return scope -> follow(base.value(scope), hops, 0, scope);
  }

  private static Object hop(Object step) {
    if (step == null) {
      return EACH;
    }
    return step instanceof String ? step : Compiler.compile(step);
  }

  private static Object follow(Object start, Object[] hops, int first, Scope scope) {
    Object value = start;
    for (int at = first; at < hops.length; at++) {
      if (hops[at] != EACH) {
        value = itemAt(value, known(hops[at], scope));
      } else if (value instanceof List<?> items) {
        scope.spend(Scope.ITEM_BYTES * items.size() * (hops.length - at));
        return followEach(items, hops, at + 1, scope);
      } else {
        return null;
      }
    }
    return value;
  }

  /** No index depends on the item, so each is worked out once. */
  private static Object followEach(List<?> items, Object[] hops, int first, Scope scope) {
    Object[] knownHops = new Object[hops.length - first];
    for (int at = 0; at < knownHops.length; at++) {
      knownHops[at] = known(hops[first + at], scope);
    }
    List<Object> found = new ArrayList<>(items.size());
    for (Object item : items) {
      found.add(follow(item, knownHops, 0, scope));
    }
    return found;
  }

  private static Object known(Object hop, Scope scope) {
    return hop instanceof String || !(hop instanceof Closure index) ? hop : index.value(scope);
  }

  private static Object itemAt(Object container, Object index) {
    if (index instanceof String name) {
      return Values.field(container, name);
    } else if (index == null) {
      return null;
    }
    Number whole = Numbers.whole(index);
    if (whole == null) {
      throw Fault.wrongType("an index must be an integer or a string", index);
    }
    if (!(container instanceof List<?> items)) {
      return null;
    }
    long position = Numbers.saturated(whole);
    long fromStart = position < 0 ? position + items.size() : position;
    return fromStart >= 0 && fromStart < items.size() ? items.get((int) fromStart) : null;
  }
}
