package roost.flink.expr;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import roost.flink.expr.RegexProgram.State;

/**
 * A regular expression as regex-lite has them. All ways to match advance together, so the time is
 * linear in the text and the stack does not grow. One thread may use an instance.
 */
final class Regex {
  /** A way to match, and the part of the text that it would extract; -1 while unknown. */
  private record Way(State state, int start, int end) {}

  private final State start;
  private final ArrayDeque<Way> postponed = new ArrayDeque<>();
  private long visit;

  Regex(String pattern) {
    start = RegexProgram.startOf(RegexParser.parse(pattern));
  }

  boolean matches(String text) {
    return search(text, true) != null;
  }

  /** The first group, or the whole match if there are no groups. */
  String extract(String text) {
    Way found = search(text, false);
    return found == null || found.end < 0 ? null : text.substring(found.start, found.end);
  }

  private Way search(String text, boolean anyWillDo) {
    List<Way> ways = new ArrayList<>();
    List<Way> nextWays = new ArrayList<>();
    Way fresh = new Way(start, -1, -1);
    Way found = null;
    visit++;
    for (int at = 0; at <= text.length(); ) {
      if (found == null) {
        explore(fresh, text, at, ways);
      } else if (anyWillDo || ways.isEmpty()) {
        break;
      }
      int point = at < text.length() ? text.codePointAt(at) : -1;
      at += Character.charCount(point);
      visit++;
      for (Way way : ways) {
        if (way.state.points == null) {
          found = way;
          break;
        } else if (way.state.points.contains(point)) {
          explore(new Way(way.state.next[0], way.start, way.end), text, at, nextWays);
        }
      }
      List<Way> spent = ways;
      ways = nextWays;
      nextWays = spent;
      nextWays.clear();
    }
    return found;
  }

  /** Adds, best first, the states that wait for a character or end the match. */
  private void explore(Way from, String text, int at, List<Way> ways) {
    int before = at > 0 ? text.charAt(at - 1) : -1;
    int after = at < text.length() ? text.charAt(at) : -1;
    for (Way way = from; way != null; way = postponed.pollLast()) {
      int first = way.start;
      int last = way.end;
      for (State state = way.state; state.visit != visit; state = state.next[0]) {
        state.visit = visit;
        if (state.points != null || state.next.length == 0) {
          ways.add(new Way(state, first, last));
          break;
        } else if (state.look != null && !state.look.holds(before, after)) {
          break;
        }
        first = state.mark == 0 ? at : first;
        last = state.mark == 1 ? at : last;
        for (int option = state.next.length - 1; option > 0; option--) {
          postponed.addLast(new Way(state.next[option], first, last));
        }
      }
    }
  }
}
