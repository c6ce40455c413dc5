package roost.flink.expr;

import roost.flink.value.Fault;
import roost.flink.value.Texts;

/** A place in a pattern, and the flags that hold there. */
final class RegexCursor {
  private final String pattern;
  int at;

  /** The letters of the flags that are on, as in `(?imsURx)`. */
  String flags = "";

  RegexCursor(String pattern) {
    this.pattern = pattern;
  }

  static Fault invalid() {
    return new Fault("the pattern is not valid");
  }

  boolean has(char flag) {
    return flags.indexOf(flag) >= 0;
  }

  /** -1 at the end. */
  int peek() {
    return at < pattern.length() ? pattern.codePointAt(at) : -1;
  }

  int next() {
    int point = peek();
    if (point < 0) {
      throw invalid();
    }
    at += Character.charCount(point);
    return point;
  }

  boolean take(String wanted) {
    boolean found = pattern.startsWith(wanted, at);
    at += found ? wanted.length() : 0;
    return found;
  }

  /** Passes white space and comments under the flag `x`, and peeks. */
  int token() {
    while (has('x') && (peek() == '#' || Texts.isWhitespace(peek()))) {
      if (next() == '#') {
        int lineEnd = pattern.indexOf('\n', at);
        at = lineEnd < 0 ? pattern.length() : lineEnd;
      }
    }
    return peek();
  }

  /** The tokens before `end`, which is passed too. */
  String tokensUntil(char end) {
    StringBuilder tokens = new StringBuilder();
    while (token() != end) {
      tokens.appendCodePoint(next());
    }
    next();
    return tokens.toString();
  }
}
