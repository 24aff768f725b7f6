import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from chart import Json
from cluster import Cluster


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def space() -> Json:
    """The values for a new space on the tests' broker."""
    return {"space": f"deploy-{uuid.uuid4().hex[:12]}", "kafka": {"brokers": os.environ["SETTLED_TEST_BROKERS"]}}
