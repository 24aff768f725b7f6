package settled.peers.flink;

import static org.apache.flink.table.api.DataTypes.BIGINT;
import static org.apache.flink.table.api.DataTypes.FIELD;
import static org.apache.flink.table.api.DataTypes.STRING;

import com.fasterxml.jackson.core.JsonGenerator;
import java.io.IOException;
import java.util.List;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;

/** Sums transfers into account balances, and balances into the bank's books. */
final class Ledger implements Workload {
    private static final long serialVersionUID = 1;

    @Override
    public List<Entity> entities() {
        return List.of(
                Entity.of("account", FIELD("bank", STRING())),
                Entity.of("transfer", FIELD("from", STRING()), FIELD("to", STRING()), FIELD("amount", BIGINT())));
    }

    @Override
    public Table query(TableEnvironment sql) {
        sql.executeSql("""
                CREATE TEMPORARY VIEW credits AS
                SELECT `to` AS account, SUM(amount) AS amount FROM transfer GROUP BY `to`""");
        sql.executeSql("""
                CREATE TEMPORARY VIEW debits AS
                SELECT `from` AS account, SUM(amount) AS amount FROM transfer GROUP BY `from`""");
        sql.executeSql("""
                CREATE TEMPORARY VIEW balances AS
                SELECT a.id, a.bank, COALESCE(c.amount, 0) AS credits, COALESCE(c.amount, 0) - COALESCE(d.amount, 0) AS balance
                FROM account a
                LEFT JOIN credits c ON a.id = c.account
                LEFT JOIN debits d ON a.id = d.account""");
        sql.executeSql("""
                CREATE TEMPORARY VIEW books AS
                SELECT bank, SUM(balance) AS total, SUM(credits) AS volume FROM balances
                GROUP BY bank HAVING COUNT(bank) > 0""");
        // Both halves read the same columns of balances, or the planner would compute that view twice.
        return sql.sqlQuery("""
                SELECT 'account/' || id AS id, FALSE AS isBank, balance AS amount, credits AS volume, bank FROM balances
                UNION ALL
                SELECT 'bank/' || bank, TRUE, total, volume, bank FROM books""");
    }

    @Override
    public void write(Row result, JsonGenerator json) throws IOException {
        long amount = result.getFieldAs("amount"), volume = result.getFieldAs("volume");
        json.writeObjectFieldStart("derived");
        if (!result.<Boolean>getFieldAs("isBank")) {
            json.writeObjectFieldStart("balance");
            json.writeNumberField("amount", amount);
        } else {
            json.writeObjectFieldStart("books");
            json.writeNumberField("total", amount);
            json.writeNumberField("volume", volume);
        }
        json.writeEndObject();
        json.writeEndObject();
    }
}
