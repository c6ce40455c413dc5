package roost.flink.expr;

import java.io.Serializable;

/** An expression's tree, compiled when it is first used. One thread may use an instance. */
public final class Formula implements Serializable {
  private static final Object[] NO_COLUMNS = {};

  private final Object tree;
  private transient Closure closure;

  public Formula(Object tree) {
    this.tree = tree;
  }

  public Object of(Object record) {
    return of(record, null);
  }

  /** `other` is the right side of a join, or the item of an `expand`. */
  public Object of(Object record, Object other) {
    return value(new Scope(record, other, NO_COLUMNS));
  }

  /** The columns are a group's keys and aggregates. A fault among them counts only if read. */
  public Object ofGroup(Object record, Object[] columns) {
    return value(new Scope(record, null, columns));
  }

  /** Null counts as false. */
  public boolean holds(Object record, Object other) {
    return Operator.isTrue(of(record, other));
  }

  private Object value(Scope scope) {
    if (closure == null) {
      closure = Compiler.compile(tree);
    }
    return closure.value(scope);
  }
}
