import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.resource.*;

/** What Kafka's own tools do, in one JVM. Each answer is "ok" and a value, or "error" and a cause. */
class Commands {
    static Admin admin;

    public static void main(String[] arguments) throws Exception {
        admin = Admin.create(Map.of(
            "bootstrap.servers", arguments[0], "request.timeout.ms", "5000", "default.api.timeout.ms", "20000"));
        var lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            try {
                System.out.println("ok " + Objects.toString(run(line.split(" ")), ""));
            } catch (Exception error) {
                System.out.println("error " + error.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    static Object run(String[] words) throws Exception {
        return switch (words[0]) {
            // allow|deny USER OPERATION TOPIC|GROUP|TRANSACTIONAL_ID NAME, where a final * makes NAME a prefix
            case "allow", "deny" -> admin.createAcls(List.of(acl(words))).all().get();
            // scram USER MECHANISM PASSWORD
            case "scram" -> {
                var credential = new ScramCredentialInfo(ScramMechanism.fromMechanismName(words[2]), 4096);
                var user = new UserScramCredentialUpsertion(words[1], credential, words[3]);
                yield admin.alterUserScramCredentials(List.of(user)).all().get();
            }
            // replicas TOPIC
            case "replicas" -> partitions(words[1]).get(0).replicas().size();
            // in-sync TOPIC...: the fewest replicas that any of their partitions has in sync
            case "in-sync" -> {
                int fewest = Integer.MAX_VALUE;
                for (var name : Arrays.copyOfRange(words, 1, words.length)) {
                    for (var partition : partitions(name)) fewest = Math.min(fewest, partition.isr().size());
                }
                yield fewest;
            }
            // move-leaders TOPIC...: gives each of their partitions another leader
            case "move-leaders" -> moveLeaders(Arrays.copyOfRange(words, 1, words.length));
            // truncate TOPIC PARTITION OFFSET: deletes the records before it, as retention does
            case "truncate" -> admin.deleteRecords(Map.of(new TopicPartition(words[1], Integer.parseInt(words[2])),
                RecordsToDelete.beforeOffset(Long.parseLong(words[3])))).all().get();
            // lag GROUP: the sum over its partitions, as kafka-consumer-groups works it out
            case "lag" -> lag(words[1]);
            default -> throw new IllegalArgumentException("no command " + words[0]);
        };
    }

    static AclBinding acl(String[] words) {
        var pattern = words[4].endsWith("*") ? PatternType.PREFIXED : PatternType.LITERAL;
        var resource = new ResourcePattern(ResourceType.fromString(words[3]), words[4].replace("*", ""), pattern);
        return new AclBinding(resource, new AccessControlEntry(
            "User:" + words[1], "*", AclOperation.fromString(words[2]), AclPermissionType.fromString(words[0])));
    }

    static List<TopicPartitionInfo> partitions(String topic) throws Exception {
        return admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
    }

    static Object moveLeaders(String[] topics) throws Exception {
        var moves = new HashMap<TopicPartition, Optional<NewPartitionReassignment>>();
        for (var topic : topics) {
            for (var partition : partitions(topic)) {
                var replicas = new ArrayList<>(partition.replicas().stream().map(Node::id).toList());
                Collections.rotate(replicas, -1 - replicas.indexOf(partition.leader().id()));
                var move = new NewPartitionReassignment(replicas);
                moves.put(new TopicPartition(topic, partition.partition()), Optional.of(move));
            }
        }
        admin.alterPartitionReassignments(moves).all().get();
        return admin.electLeaders(ElectionType.PREFERRED, moves.keySet()).all().get();
    }

    static Object lag(String group) throws Exception {
        long lag = 0;
        var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        for (var entry : committed.entrySet()) {
            var end = admin.listOffsets(Map.of(entry.getKey(), OffsetSpec.latest())).partitionResult(entry.getKey());
            lag += end.get().offset() - entry.getValue().offset();
        }
        return committed.isEmpty() ? "unknown" : lag;
    }
}
