package roost.flink.data;

/** An event, or a file's record, before it is parsed. Flink needs the fields to be public. */
public final class Event {
  public long time;
  public long received;

  /** Its offset and its partition. */
  public long place;

  /** The task's time when the event reaches it. */
  public long arrival;

  public String json;

  public Event() {}

  public Event(long time, long received, long place, long arrival, String json) {
    this.time = time;
    this.received = received;
    this.place = place;
    this.arrival = arrival;
    this.json = json;
  }

  public String order() {
    return Bytes.of(time) + Bytes.of(received) + Bytes.of(place);
  }
}
