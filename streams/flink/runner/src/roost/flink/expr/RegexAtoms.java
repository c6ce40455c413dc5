package roost.flink.expr;

import java.util.ArrayList;
import java.util.List;
import roost.flink.expr.CharClass.Range;
import roost.flink.expr.RegexNode.Look;
import roost.flink.value.Texts;

/** Reads the parts of a pattern that hold no others: characters, classes and anchors. */
final class RegexAtoms {
  private static final Look START = (before, after) -> before < 0;
  private static final Look END = (before, after) -> after < 0;
  private static final Look LINE_START = (before, after) -> before < 0 || before == '\n';
  private static final Look LINE_END = (before, after) -> after < 0 || after == '\n';
  private static final Look CRLF_START =
      (before, after) -> before < 0 || before == '\n' || (before == '\r' && after != '\n');
  private static final Look CRLF_END =
      (before, after) -> after < 0 || after == '\r' || (after == '\n' && before != '\r');
  private static final Look BOUNDARY = (before, after) -> isWord(before) != isWord(after);
  private static final Look NO_BOUNDARY = (before, after) -> isWord(before) == isWord(after);
  private static final Look WORD_START = (before, after) -> !isWord(before) && isWord(after);
  private static final Look WORD_END = (before, after) -> isWord(before) && !isWord(after);

  private final RegexCursor cursor;

  RegexAtoms(RegexCursor cursor) {
    this.cursor = cursor;
  }

  RegexNode atom() {
    int point = cursor.next();
    return switch (point) {
      case '[' -> bracketed();
      case '\\' -> escape();
      case '.' ->
          CharClass.ofPairs(cursor.has('s') ? "" : cursor.has('R') ? "\n\n\r\r" : "\n\n").negated();
      case '^' -> !cursor.has('m') ? START : cursor.has('R') ? CRLF_START : LINE_START;
      case '$' -> !cursor.has('m') ? END : cursor.has('R') ? CRLF_END : LINE_END;
      default -> cased(CharClass.of(point));
    };
  }

  private static boolean isWord(int point) {
    return CharClass.WORD.contains(point);
  }

  private CharClass cased(CharClass points) {
    return cursor.has('i') ? points.inEitherCase() : points;
  }

  private RegexNode escape() {
    int point = cursor.next();
    return switch (point) {
      case 'x' -> hex(2);
      case 'u' -> hex(4);
      case 'U' -> hex(8);
      case 'd' -> CharClass.named("digit");
      case 'D' -> CharClass.named("digit").negated();
      case 's' -> CharClass.named("space");
      case 'S' -> CharClass.named("space").negated();
      case 'w' -> CharClass.WORD;
      case 'W' -> CharClass.WORD.negated();
      case 'a', 'f', 't', 'n', 'r', 'v' ->
          CharClass.of("\7\f\t\n\r\13".charAt("aftnrv".indexOf(point)));
      case 'A' -> START;
      case 'z' -> END;
      case 'b' -> boundary();
      case 'B' -> NO_BOUNDARY;
      case '<' -> WORD_START;
      case '>' -> WORD_END;
      default -> CharClass.of(point);
    };
  }

  private Look boundary() {
    int start = cursor.at;
    if (!cursor.take("{") || !Character.isLetter(cursor.token())) {
      cursor.at = start;
      return BOUNDARY;
    }
    return switch (cursor.tokensUntil('}')) {
      case "start" -> WORD_START;
      case "end" -> WORD_END;
      case "start-half" -> (before, after) -> !isWord(before);
      case "end-half" -> (before, after) -> !isWord(after);
      default -> throw RegexCursor.invalid();
    };
  }

  private CharClass hex(int length) {
    StringBuilder digits = new StringBuilder();
    cursor.token();
    if (cursor.take("{")) {
      digits.append(cursor.tokensUntil('}'));
    } else {
      while (digits.length() < length) {
        cursor.token();
        digits.appendCodePoint(cursor.next());
      }
    }
    return cased(CharClass.of(Integer.parseInt(digits.toString(), 16)));
  }

  private CharClass bracketed() {
    List<Range> ranges = new ArrayList<>();
    cursor.token();
    boolean negated = cursor.take("^");
    while (cursor.token() == '-' || (ranges.isEmpty() && cursor.peek() == ']')) {
      int point = cursor.next();
      ranges.add(new Range(point, point));
      if (point == ']') {
        break;
      }
    }
    while (cursor.token() != ']') {
      ranges.addAll(cursor.take("[:") ? posixClass().ranges : itemOrRange());
    }
    cursor.next();
    CharClass points = cased(new CharClass(ranges));
    return negated ? points.negated() : points;
  }

  private CharClass posixClass() {
    boolean negated = cursor.take("^");
    CharClass points = CharClass.named(cursor.tokensUntil(':'));
    cursor.next();
    return negated ? points.negated() : points;
  }

  private List<Range> itemOrRange() {
    List<Range> first = item();
    cursor.token();
    int dash = cursor.at;
    if (!cursor.take("-") || dashStandsAlone()) {
      cursor.at = dash;
      return first;
    }
    cursor.token();
    return List.of(new Range(first.get(0).first(), item().get(0).first()));
  }

  /** Looks ahead as regex-lite does: past a comment's `#`, but not past its words. */
  private boolean dashStandsAlone() {
    int start = cursor.at;
    boolean inComment = false;
    int next = cursor.next();
    while (cursor.has('x') && (Texts.isWhitespace(next) || (next == '#' && !inComment))) {
      inComment |= next == '#';
      next = cursor.next();
    }
    cursor.at = start;
    return next == ']' || next == '-';
  }

  private List<Range> item() {
    if ((cursor.take("\\") ? escape() : CharClass.of(cursor.next())) instanceof CharClass points) {
      return points.ranges;
    }
    throw RegexCursor.invalid();
  }
}
