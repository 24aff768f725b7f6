package settled.peers.flink;

import static org.apache.flink.table.api.DataTypes.BOOLEAN;
import static org.apache.flink.table.api.DataTypes.DECIMAL;
import static org.apache.flink.table.api.DataTypes.FIELD;
import static org.apache.flink.table.api.DataTypes.INT;
import static org.apache.flink.table.api.DataTypes.STRING;

import com.fasterxml.jackson.core.JsonGenerator;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.List;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;

/** Prices products from their category's campaign and their currency's rate, and marks those on sale. */
final class Catalog implements Workload {
    private static final long serialVersionUID = 1;

    private static final List<String> TEXT_FIELDS = List.of("name", "sku", "brand", "description", "currency");

    @Override
    public List<Entity> entities() {
        return List.of(
                Entity.of("rate", FIELD("value", DECIMAL(12, 6))),
                Entity.of("campaign", FIELD("active", BOOLEAN()), FIELD("percent", INT())),
                Entity.of("category", FIELD("campaign", STRING().notNull())),
                // Only "quantity > 0" is kept, so most stock patches change nothing and stop before the join.
                Entity.of("stock", FIELD("quantity", BOOLEAN())),
                // With the foreign keys in the primary key, the planner keeps an upsert key through every shuffle,
                // so each join indexes its state by that key instead of counting copies of whole rows.
                Entity.of("product",
                        FIELD("name", STRING()), FIELD("sku", STRING()), FIELD("brand", STRING()),
                        FIELD("description", STRING()), FIELD("price", DECIMAL(12, 2)),
                        FIELD("currency", STRING().notNull()), FIELD("category", STRING().notNull())));
    }

    @Override
    public Table query(TableEnvironment sql) {
        // The small tables are joined first. GROUP BY restores the category as a key, and swallows
        // changes that leave its percent alone before they fan out to products.
        sql.executeSql("""
                CREATE TEMPORARY VIEW discount AS
                SELECT c.id, MAX(IF(k.active IS TRUE, COALESCE(k.`percent`, 0), 0)) AS `percent`
                FROM category c LEFT JOIN campaign k ON c.campaign = k.id
                GROUP BY c.id""");
        // A product is published once its currency has a rate.
        sql.executeSql("""
                CREATE TEMPORARY VIEW priced AS
                SELECT p.*,
                       ROUND(p.price * r.`value` * CAST(100 - COALESCE(d.`percent`, 0) AS DECIMAL(3, 0)) * 0.01, 2) AS net,
                       COALESCE(d.`percent`, 0) > 0 AS discounted
                FROM product p
                LEFT JOIN discount d ON p.category = d.id
                JOIN rate r ON p.currency = r.id""");
        // Stock comes last, so that its frequent updates cross only one join.
        return sql.sqlQuery("""
                SELECT 'product/' || p.id AS id, name, sku, brand, description, price, currency, category,
                       net, discounted, s.id IS NOT NULL AS inStock
                FROM priced p LEFT JOIN (SELECT id FROM stock WHERE quantity) s ON p.id = s.id""");
    }

    @Override
    public void write(Row product, JsonGenerator json) throws IOException {
        String category = product.getFieldAs("category");
        BigDecimal price = product.getFieldAs("price");
        boolean discounted = product.getFieldAs("discounted"), inStock = product.getFieldAs("inStock");

        json.writeObjectFieldStart("fields");
        for (String field : TEXT_FIELDS) {
            String text = product.getFieldAs(field);
            if (text != null) json.writeStringField(field, text);
        }
        if (price != null) json.writeNumberField("price", price);
        if (!category.isEmpty()) {
            json.writeObjectFieldStart("category");
            json.writeStringField("#link", "category/" + category);
            json.writeEndObject();
        }
        json.writeEndObject();

        json.writeObjectFieldStart("derived");
        json.writeObjectFieldStart("pricing");
        json.writeNumberField("net", product.<BigDecimal>getFieldAs("net"));
        json.writeBooleanField("discounted", discounted);
        json.writeEndObject();
        json.writeObjectFieldStart("availability");
        json.writeBooleanField("inStock", inStock);
        json.writeEndObject();
        json.writeEndObject();

        json.writeArrayFieldStart("contexts");
        if (discounted && inStock) json.writeString("sale");
        json.writeEndArray();
    }
}
