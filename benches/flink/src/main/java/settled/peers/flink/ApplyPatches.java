package settled.peers.flink;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.OutputTag;

/**
 * Applies patches to keyed state and emits one changelog per entity type, as side outputs.
 * Like SQL's mini-batch operators it works in bundles, ended by size, a checkpoint or a pause in the input,
 * so an entity patched many times costs one read, one write and one update downstream.
 */
final class ApplyPatches extends AbstractStreamOperator<Void> implements OneInputStreamOperator<Tuple2<String, byte[]>, Void> {
    private static final long serialVersionUID = 1;

    private static final long IDLE_MS = 150;

    private final List<Entity> entities;
    private final int bundleSize;
    private transient Map<String, EntityTable> tables;
    private transient int bundled;
    private transient boolean idle;

    ApplyPatches(List<Entity> entities, int bundleSize) {
        this.entities = entities;
        this.bundleSize = bundleSize;
    }

    @Override
    public void open() throws Exception {
        super.open();
        tables = new LinkedHashMap<>();
        for (Entity entity : entities) tables.put(entity.name(), new EntityTable(entity));
        getProcessingTimeService().scheduleWithFixedDelay(time -> {
            if (idle) flush();
            idle = true;
        }, IDLE_MS, IDLE_MS);
    }

    @Override
    public void processElement(StreamRecord<Tuple2<String, byte[]>> record) throws IOException {
        Tuple2<String, byte[]> patch = record.getValue();
        EntityTable table = tables.get(Patch.entityType(patch.f1));
        if (table != null) table.apply(patch.f0, patch.f1);
        idle = false;
        if (bundled >= bundleSize) flush();
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) throws IOException {
        flush();
    }

    private void flush() throws IOException {
        for (EntityTable table : tables.values()) table.flush();
        bundled = 0;
    }

    private static final class Change {
        Object[] before, after;
    }

    private final class EntityTable {
        final RowType type;
        final OutputTag<Row> changelog;
        final RowData.FieldGetter[] getters;
        final ValueState<RowData> state;
        Map<String, Change> bundle = new LinkedHashMap<>();

        EntityTable(Entity entity) {
            type = entity.rowType();
            changelog = entity.changelog();
            getters = new RowData.FieldGetter[type.getFieldCount()];
            Arrays.setAll(getters, i -> RowData.createFieldGetter(type.getTypeAt(i), i));
            state = getRuntimeContext().getState(new ValueStateDescriptor<>(entity.name(), InternalTypeInfo.of(type)));
        }

        void apply(String id, byte[] patch) throws IOException {
            Change change = bundle.get(id);
            if (change == null) {
                bundle.put(id, change = new Change());
                change.before = change.after = columns(state.value());
                bundled++;
            }
            change.after = Patch.apply(patch, id, change.after, type);
        }

        void flush() throws IOException {
            // In key order, RocksDB's reads and writes, here and in the joins, stay near each other.
            var entries = new ArrayList<>(bundle.entrySet());
            entries.sort(Map.Entry.comparingByKey());
            for (var entry : entries) {
                Object[] before = entry.getValue().before, after = entry.getValue().after;
                if (Arrays.equals(before, after)) continue;
                setCurrentKey(entry.getKey());
                state.update(after == null ? null : GenericRowData.of(after));
                // A delete and an insert, not an update, because a patch may change a key column.
                if (before != null) output.collect(changelog, new StreamRecord<>(Row.ofKind(RowKind.DELETE, before)));
                if (after != null) output.collect(changelog, new StreamRecord<>(Row.ofKind(RowKind.INSERT, after)));
            }
            bundle = new LinkedHashMap<>();
        }

        Object[] columns(RowData row) {
            if (row == null) return null;
            Object[] columns = new Object[getters.length];
            Arrays.setAll(columns, i -> getters[i].getFieldOrNull(row));
            return columns;
        }
    }
}
