package roost.flink.data;

import java.io.IOException;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.types.StringValue;

/** Changes on the wire. */
public final class ChangeSerializer extends PlainSerializer<Change> {
  private static final int NULL = 0;
  private static final int FALSE = 1;
  private static final int TRUE = 2;
  private static final int INTEGER = 3;
  private static final int BIG = 4;
  private static final int FLOAT = 5;
  private static final int TEXT = 6;
  private static final int ARRAY = 7;
  private static final int OBJECT = 8;

  @Override
  public boolean isImmutableType() {
    return true;
  }

  @Override
  public Change copy(Change from) {
    return from;
  }

  @Override
  public void serialize(Change change, DataOutputView out) throws IOException {
    out.writeByte(change.kind().ordinal());
    StringValue.writeString(change.key(), out);
    StringValue.writeString(change.at(), out);
    StringValue.writeString(change.until(), out);
    Row row = change.row();
    StringValue.writeString(row == null ? null : row.order(), out);
    if (row != null) {
      out.writeLong(row.latest());
      write(row.record(), out);
    }
  }

  @Override
  public Change deserialize(DataInputView in) throws IOException {
    Change.Kind kind = Change.Kind.numbered(in.readByte());
    String key = StringValue.readString(in);
    String at = StringValue.readString(in);
    String until = StringValue.readString(in);
    String order = StringValue.readString(in);
    Row row = order == null ? null : new Row(order, in.readLong(), read(in));
    return new Change(kind, key, at, until, row);
  }

  private static void write(Object value, DataOutputView out) throws IOException {
    if (value instanceof String text) {
      out.writeByte(TEXT);
      StringValue.writeString(text, out);
    } else if (value instanceof Long integer) {
      out.writeByte(INTEGER);
      out.writeLong(integer);
    } else if (value instanceof Double number) {
      out.writeByte(FLOAT);
      out.writeDouble(number);
    } else if (value instanceof BigInteger big) {
      out.writeByte(BIG);
      StringValue.writeString(big.toString(), out);
    } else if (value instanceof List<?> items) {
      out.writeByte(ARRAY);
      out.writeInt(items.size());
      for (Object item : items) {
        write(item, out);
      }
    } else if (value instanceof Map<?, ?> fields) {
      out.writeByte(OBJECT);
      out.writeInt(fields.size());
      for (Map.Entry<?, ?> field : fields.entrySet()) {
        StringValue.writeString((String) field.getKey(), out);
        write(field.getValue(), out);
      }
    } else {
      out.writeByte(value == null ? NULL : (Boolean) value ? TRUE : FALSE);
    }
  }

  private static Object read(DataInputView in) throws IOException {
    int tag = in.readByte();
    return switch (tag) {
      case NULL -> null;
      case FALSE, TRUE -> tag == TRUE;
      case INTEGER -> in.readLong();
      case BIG -> new BigInteger(StringValue.readString(in));
      case FLOAT -> in.readDouble();
      case TEXT -> StringValue.readString(in);
      case ARRAY -> {
        List<Object> items = new ArrayList<>();
        for (int left = in.readInt(); left > 0; left--) {
          items.add(read(in));
        }
        yield items;
      }
      case OBJECT -> {
        Map<String, Object> fields = new LinkedHashMap<>();
        for (int left = in.readInt(); left > 0; left--) {
          fields.put(StringValue.readString(in), read(in));
        }
        yield fields;
      }
      default -> throw new IOException("a value has the unknown tag " + tag);
    };
  }

  @Override
  public TypeSerializerSnapshot<Change> snapshotConfiguration() {
    return new Format1();
  }

  /** A savepoint holds its name, so another format needs another class. */
  public static final class Format1 extends SimpleTypeSerializerSnapshot<Change> {
    public Format1() {
      super(ChangeSerializer::new);
    }
  }
}
