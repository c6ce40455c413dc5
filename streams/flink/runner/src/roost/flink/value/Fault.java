package roost.flink.value;

/** Why a record is set aside. */
public final class Fault extends RuntimeException {
  /** The cause goes to logs, so it must hold no values. */
  public Fault(String cause) {
    super(cause, null, false, false);
  }

  public static Fault wrongType(String needs, Object found) {
    return new Fault(needs + ", not " + Values.typeName(found));
  }

  public static Fault tooLarge() {
    return new Fault("the result is larger than " + Values.MAX_BYTES + " bytes");
  }
}
