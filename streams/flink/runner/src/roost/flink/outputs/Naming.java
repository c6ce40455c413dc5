package roost.flink.outputs;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import roost.flink.data.Change;
import roost.flink.engine.Outlet;
import roost.flink.engine.Stateless;
import roost.flink.value.Fault;
import roost.flink.value.Names;

/**
 * Keys a row by the user or the key that it is for. Its record becomes a list of that name,
 * its entry and its value.
 *
 * @param sharedKey null for a feature
 */
public record Naming(int site, String sharedKey) implements Stateless.Work<Change> {
  private static final int MAX_KEY_BYTES = 250;

  @Override
  public void take(Change change, Outlet out) {
    try {
      List<Object> named = named(change.row().record());
      out.emit(change.keyed((String) named.get(0)).of(change.row().holding(named)));
    } catch (Fault fault) {
      out.fail(site, change, fault);
    }
  }

  private List<Object> named(Object record) {
    Map<?, ?> fields = record instanceof Map<?, ?> own ? own : Map.of();
    String name = sharedKey == null ? Names.user(fields.get("user")) : sharedKey;
    if (name == null) {
      throw new Fault("`user` must be an integer or a string that is not blank");
    }
    String entry = Names.entry(fields.get("key"));
    if (entry == null && fields.containsKey("key")) {
      throw Fault.wrongType("`key` must be a string, a number or a boolean", fields.get("key"));
    }
    if (sharedKey != null && entry != null) {
      name += ":" + escaped(entry);
      entry = null;
      if (name.length() > MAX_KEY_BYTES) {
        throw new Fault("the key is longer than " + MAX_KEY_BYTES + " bytes");
      }
    }
    if (!fields.containsKey("value")) {
      throw new Fault("the record has no `value`");
    }
    return Arrays.asList(name, entry, fields.get("value"));
  }

  private static String escaped(String entry) {
    StringBuilder text = new StringBuilder();
    for (byte next : entry.getBytes(StandardCharsets.UTF_8)) {
      boolean isSafe = next > ' ' && next < 0x7f && "{}%".indexOf(next) < 0;
      text.append(isSafe ? String.valueOf((char) next) : String.format("%%%02X", next));
    }
    return text.toString();
  }
}
