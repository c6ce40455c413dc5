package roost.flink.plan;

import java.io.Serializable;
import java.util.List;
import roost.flink.expr.Formula;
import roost.flink.value.Values;

/** A part of the plan, which is JSON. */
public record Node(Object value) implements Serializable {
  public Node get(String name) {
    return new Node(Values.field(value, name));
  }

  public boolean has(String name) {
    return Values.field(value, name) != null;
  }

  public Node at(int index) {
    return new Node(((List<?>) value).get(index));
  }

  public List<Node> list(String name) {
    return get(name).items();
  }

  public List<Node> items() {
    return ((List<?>) value).stream().map(Node::new).toList();
  }

  public String text(String name) {
    return (String) Values.field(value, name);
  }

  public long number(String name) {
    return (Long) Values.field(value, name);
  }

  public int index(String name) {
    return Math.toIntExact(number(name));
  }

  public boolean is(String name) {
    return Boolean.TRUE.equals(Values.field(value, name));
  }

  /** Null if there is none. */
  public Formula formula(String name) {
    return has(name) ? get(name).formula() : null;
  }

  public Formula formula() {
    return new Formula(value);
  }

  public List<Formula> formulas() {
    return items().stream().map(Node::formula).toList();
  }
}
