package roost.flink.expr;

/** A compiled expression. */
interface Closure {
  Object value(Scope scope);
}
