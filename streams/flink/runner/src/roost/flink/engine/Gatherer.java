package roost.flink.engine;

import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import roost.flink.data.Change;

/** An operator that holds changes back to work on many at once, but never past a checkpoint. */
public abstract class Gatherer extends AbstractStreamOperator<Change>
    implements OneInputStreamOperator<Change, Change>, BoundedOneInput {
  private transient Outlet outlet;

  protected abstract void take(Change change, Outlet out) throws Exception;

  /** Passes on at least the changes up to this time. */
  protected abstract void release(long time, Outlet out) throws Exception;

  @Override
  public void open() throws Exception {
    super.open();
    outlet =
        new Outlet(
            change -> output.collect(new StreamRecord<>(change)),
            notice -> output.collect(Outlet.NOTICES, new StreamRecord<>(notice)),
            line -> output.collect(Outlet.LINES, new StreamRecord<>(line)));
  }

  @Override
  public void processElement(StreamRecord<Change> element) throws Exception {
    take(element.getValue(), outlet);
  }

  @Override
  public void processWatermark(Watermark mark) throws Exception {
    release(mark.getTimestamp(), outlet);
    super.processWatermark(mark);
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) throws Exception {
    release(Long.MAX_VALUE, outlet);
  }

  @Override
  public void endInput() throws Exception {
    release(Long.MAX_VALUE, outlet);
  }
}
