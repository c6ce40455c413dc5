package roost.flink.expr;

import java.util.List;

/**
 * A pattern as a graph of states. It has regex-lite's shape, which decides what a group takes in a
 * loop that can match nothing.
 */
final class RegexProgram {
  /** Takes a character, makes a test, notes a place or just forks. The last has no successor. */
  static final class State {
    CharClass points;
    RegexNode.Look look;

    /** Which end of what `extract` gives this is: 0, 1, or -1 for neither. */
    int mark = -1;

    /** The preferred one first. */
    State[] next;

    /** The step of the search that last came here. */
    long visit;
  }

  private final int extractedGroup;

  private RegexProgram(int extractedGroup) {
    this.extractedGroup = extractedGroup;
  }

  static State startOf(RegexNode pattern) {
    RegexProgram program = new RegexProgram(hasGroup(pattern) ? 1 : 0);
    return program.before(new RegexNode.Group(0, pattern), state());
  }

  private static boolean hasGroup(RegexNode node) {
    if (node instanceof RegexNode.Sequence sequence) {
      return sequence.parts().stream().anyMatch(RegexProgram::hasGroup);
    } else if (node instanceof RegexNode.Choice choice) {
      return choice.options().stream().anyMatch(RegexProgram::hasGroup);
    } else if (node instanceof RegexNode.Repeat repeat) {
      return repeat.max() != 0 && hasGroup(repeat.body());
    }
    return node instanceof RegexNode.Group;
  }

  /** The state from which the node is matched, and then what follows. */
  private State before(RegexNode node, State following) {
    if (node instanceof RegexNode.Sequence sequence) {
      List<RegexNode> parts = sequence.parts();
      State first = following;
      for (int at = parts.size() - 1; at >= 0; at--) {
        first = before(parts.get(at), first);
      }
      return parts.isEmpty() ? state(following) : first;
    } else if (node instanceof RegexNode.Choice choice) {
      State end = state(following);
      return state(choice.options().stream().map(it -> before(it, end)).toArray(State[]::new));
    } else if (node instanceof RegexNode.Group group) {
      return mark(group, 0, before(group.body(), mark(group, 1, following)));
    } else if (node instanceof RegexNode.Repeat repeat) {
      return repeat.max() == RegexNode.UNBOUNDED
          ? loop(repeat, following)
          : bounded(repeat, following);
    }
    State test = state(following);
    if (node instanceof CharClass points) {
      test.points = points;
    } else {
      test.look = (RegexNode.Look) node;
    }
    return test;
  }

  private State mark(RegexNode.Group group, int end, State following) {
    State mark = state(following);
    mark.mark = group.number() == extractedGroup ? end : -1;
    return mark;
  }

  private State loop(RegexNode.Repeat repeat, State following) {
    State again = state();
    State body = before(repeat.body(), again);
    fork(again, repeat, body, following);
    if (repeat.min() > 0) {
      return copies(repeat.body(), repeat.min() - 1, body);
    }
    return repeat.body().matchesEmpty() ? fork(state(), repeat, body, following) : again;
  }

  private State bounded(RegexNode.Repeat repeat, State following) {
    State optional = following;
    for (int count = repeat.min(); count < repeat.max(); count++) {
      optional = fork(state(), repeat, before(repeat.body(), optional), following);
    }
    return copies(repeat.body(), repeat.min(), optional);
  }

  private State copies(RegexNode body, int count, State following) {
    State first = following;
    for (int copy = 0; copy < count; copy++) {
      first = before(body, first);
    }
    return first;
  }

  private static State fork(State fork, RegexNode.Repeat repeat, State body, State following) {
    fork.next = repeat.greedy() ? new State[] {body, following} : new State[] {following, body};
    return fork;
  }

  private static State state(State... next) {
    State state = new State();
    state.next = next;
    return state;
  }
}
