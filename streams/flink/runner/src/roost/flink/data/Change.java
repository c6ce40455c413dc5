package roost.flink.data;

import java.io.Serializable;

/**
 * What travels between operators: a row comes or goes at a moment, or the task fires.
 *
 * @param key what the next operator is keyed by
 * @param until when it is taken back, if that is known already
 */
public record Change(Kind kind, String key, String at, String until, Row row)
    implements Serializable {
  /** A join tells its right side's rows by kinds of their own. */
  public enum Kind {
    ADD,
    REMOVE,
    ADD_RIGHT,
    REMOVE_RIGHT,
    /** A window of time begins to hold some events, so the clock fires. */
    BUSY,
    IDLE,
    FIRE;

    private static final Kind[] ALL = values();

    static Kind numbered(int ordinal) {
      return ALL[ordinal];
    }
  }

  public static Change add(String at, Row row) {
    return new Change(Kind.ADD, "", at, null, row);
  }

  public static Change remove(String at, Row row) {
    return new Change(Kind.REMOVE, "", at, null, row);
  }

  public static Change fire(String at) {
    return new Change(Kind.FIRE, "", at, null, null);
  }

  public boolean adds() {
    return kind == Kind.ADD || kind == Kind.ADD_RIGHT;
  }

  public Change of(Row other) {
    return new Change(kind, key, at, until, other);
  }

  public Change keyed(String other) {
    return new Change(kind, other, at, until, row);
  }

  public Change lasting(String end) {
    return new Change(kind, key, at, end, row);
  }

  public Change onTheRight() {
    return new Change(adds() ? Kind.ADD_RIGHT : Kind.REMOVE_RIGHT, key, at, until, row);
  }

  /** The change that takes this one back. */
  public Change ending() {
    return new Change(Kind.numbered(kind.ordinal() + 1), key, until, null, row);
  }
}
