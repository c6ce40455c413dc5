package roost.flink.data;

import org.apache.flink.api.common.serialization.SerializerConfig;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.TypeSerializer;

/** Tells Flink to use {@link ChangeSerializer}. */
public final class ChangeType extends TypeInformation<Change> {
  public static final ChangeType INSTANCE = new ChangeType();

  @Override
  public boolean isBasicType() {
    return false;
  }

  @Override
  public boolean isTupleType() {
    return false;
  }

  @Override
  public int getArity() {
    return 1;
  }

  @Override
  public int getTotalFields() {
    return 1;
  }

  @Override
  public Class<Change> getTypeClass() {
    return Change.class;
  }

  @Override
  public boolean isKeyType() {
    return false;
  }

  @Override
  public TypeSerializer<Change> createSerializer(SerializerConfig config) {
    return new ChangeSerializer();
  }

  @Override
  public String toString() {
    return "Change";
  }

  @Override
  public boolean equals(Object other) {
    return canEqual(other);
  }

  @Override
  public int hashCode() {
    return toString().hashCode();
  }

  @Override
  public boolean canEqual(Object other) {
    return other instanceof ChangeType;
  }
}
