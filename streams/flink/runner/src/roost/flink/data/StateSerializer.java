package roost.flink.data;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/** What an operator keeps for one key. */
public final class StateSerializer extends PlainSerializer<Serializable> {
  @Override
  public boolean isImmutableType() {
    return false;
  }

  @Override
  public Serializable copy(Serializable from) {
    try {
      return fromBytes(toBytes(from));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  @Override
  public void serialize(Serializable state, DataOutputView out) throws IOException {
    byte[] bytes = toBytes(state);
    out.writeInt(bytes.length);
    out.write(bytes);
  }

  @Override
  public Serializable deserialize(DataInputView in) throws IOException {
    byte[] bytes = new byte[in.readInt()];
    in.readFully(bytes);
    return fromBytes(bytes);
  }

  private static byte[] toBytes(Serializable state) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(state);
    }
    return bytes.toByteArray();
  }

  private static Serializable fromBytes(byte[] bytes) throws IOException {
    try (ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(bytes))) {
      return (Serializable) in.readObject();
    } catch (ClassNotFoundException error) {
      throw new IOException(error);
    }
  }

  @Override
  public TypeSerializerSnapshot<Serializable> snapshotConfiguration() {
    return new Format1();
  }

  /** A savepoint holds its name, so another format needs another class. */
  public static final class Format1 extends SimpleTypeSerializerSnapshot<Serializable> {
    public Format1() {
      super(StateSerializer::new);
    }
  }
}
