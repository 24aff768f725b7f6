package settled.peers.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.flink.util.Preconditions.checkState;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Turns the query's changelog into Kafka upserts, in place of SQL's upsert materializer.
 *
 * <p>Joins on foreign keys can deliver an entity's new row before the retraction of its old one. The materializer
 * repairs that with a copy of every result in state. But an aligned checkpoint barrier never separates the two, so
 * cancelling rows against their retractions until the barrier leaves just the net change, and needs no state.
 */
final class NetChanges extends AbstractStreamOperator<Tuple2<byte[], byte[]>>
        implements OneInputStreamOperator<Row, Tuple2<byte[], byte[]>> {
    private static final long serialVersionUID = 1;

    private static final JsonFactory JSON = new JsonFactory();
    /** Complete replacements are sent on after this many rows, so that a large fan-out cannot fill the heap. */
    private static final int DRAIN_EVERY = 1_000_000;

    private final Workload workload;
    private transient Map<String, Change> changes;
    private transient ByteArrayOutputStream buffer;
    private transient int rows;

    private static final class Change {
        Row retracted;
        final List<Row> added = new ArrayList<>(1);
    }

    NetChanges(Workload workload) {
        this.workload = workload;
    }

    @Override
    public void open() throws Exception {
        super.open();
        changes = new LinkedHashMap<>();
        buffer = new ByteArrayOutputStream();
    }

    @Override
    public void processElement(StreamRecord<Row> record) throws IOException {
        Row row = record.getValue();
        boolean adds = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
        row.setKind(RowKind.INSERT);
        String id = row.getFieldAs(0);
        Change change = changes.computeIfAbsent(id, unused -> new Change());
        if (adds) {
            if (row.equals(change.retracted)) change.retracted = null;
            else change.added.add(row);
        } else if (!change.added.remove(row)) {
            checkState(change.retracted == null, "%s retracts a row it never had", id);
            change.retracted = row;
        }
        if (change.retracted == null && change.added.isEmpty()) changes.remove(id);
        if (++rows == DRAIN_EVERY) drain(false);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) throws IOException {
        drain(true);
        changes = new LinkedHashMap<>();
    }

    private void drain(boolean atBarrier) throws IOException {
        for (var entries = changes.entrySet().iterator(); entries.hasNext(); ) {
            var entry = entries.next();
            String id = entry.getKey();
            List<Row> added = entry.getValue().added;
            if (!atBarrier && (entry.getValue().retracted == null || added.size() != 1)) continue;
            checkState(added.size() <= 1, "%s has several results", id);
            output.collect(new StreamRecord<>(Tuple2.of(id.getBytes(UTF_8), added.isEmpty() ? null : json(id, added.get(0)))));
            entries.remove();
        }
        rows = 0;
    }

    private byte[] json(String id, Row result) throws IOException {
        buffer.reset();
        try (JsonGenerator json = JSON.createGenerator(buffer)) {
            json.writeStartObject();
            json.writeStringField("id", id);
            workload.write(result, json);
            json.writeEndObject();
        }
        return buffer.toByteArray();
    }
}
