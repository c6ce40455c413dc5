package roost.flink.expr;

import java.util.List;

/** A parsed pattern. */
interface RegexNode {
  int UNBOUNDED = -1;

  boolean matchesEmpty();

  record Sequence(List<RegexNode> parts) implements RegexNode {
    @Override
    public boolean matchesEmpty() {
      return parts.stream().allMatch(RegexNode::matchesEmpty);
    }
  }

  record Choice(List<RegexNode> options) implements RegexNode {
    @Override
    public boolean matchesEmpty() {
      return options.stream().anyMatch(RegexNode::matchesEmpty);
    }
  }

  record Repeat(RegexNode body, int min, int max, boolean greedy) implements RegexNode {
    @Override
    public boolean matchesEmpty() {
      return min == 0 || body.matchesEmpty();
    }
  }

  record Group(int number, RegexNode body) implements RegexNode {
    @Override
    public boolean matchesEmpty() {
      return body.matchesEmpty();
    }
  }

  /** A test of the characters around a place. Beyond the text's ends they are -1. */
  interface Look extends RegexNode {
    boolean holds(int before, int after);

    @Override
    default boolean matchesEmpty() {
      return true;
    }
  }
}
