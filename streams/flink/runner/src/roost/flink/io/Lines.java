package roost.flink.io;

import java.util.LinkedHashMap;
import java.util.Map;
import roost.flink.data.Bytes;
import roost.flink.data.Moment;
import roost.flink.data.Row;
import roost.flink.value.Json;

/** The lines of JSON in which results go to Roost. */
public final class Lines {
  private Lines() {}

  public static String record(int sink, String moment, Row row) {
    Map<String, Object> fields = firing(sink, moment);
    fields.put("order", Bytes.hex(row.order()));
    fields.put("record", row.record());
    return line("record", fields);
  }

  /** A firing that replaces a file, even if it has no rows. */
  public static String fired(int sink, String moment) {
    return line("fired", firing(sink, moment));
  }

  /** A null {@code json} removes the value. */
  public static String keyed(int sink, String moment, String name, String json, long latest) {
    Map<String, Object> fields = firing(sink, moment);
    fields.put("name", name);
    fields.put("json", json);
    fields.put("latest", latest);
    return line("keyed", fields);
  }

  public static String setAside(int site, String moment, Row row, String cause, String detail) {
    Map<String, Object> fields = firing(site, moment);
    fields.put("order", Bytes.hex(row.order()));
    fields.put("latest", row.latest());
    fields.put("cause", cause);
    fields.put("detail", detail);
    fields.put("record", row.record());
    return line("set_aside", fields);
  }

  private static Map<String, Object> firing(int index, String moment) {
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("index", (long) index);
    fields.put("time", Moment.timeOf(moment));
    fields.put("moment", Bytes.hex(moment));
    return fields;
  }

  private static String line(String kind, Map<String, Object> fields) {
    fields.put("kind", kind);
    return Json.write(fields);
  }
}
