"""The benchmark's tables, as Markdown."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median

from results import FULL_SPEED, NAMES, PEERS, Case, Results, Run

# Settled's default --memory.
MEMORY_MIB = 1024


@dataclass(frozen=True)
class Measure:
    title: str
    workload: str
    tune: str
    read: Callable[[Run], float]
    unit: str
    # How many times better than the better peer Settled should be.
    times: float

    def figure(self, results: Results, engine: str, scale: float, job: str = "full") -> float | None:
        runs = results.good(Case(engine, self.workload, scale, self.tune, job))
        return median(map(self.read, runs)) if runs else None

    def show(self, value: float | None) -> str:
        if value is None:
            return "–"
        if self.unit == "patches/s":
            return f"{value / 1000:,.0f}k/s" if value >= 10_000 else f"{value:,.0f}/s"
        return f"{value:,.{2 if self.unit == 's' else int(value < 100)}f} {self.unit}"

    def advantage(self, own: float, other: float) -> float:
        """How many times better `own` is."""
        return own / other if self.unit == "patches/s" else other / own


def of(phase: str, figure: str) -> Callable[[Run], float]:
    return lambda run: run.phases[phase][figure]


UPDATES = Measure("catalog updates", "catalog", "throughput", of("updates", "perSecond"), "patches/s", 2)
LOAD = Measure("catalog load", "catalog", "throughput", of("load", "perSecond"), "patches/s", 3)
FAN_OUT = Measure("one rate reprices half the products", "catalog", "throughput", of("fan-out", "seconds"), "s", 2)
LEDGER = Measure("ledger updates", "ledger", "throughput", of("updates", "perSecond"), "patches/s", 1)
P50 = Measure("edit to consistent event, p50", "catalog", "latency", of("latency", "p50Ms"), "ms", 0.5)
P99 = Measure("edit to consistent event, p99", "catalog", "latency", of("latency", "p99Ms"), "ms", 0.5)
BEHIND = Measure("p99 just after the rate change", "catalog", "latency", of("behind-fan-out", "p99Ms"), "ms", 10)
MEMORY = Measure("peak memory on catalog", "catalog", "throughput", Run.peak_mib, "MiB", 3)
MEASURES = (UPDATES, LOAD, FAN_OUT, LEDGER, P50, P99, BEHIND, MEMORY)


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def compare(results: Results, measure: Measure, scale: float) -> list[str]:
    figures = {engine: measure.figure(results, engine, scale) for engine in NAMES}
    row = [measure.title]
    for engine, figure in figures.items():
        alone = measure.figure(results, engine, scale, "results")
        row.append(measure.show(figure) + (f" ({measure.show(alone)})" if alone else ""))
    latency = measure in (P50, P99)
    target = "≥ 0.5× Kafka Streams, > 1× Flink" if latency else f"≥ {measure.times:g}×"
    own = figures["settled"]
    ratios = {peer: measure.advantage(own, other) for peer in PEERS if own and (other := figures[peer])}
    if not ratios:
        return [*row, "–", target, "–"]
    least = min(ratios.values())
    met = least >= measure.times
    if latency:
        met = ratios.get("kafka-streams", 1) >= measure.times and ratios.get("flink", 2) > 1
    # A target is missed against one peer, but met only against both.
    return [*row, f"{least:.2f}×", target, "one peer not run" if met and len(ratios) < len(PEERS) else verdict(met)]


def never_true(results: Results, scale: float) -> list[str]:
    def count(case: Case) -> str:
        runs = results.good(case)
        wrong, published = (sum(run.total(figure) for run in runs) for figure in ("neverTrue", "totals"))
        return f"{wrong:.0f} of {published:.0f}" if runs else "–"

    row = ["ledger totals that were never true, over all runs"]
    for engine in NAMES:
        case = Case(engine, "ledger", scale)
        alone = replace(case, job="results")
        row.append(count(case) + (f" ({count(alone)})" if results.good(alone) else ""))
    own = results.good(Case("settled", "ledger", scale))
    return [*row, "–", "0", verdict(not any(run.total("neverTrue") for run in own)) if own else "–"]


def tenfold(results: Results, scale: float) -> str:
    rows = []
    for measure in (UPDATES, LOAD, FAN_OUT, LEDGER):
        small, large = (measure.figure(results, "settled", size) for size in (scale, scale * 10))
        if small and large:
            # The larger fan-out reprices ten times the products.
            kept = measure.advantage(large, small) * (10 if measure is FAN_OUT else 1)
            shown = [measure.show(small), measure.show(large)]
            rows.append([measure.title, *shown, f"{kept:.2f}×", "≥ 0.5×", verdict(kept >= 0.5)])
    for measure in (MEMORY, replace(MEMORY, title="peak memory on ledger", workload="ledger")):
        small, large = (measure.figure(results, "settled", size) for size in (scale, scale * 10))
        if large:
            shown = [measure.show(small), measure.show(large)]
            rows.append([measure.title, *shown, "–", f"≤ {MEMORY_MIB:,} MiB", verdict(large <= MEMORY_MIB)])
    head = ["Settled alone", f"Scale {scale:g}", f"Scale {scale * 10:g}", "Rate kept", "Target", "Result"]
    return table(head, rows) if rows else ""


def heaps(results: Results, scale: float) -> str:
    rows = []
    for peer in PEERS:
        tried = [
            run for run in results.runs if run.case.heap_mib and (run.case.engine, run.case.scale) == (peer, scale)
        ]
        tried.sort(key=lambda run: run.case.heap_mib or 0)
        least = next(filter(results.keeps_full_speed, tried), None)
        if tried:
            found = [f"{least.case.heap_mib:,} MiB", MEMORY.show(least.peak_mib())] if least else ["none tried", "–"]
            rows.append([NAMES[peer], *found, ", ".join(str(run.case.heap_mib) for run in tried)])
    head = ["Peer", f"Least heap with {FULL_SPEED:.0%} of its catalog rate", "Peak memory then", "Heaps tried, MiB"]
    return table(head, rows) if rows else ""


def notes(results: Results, scale: float) -> str:
    def counted(chosen: Callable[[Case], bool]) -> str:
        cases = {run.case for run in results.runs if chosen(run.case) and not run.case.heap_mib}
        counts = sorted({len(results.good(case)) for case in cases}) or [0]
        return str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"

    compared = counted(lambda case: case.scale == scale and case.job == "full" and case.engine != "floor")
    side = counted(lambda case: case.scale != scale or case.job != "full" or case.engine == "floor")
    machines = "; ".join(sorted({run.machine for run in results.runs}))
    return (
        f"Scale {scale:g}, on {machines}. Each figure is a median. Runs of Settled and the peers: {compared}. "
        f"Runs of the floor, of results only (in brackets) and of the tenfold scale: {side}. "
        "A run counts only if every final answer was right. "
        "The ratio is how many times better Settled is than the better peer."
    )


def markdown(results: Results, scale: float) -> str:
    rows = [compare(results, measure, scale) for measure in MEASURES]
    rows.insert(MEASURES.index(LEDGER) + 1, never_true(results, scale))
    main = table(["Measure", *NAMES.values(), "Ratio", "Target", "Result"], rows)
    failures = "\n".join(f"- **Failed:** {run.case}, run {run.number}: {run.error}" for run in results.failed())
    parts = [main, notes(results, scale), tenfold(results, scale), heaps(results, scale), failures]
    return "\n\n".join(filter(None, parts)) + "\n"
