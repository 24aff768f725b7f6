"""The rendered containers, as processes on real Kafka."""

import json
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest
from chart import ROOT, Json, Release, output
from cluster import Cluster, JobFailed
from processes import Process, free_port, get

LEDGER = (ROOT / "examples/ledger/rules.yaml").read_text()
SHOP = (ROOT / "examples/shop/rules.yaml").read_text()
PASSWORD = "correct-horse-$(battery)"


def test_install_and_upgrade_apply_the_rules(cluster: Cluster, space: Json) -> None:
    values = space | {"partitions": 3, "shards": 2, "replication": 1, "env": {"SETTLED_MAX_WATERMARK_AGE": "1m"}}
    cluster.deploy(Release(values | {"rules": LEDGER}), "install")
    layout = json.loads(cluster.instances[0].exec("init", "--json"))
    assert (layout["space"], layout["partitions"], layout["shards"]) == (space["space"], 3, 2)
    assert cluster.instances[0].exec("rules", "show") == LEDGER

    cluster.deploy(Release(values | {"rules": SHOP}), "upgrade")
    assert cluster.instances[0].exec("rules", "show") == SHOP
    assert [instance.probe("livenessProbe") for instance in cluster.instances] == [200, 200]


def test_a_bad_upgrade_fails_before_it_touches_a_pod(cluster: Cluster, space: Json) -> None:
    values = space | {"replicas": 1, "rules": LEDGER}
    cluster.deploy(Release(values), "install")
    (instance,) = cluster.instances

    misspelt = Release(values | {"rules": LEDGER.replace("calculate:", "calculat:")})
    with pytest.raises(JobFailed, match=r"rules\.yaml:\d+:\d+") as failure:
        cluster.deploy(misspelt, "upgrade")
    (final,) = misspelt.one("Job", "-init")["spec"]["podFailurePolicy"]["rules"]
    assert failure.value.status in final["onExitCodes"]["values"]
    with pytest.raises(JobFailed, match="--partitions 6, not 7"):
        cluster.deploy(Release(values | {"partitions": 7}), "upgrade")

    assert instance.probe("readinessProbe") == 200
    assert instance.exec("rules", "show") == LEDGER


@pytest.fixture
def secured_broker(tmp_path: Path) -> Iterator[tuple[Process, int]]:
    """It demands a client's certificate and a password. Each side's certificate is its own authority."""
    for side in ["broker", "client"]:
        request = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-days",
            "2",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
        ]
        output(*request, "-subj", f"/CN={side}", "-keyout", tmp_path / f"{side}.key", "-out", tmp_path / f"{side}.crt")
    (tmp_path / "broker.pem").write_text((tmp_path / "broker.key").read_text() + (tmp_path / "broker.crt").read_text())
    port, secured = free_port(), free_port()
    listeners = f"PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{secured}"
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_settled="{PASSWORD}";'
    settings = [
        f"listeners={listeners},CONTROLLER://127.0.0.1:{port + 1}",
        f"advertised.listeners={listeners}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "sasl.enabled.mechanisms=PLAIN",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={login}",
        "listener.name.sasl_ssl.ssl.client.auth=required",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={tmp_path}/broker.pem",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={tmp_path}/client.crt",
    ]

    def refusal() -> int:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", secured))

    broker = Process([ROOT / "scripts/kafka/broker", tmp_path / "kafka", str(port), *settings], tmp_path / "kafka.log")
    try:
        broker.until(refusal)
        yield broker, secured
    finally:
        broker.kill()


def test_secrets_reach_a_secured_broker_whose_loss_kills_no_pod(
    cluster: Cluster, secured_broker: tuple[Process, int], tmp_path: Path
) -> None:
    broker, port = secured_broker
    cluster.secrets = {
        "login": {"kafka.properties": f"sasl.username=settled\nsasl.password={PASSWORD}\n"},
        "ca": {"ca.crt": (tmp_path / "broker.crt").read_text()},
        "client": {"tls.crt": (tmp_path / "client.crt").read_text(), "tls.key": (tmp_path / "client.key").read_text()},
    }
    kafka = {
        "brokers": f"127.0.0.1:{port}",
        "securityProtocol": "SASL_SSL",
        "properties": {"sasl.mechanism": "PLAIN"},
        "propertiesSecret": {"name": "login"},
        "caSecret": {"name": "ca"},
        "clientSecret": {"name": "client"},
    }
    cluster.deploy(Release({"kafka": kafka, "rules": LEDGER, "replicas": 1, "log": {"level": "trace"}}), "install")
    (instance,) = cluster.instances
    assert instance.exec("rules", "show") == LEDGER

    # Its lag is then unknown, so it must stop counting as an owner: that is what raises SettledDown.
    broker.kill()
    metrics = f"http://{instance.addresses['http']}/metrics"
    instance.process.until(lambda: 'settled_shards{role="owner"} 0' not in get(metrics)[1])
    assert instance.probe("livenessProbe") == 200
    assert not [each.name for each in cluster.started if PASSWORD in each.process.log.read_text()]
