package roost.flink.operators;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import roost.flink.data.Row;
import roost.flink.expr.Aggregate;
import roost.flink.value.Fault;

/**
 * A group's aggregates. Its members come as rows that stand for one record or many: the earliest
 * one's order, the latest one's time, and a list of the earliest record and each aggregate's part.
 */
final class Tally implements Serializable {
  private static final long serialVersionUID = 1;

  private final TreeMap<String, Row> members = new TreeMap<>();
  private final TreeMap<Long, Integer> times = new TreeMap<>();
  private final List<Summary> summaries;

  Tally(List<Aggregate> functions) {
    summaries = functions.stream().map(Summary::new).toList();
  }

  void add(Row member, int sign) {
    List<?> parts = (List<?>) member.record();
    if (sign > 0) {
      members.put(member.order(), member.holding(parts.get(0)));
    } else if (members.remove(member.order()) == null) {
      return;
    }
    times.merge(member.latest(), sign, (known, more) -> known + more == 0 ? null : known + more);
    for (int at = 0; at < summaries.size(); at++) {
      summaries.get(at).add(parts.get(1 + at), sign);
    }
  }

  /** For a tally from which nothing is taken out. */
  void narrow() {
    if (members.size() > 1) {
      members.pollLastEntry();
    }
    if (times.size() > 1) {
      times.pollFirstEntry();
    }
    summaries.forEach(Summary::narrow);
  }

  boolean isEmpty() {
    return members.isEmpty();
  }

  /** The earliest record, with the time of the latest. */
  Row first() {
    Row first = members.firstEntry().getValue();
    return new Row(first.order(), times.lastKey(), first.record());
  }

  Row asMember() {
    Row first = first();
    List<Object> parts = new ArrayList<>();
    parts.add(first.record());
    summaries.forEach(summary -> parts.add(summary.asPart()));
    return first.holding(parts);
  }

  /** A fault takes the place of a result, as it counts only if that is read. */
  void addResults(List<Object> columns) {
    for (Summary summary : summaries) {
      try {
        columns.add(summary.result());
      } catch (Fault fault) {
        columns.add(fault);
      }
    }
  }
}
