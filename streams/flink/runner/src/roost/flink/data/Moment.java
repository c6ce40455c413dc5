package roost.flink.data;

/**
 * A moment names one firing of a task: its time, its cause, and what tells it from others of that
 * cause. Moments are {@link Bytes} that sort in the order in which the local engine fires.
 */
public enum Moment {
  /** Events leave, which sends nothing to a topic. */
  EXPIRY,
  TICK,
  SESSION,
  /** An event from the future begins to count. */
  DUE_EVENT,
  EVENT,
  /** The input has ended, and a window by count will never fill. */
  FINISH;

  /** Before any event. */
  public static final String START = EXPIRY.at(Long.MIN_VALUE / 2);

  private static final String SHOWS = "\0";
  private static final String HIDES = "\1";

  public String at(long time) {
    return Bytes.of(time) + (char) ordinal();
  }

  public boolean causes(String moment) {
    return moment.charAt(Bytes.NUMBER_LENGTH) == ordinal();
  }

  public static long timeOf(String moment) {
    return Bytes.number(moment);
  }

  public static String sessionShown(long end, int input, String first) {
    return SESSION.at(end) + Bytes.of(input) + first + SHOWS;
  }

  public static String sessionHidden(String shown) {
    return shown.substring(0, shown.length() - 1) + HIDES;
  }

  public static boolean isSilent(String moment) {
    return EXPIRY.causes(moment) || SESSION.causes(moment) && moment.endsWith(HIDES);
  }

  public static String justAfter(String moment) {
    return moment + "\0";
  }
}
