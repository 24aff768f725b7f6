package settled.peers.flink;

import java.util.Collection;
import org.apache.flink.state.rocksdb.RocksDBOptionsFactory;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.ColumnFamilyOptions;
import org.rocksdb.DBOptions;
import org.rocksdb.DataBlockIndexType;

/** RocksDB settings that Flink has no configuration key for. */
public final class RocksOptions implements RocksDBOptionsFactory {
    private static final long serialVersionUID = 1;

    @Override
    public DBOptions createDBOptions(DBOptions options, Collection<AutoCloseable> handles) {
        // Each database has one writer, so the cheaper single-writer insert is safe.
        return options.setAllowConcurrentMemtableWrite(false);
    }

    @Override
    public ColumnFamilyOptions createColumnOptions(ColumnFamilyOptions options, Collection<AutoCloseable> handles) {
        // A hash index in each block replaces its binary search on point reads.
        ((BlockBasedTableConfig) options.tableFormatConfig()).setDataBlockIndexType(DataBlockIndexType.kDataBlockBinaryAndHash);
        // A Bloom filter on the memtable spares a skip-list search for keys that are not in it.
        return options.setMemtablePrefixBloomSizeRatio(0.005).setMemtableWholeKeyFiltering(true);
    }
}
