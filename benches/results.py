"""The benchmark's raw results: one JSON line for each run of the driver."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

PEERS = ("kafka-streams", "flink")
NAMES = {"settled": "Settled", "kafka-streams": "Kafka Streams", "flink": "Flink", "floor": "Floor"}
# A peer keeps full speed in a heap if it gets through the catalog at this share of its usual rate.
FULL_SPEED = 0.9


@dataclass(frozen=True)
class Case:
    """What one run of the driver is asked to do."""

    engine: str
    workload: str
    scale: float
    tune: str = "throughput"
    job: str = "full"
    heap_mib: int | None = None

    def __str__(self) -> str:
        words = [self.engine, self.workload, self.tune, f"scale {self.scale:g}"]
        words += ["results only"] * (self.job == "results") + [f"heap {self.heap_mib} MiB"] * bool(self.heap_mib)
        return ", ".join(words)


@dataclass
class Run:
    case: Case
    number: int
    # The driver's figures, by phase.
    phases: dict[str, dict[str, float]] = field(default_factory=dict)
    error: str | None = None
    machine: str = ""
    finished: str = ""

    def total(self, figure: str) -> float:
        return sum(phase.get(figure, 0) for phase in self.phases.values())

    def peak_mib(self) -> float:
        return max(phase.get("peakRssMib", 0) for phase in self.phases.values())

    def working_seconds(self) -> float:
        return self.total("seconds") - self.phases["start"]["seconds"]


class Results:
    """The runs in a file, which is rewritten after each so that an interruption loses none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.runs = [Run(**{**row, "case": Case(**row["case"])}) for row in map(json.loads, lines)]

    def find(self, case: Case, number: int) -> Run | None:
        return next((run for run in self.runs if (run.case, run.number) == (case, number)), None)

    def add(self, run: Run) -> None:
        self.keep([old for old in self.runs if (old.case, old.number) != (run.case, run.number)] + [run])

    def keep(self, runs: list[Run]) -> None:
        self.runs = runs
        partial = self.path.with_suffix(".partial")
        partial.write_text("".join(json.dumps(asdict(run)) + "\n" for run in runs))
        partial.replace(self.path)

    def good(self, case: Case) -> list[Run]:
        return [run for run in self.runs if run.case == case and run.error is None]

    def failed(self) -> list[Run]:
        """A peer that fails in a small heap is a finding, not a failure."""
        return [run for run in self.runs if run.error and not run.case.heap_mib]

    def usual_seconds(self, peer: str, scale: float) -> float | None:
        runs = self.good(Case(peer, "catalog", scale))
        return median(run.working_seconds() for run in runs) if runs else None

    def keeps_full_speed(self, run: Run) -> bool:
        usual = self.usual_seconds(run.case.engine, run.case.scale)
        return run.error is None and usual is not None and run.working_seconds() * FULL_SPEED <= usual
