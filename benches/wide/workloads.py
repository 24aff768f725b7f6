"""Rules, the entities to load, random edits, and the right answers worked out in plain Python."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from space import Bench

from topics import LOAD_BATCH, Json

ENTITIES = 30_000
PATCHES = 100_000
MARKETS = ["dk", "no", "se", "fi"]

# By id.
Facts = dict[str, Json]


@dataclass
class Workload:
    rules: str
    facts: Facts
    # An id and the fields to send.
    edit: Callable[[], tuple[str, Json]]
    # By id, the `derived` and `contexts` of each entity that has any.
    answers: Callable[[], Facts] = dict
    # By key, the records of the projection `shown`.
    shown: Callable[[], Facts] | None = None
    patches: int = PATCHES
    load_batch: int = LOAD_BATCH

    def edits(self, count: int) -> Iterator[Json]:
        """Patches that each change something. `facts` follows them."""
        while count:
            entity, fields = self.edit()
            if not fields.items() <= self.facts[entity].items():
                self.facts[entity].update(fields)
                count -= 1
                yield {entity: fields}


def below(limit: int) -> int:
    """Several times as fast as `randrange`."""
    return int(random.random() * limit)


def link(kind: str, among: int) -> Json:
    return {"#link": f"{kind}/{below(among)}"}


def entities(kind: str, count: int, fields: Callable[[], Json]) -> Facts:
    return {f"{kind}/{key}": fields() for key in range(count)}


def each(facts: Facts, kind: str) -> Iterator[tuple[str, Json]]:
    return ((entity, fields) for entity, fields in facts.items() if entity.startswith(f"{kind}/"))


def derived(**values: object) -> Json:
    return {"derived": values}


def products(bench: Bench, rule: str, answer: Callable[[Json], Json]) -> Workload:
    """Price edits, under one rule that reads only its own product."""
    count = bench.scaled(ENTITIES)
    facts = entities(
        "product", count, lambda: {"name": f"Boot {below(9999)}", "price": below(1000), "markets": MARKETS}
    )
    return Workload(
        f"rules:\n- {{{rule}, for: product}}",
        facts,
        lambda: (f"product/{below(count)}", {"price": below(1000)}),
        lambda: {entity: answer(fields) for entity, fields in facts.items()},
    )


def calculate(bench: Bench) -> Workload:
    rule = "calculate: pricing, fields: {gross: 'round(self.price * 1.25, 2)', cheap: self.price < 100}"
    return products(bench, rule, lambda it: derived(pricing={"gross": it["price"] * 1.25, "cheap": it["price"] < 100}))


def context(bench: Bench) -> Workload:
    contexts = {"contexts": sorted(f"sale:{market}" for market in MARKETS)}
    rule = "context: sale, in: self.markets, when: self.price < 500"
    return products(bench, rule, lambda it: contexts if it["price"] < 500 else {})


def assess(bench: Bench) -> Workload:
    checks = """[{name: name, require: size(self.name) > 0},
      {name: floor, require: self.price >= 200, message: "'only ' + string(self.price)"},
      {name: ceiling, require: self.price < 800, severity: warning, message: "'dear'"}]"""

    def answer(product: Json) -> Json:
        if product["price"] < 200:
            finding = {"check": "floor", "severity": "error", "message": f"only {product['price']}"}
        elif product["price"] >= 800:
            finding = {"check": "ceiling", "severity": "warning", "message": "dear"}
        else:
            return derived(quality={"status": "ok", "findings": []})
        return derived(quality={"status": finding["severity"], "findings": [finding]})

    return products(bench, f"assess: quality, checks: {checks}", answer)


def project(bench: Bench, per_market: bool) -> Workload:
    rule = "project: shown, when: self.price < 900, fields: {name: self.name, price: self.price"
    work = products(bench, rule + (", market: item}, each: self.markets" if per_market else "}"), lambda _: {})
    copies = {f"@{market}": {"market": market} for market in MARKETS} if per_market else {"": {}}
    work.shown = lambda: {
        entity + suffix: {"name": it["name"], "price": it["price"]} | more
        for entity, it in work.facts.items()
        if it["price"] < 900
        for suffix, more in copies.items()
    }
    return work


def wide(bench: Bench) -> Workload:
    """200 fields of 50 bytes, all sent each time."""
    count, words = bench.scaled(2000), [random.randbytes(3).hex() for _ in range(5000)]

    def text() -> str:
        return " ".join(random.choices(words, k=5))

    def edit() -> tuple[str, Json]:
        entity = f"product/{below(count)}"
        return entity, facts[entity] | {f"attribute{below(200)}": text()}

    def answers() -> Facts:
        return {entity: derived(label={"text": it["attribute7"].upper()}) for entity, it in facts.items()}

    facts = entities("product", count, lambda: {f"attribute{number}": text() for number in range(200)})
    rules = "rules:\n- {calculate: label, for: product, fields: {text: self.attribute7.upperAscii()}}"
    return Workload(rules, facts, edit, answers, patches=10_000, load_batch=20)


def reference(bench: Bench) -> Workload:
    """Products change brand, and one patch in 100 renames a brand of about 50 products."""
    count, brands = bench.scaled(ENTITIES), bench.scaled(ENTITIES // 50)
    facts = entities("brand", brands, lambda: {"name": f"Brand {below(10**9)}", "logo": "logo.svg"})
    facts |= entities("product", count, lambda: {"brand": link("brand", brands)})

    def edit() -> tuple[str, Json]:
        if below(100) == 0:
            return f"brand/{below(brands)}", {"name": f"Brand {below(10**9)}"}
        return f"product/{below(count)}", {"brand": link("brand", brands)}

    def answers() -> Facts:
        targets = {entity: it["brand"]["#link"] for entity, it in each(facts, "product")}
        return {entity: derived(maker={"id": brand} | facts[brand]) for entity, brand in targets.items()}

    rules = "rules:\n- {reference: maker, for: product, to: self.brand, copy: [name, logo]}"
    return Workload(rules, facts, edit, answers)


def lines(
    bench: Bench, rule: str, orders: int, total: Callable[[list[int]], Json], pick: Callable[[int], int] = below
) -> Workload:
    """Lines change their quantity, and one in 5 its order, under a rule that gives each order a `total`."""
    count = bench.scaled(ENTITIES)
    facts = entities("order", orders, lambda: {"open": True})
    facts |= entities("line", count, lambda: {"order": {"#link": f"order/{pick(orders)}"}, "quantity": below(10**6)})

    def edit() -> tuple[str, Json]:
        fields = {"quantity": below(10**6)} if below(5) else {"order": {"#link": f"order/{pick(orders)}"}}
        return f"line/{pick(count)}", dict(fields)

    def answers() -> Facts:
        quantities = defaultdict(list)
        for _, line in each(facts, "line"):
            quantities[line["order"]["#link"]].append(line["quantity"])
        return {order: derived(total=total(quantities[order])) for order, _ in each(facts, "order")}

    return Workload(f"rules:\n- {{{rule}, for: order}}", facts, edit, answers)


def units(quantities: list[int]) -> Json:
    return {"units": sum(quantities), "lines": len(quantities)}


def rollup_sum(bench: Bench, pick: Callable[[int], int] = below) -> Workload:
    """Always 1,000 orders, so each has more lines at a larger scale."""
    rule = "rollup: total, from: line, by: self.order, fields: {units: sum(self.quantity), lines: count()}"
    return lines(bench, rule, 1000, units, pick)


def skewed(bench: Bench) -> Workload:
    """At the usual size one line gets over a quarter of the edits, and one order has 42% of the lines."""
    return rollup_sum(bench, lambda among: int(among * random.random() ** 8))


def rollup_extremes(bench: Bench) -> Workload:
    rule = "rollup: total, from: line, by: self.order, fields: {least: min(self.quantity), most: max(self.quantity)}"
    return lines(bench, rule, 1000, lambda it: {"least": min(it), "most": max(it)} if it else {})


def find(bench: Bench) -> Workload:
    """About 10 lines an order."""
    rule = """calculate: total, let: {found: "find('line', 'order', self)"},
      fields: {units: "sum(found.map(line, line.quantity))", lines: size(found)}"""
    return lines(bench, rule, bench.scaled(ENTITIES // 10), units)


def members(bench: Bench) -> Workload:
    """Customers move among segments of about 500, each of which counts its members."""
    count, segments = bench.scaled(ENTITIES), bench.scaled(ENTITIES // 500)
    facts = entities("segment", segments, lambda: {"open": True})
    facts |= entities("customer", count, lambda: {"segment": str(below(segments))})
    rules = """rules:
    - {context: placed, for: customer, in: self.segment}
    - {calculate: audience, for: segment, fields: {size: "size(members('placed:' + key(self)))"}}"""

    def answers() -> Facts:
        sizes = Counter(f"segment/{it['segment']}" for _, it in each(facts, "customer"))
        audiences = {segment: derived(audience={"size": sizes[segment]}) for segment, _ in each(facts, "segment")}
        return audiences | {entity: {"contexts": [f"placed:{it['segment']}"]} for entity, it in each(facts, "customer")}

    return Workload(rules, facts, lambda: (f"customer/{below(count)}", {"segment": str(below(segments))}), answers)


def reachable(bench: Bench) -> Workload:
    """Users move among nested groups, about 7 deep, and one patch in 1,000 moves a group with all below it."""
    count, groups = bench.scaled(ENTITIES), bench.scaled(2000)
    facts: Facts = {f"group/{key}": {"parents": [link("group", key)] if key else []} for key in range(groups)}
    facts |= entities("user", count, lambda: {"parents": [link("group", groups)]})

    def edit() -> tuple[str, Json]:
        if below(1000) == 0:
            key = 1 + below(groups - 1)
            return f"group/{key}", {"parents": [link("group", key)]}
        return f"user/{below(count)}", {"parents": [link("group", groups)]}

    def above(entity: str) -> list[str]:
        return [found for parent in facts[entity]["parents"] for found in [parent["#link"], *above(parent["#link"])]]

    def answers() -> Facts:
        return {user: derived(access={"groups": above(user)}) for user, _ in each(facts, "user")}

    rules = """rules:
    - {calculate: access, for: user, fields: {groups: "reachable(self, 'parents').map(g, id(g))"}}"""
    return Workload(rules, facts, edit, answers)
