package roost.flink.expr;

import java.util.ArrayList;
import java.util.List;
import roost.flink.value.Texts;

/** Reads regex-lite's syntax. Roost has checked the pattern, so not every mistake is noticed. */
final class RegexParser {
  private final RegexCursor cursor;
  private final RegexAtoms atoms;
  private int groups;

  private RegexParser(String pattern) {
    cursor = new RegexCursor(pattern);
    atoms = new RegexAtoms(cursor);
  }

  static RegexNode parse(String pattern) {
    return new RegexParser(pattern).choice();
  }

  private RegexNode choice() {
    List<RegexNode> options = new ArrayList<>();
    do {
      options.add(sequence());
    } while (cursor.take("|"));
    return options.size() == 1 ? options.get(0) : new RegexNode.Choice(options);
  }

  private RegexNode sequence() {
    List<RegexNode> parts = new ArrayList<>();
    while (cursor.token() >= 0 && cursor.peek() != '|' && cursor.peek() != ')') {
      if (cursor.take("(")) {
        addGroup(parts);
      } else if ("?*+{".indexOf(cursor.peek()) < 0) {
        parts.add(atoms.atom());
      } else if (parts.isEmpty()) {
        throw RegexCursor.invalid();
      } else {
        parts.add(repeat(parts.remove(parts.size() - 1)));
      }
    }
    return new RegexNode.Sequence(parts);
  }

  /** Flags alone, as in `(?i)`, add nothing and last until the group around them ends. */
  private void addGroup(List<RegexNode> parts) {
    String outerFlags = cursor.flags;
    cursor.token();
    boolean isNamed = cursor.take("?P<") || cursor.take("?<");
    if (isNamed) {
      cursor.tokensUntil('>');
    }
    if (isNamed || !cursor.take("?")) {
      parts.add(new RegexNode.Group(++groups, choice()));
    } else {
      readFlags();
      if (cursor.next() == ')') {
        return;
      }
      parts.add(choice());
    }
    cursor.next();
    cursor.flags = outerFlags;
  }

  private void readFlags() {
    boolean turnsOff = false;
    while (cursor.peek() != ':' && cursor.peek() != ')') {
      String flag = Character.toString(cursor.next());
      turnsOff |= flag.equals("-");
      cursor.flags = cursor.flags.replace(flag, "") + (turnsOff ? "" : flag);
    }
  }

  private RegexNode repeat(RegexNode body) {
    int operator = cursor.next();
    int min = operator == '+' ? 1 : 0;
    int max = operator == '?' ? 1 : RegexNode.UNBOUNDED;
    if (operator == '{') {
      String[] counts = cursor.tokensUntil('}').split(",", -1);
      String last = counts[counts.length - 1];
      min = Integer.parseInt(Texts.trim(counts[0]));
      max = last.isEmpty() ? RegexNode.UNBOUNDED : Integer.parseInt(Texts.trim(last));
      cursor.token();
    }
    return new RegexNode.Repeat(body, min, max, cursor.take("?") == cursor.has('U'));
  }
}
