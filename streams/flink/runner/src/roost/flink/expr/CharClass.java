package roost.flink.expr;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;

/** A set of code points in a pattern. Its named sets and its letter case are ASCII. */
final class CharClass implements RegexNode {
  record Range(int first, int last) {}

  /** Each pair of characters is a range. */
  private static final Map<String, String> NAMED =
      Map.ofEntries(
          Map.entry("alnum", "09AZaz"),
          Map.entry("alpha", "AZaz"),
          Map.entry("ascii", "\0\177"),
          Map.entry("blank", "\t\t  "),
          Map.entry("cntrl", "\0\37\177\177"),
          Map.entry("digit", "09"),
          Map.entry("graph", "!~"),
          Map.entry("lower", "az"),
          Map.entry("print", " ~"),
          Map.entry("punct", "!/:@[`{~"),
          Map.entry("space", "\t\r  "),
          Map.entry("upper", "AZ"),
          Map.entry("word", "09AZ__az"),
          Map.entry("xdigit", "09AFaf"));

  static final CharClass WORD = named("word");

  /** In order, and none touches the next. */
  final List<Range> ranges = new ArrayList<>();

  CharClass(List<Range> parts) {
    for (Range part : parts.stream().sorted(Comparator.comparingInt(Range::first)).toList()) {
      int last = ranges.size() - 1;
      if (last >= 0 && part.first <= ranges.get(last).last + 1) {
        Range joined = ranges.get(last);
        ranges.set(last, new Range(joined.first, Math.max(joined.last, part.last)));
      } else {
        ranges.add(part);
      }
    }
  }

  static CharClass of(int point) {
    return new CharClass(List.of(new Range(point, point)));
  }

  static CharClass ofPairs(String pairs) {
    List<Range> ranges = new ArrayList<>();
    for (int at = 0; at < pairs.length(); at += 2) {
      ranges.add(new Range(pairs.charAt(at), pairs.charAt(at + 1)));
    }
    return new CharClass(ranges);
  }

  static CharClass named(String name) {
    if (!NAMED.containsKey(name)) {
      throw RegexCursor.invalid();
    }
    return ofPairs(NAMED.get(name));
  }

  @Override
  public boolean matchesEmpty() {
    return false;
  }

  boolean contains(int point) {
    for (Range range : ranges) {
      if (point <= range.last) {
        return point >= range.first;
      }
    }
    return false;
  }

  CharClass negated() {
    List<Range> gaps = new ArrayList<>();
    int next = 0;
    for (Range range : ranges) {
      gaps.add(new Range(next, range.first - 1));
      next = range.last + 1;
    }
    gaps.add(new Range(next, Character.MAX_CODE_POINT));
    gaps.removeIf(gap -> gap.first > gap.last);
    return new CharClass(gaps);
  }

  /** As in regex-lite, a range with letters of both cases gains only capitals. */
  CharClass inEitherCase() {
    List<Range> both = new ArrayList<>(ranges);
    for (Range range : ranges) {
      if (range.first <= 'z' && range.last >= 'a') {
        both.add(new Range(Math.max(range.first, 'a') ^ ' ', Math.min(range.last, 'z') ^ ' '));
      } else if (range.first <= 'Z' && range.last >= 'A') {
        both.add(new Range(Math.max(range.first, 'A') ^ ' ', Math.min(range.last, 'Z') ^ ' '));
      }
    }
    return new CharClass(both);
  }
}
