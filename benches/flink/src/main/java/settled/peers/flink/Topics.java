package settled.peers.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;

import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** The Kafka source of patches and the exactly-once sink of results, both as (key, value) pairs. */
final class Topics {
    static final TypeInformation<Tuple2<byte[], byte[]>> RECORD =
            Types.TUPLE(BYTE_PRIMITIVE_ARRAY_TYPE_INFO, BYTE_PRIMITIVE_ARRAY_TYPE_INFO);

    static KafkaSource<Tuple2<String, byte[]>> source(Settings settings) {
        return KafkaSource.<Tuple2<String, byte[]>>builder()
                .setBootstrapServers(settings.brokers())
                .setTopics(settings.space() + ".patches")
                .setGroupId(settings.space() + ".flink")
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setDeserializer(new KeyAndValue())
                .setProperty("isolation.level", "read_committed")
                // Offsets live in checkpoints; committing them too would interrupt a fetch each time.
                .setProperty("commit.offsets.on.checkpoint", "false")
                // Few, large fetches and hand-overs when there is a backlog.
                .setProperty("max.poll.records", "10000")
                .setProperty("max.partition.fetch.bytes", "4194304")
                .setProperty("receive.buffer.bytes", "-1")
                // Metrics that nothing reads.
                .setProperty("register.consumer.metrics", "false")
                .setProperty("enable.metrics.push", "false")
                .build();
    }

    static KafkaSink<Tuple2<byte[], byte[]>> sink(Settings settings, String name) {
        return KafkaSink.<Tuple2<byte[], byte[]>>builder()
                .setBootstrapServers(settings.brokers())
                .setRecordSerializer(KafkaRecordSerializationSchema.builder()
                        .setTopic(settings.space() + "." + name)
                        .setKeySerializationSchema(new Field(0))
                        .setValueSerializationSchema(new Field(1))
                        .build())
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(settings.space() + ".flink." + name)
                // Reuses a few transactional ids instead of registering a new one per checkpoint.
                .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
                // Flink's default of an hour is above the broker's limit.
                .setProperty("transaction.timeout.ms", "900000")
                // Full batches: every checkpoint flushes the producer, so lingering delays nothing.
                .setProperty("batch.size", settings.latency() ? "65536" : "524288")
                .setProperty("linger.ms", "50")
                // The broker is local, so CPU is scarcer than bandwidth.
                .setProperty("compression.type", "none")
                .setProperty("send.buffer.bytes", "-1")
                // A transaction that meets the end of the previous one retries at once, not after 100 ms.
                .setProperty("retry.backoff.ms", "2")
                .setProperty("register.producer.metrics", "false")
                .setProperty("enable.metrics.push", "false")
                .build();
    }

    private record Field(int position) implements SerializationSchema<Tuple2<byte[], byte[]>> {
        @Override
        public byte[] serialize(Tuple2<byte[], byte[]> record) {
            return record.getField(position);
        }
    }

    private static final class KeyAndValue implements KafkaRecordDeserializationSchema<Tuple2<String, byte[]>> {
        private static final long serialVersionUID = 1;

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Tuple2<String, byte[]>> out) {
            out.collect(Tuple2.of(new String(record.key(), UTF_8), record.value()));
        }

        @Override
        public TypeInformation<Tuple2<String, byte[]>> getProducedType() {
            return Types.TUPLE(Types.STRING, BYTE_PRIMITIVE_ARRAY_TYPE_INFO);
        }
    }
}
