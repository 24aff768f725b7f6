"""The image's inputs and the Compose file, as far as they can be checked with no Docker engine."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from chart import CHART, ROOT, Json, Release, output
from processes import BINARY, Process, free_port, get

DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()


@pytest.fixture(scope="module")
def services() -> Json:
    config = output("docker-compose", "--file", ROOT / "docker/compose.yaml", "config", "--format", "json")
    found: Json = json.loads(config)["services"]
    return found


def bound_files(service: Json) -> dict[str, Path]:
    return {each["target"]: Path(each["source"]) for each in service.get("volumes", []) if each["type"] == "bind"}


def test_the_build_context_has_all_that_the_build_reads(tmp_path: Path) -> None:
    for name in re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tmp_path / name)
        else:
            shutil.copy(ROOT / name, tmp_path / name)
    metadata = output("cargo", "metadata", "--no-deps", "--offline", "--manifest-path", tmp_path / "Cargo.toml")
    assert f"FROM rust:{json.loads(metadata)['packages'][0]['rust_version']}-" in DOCKERFILE
    embedded = [
        source.parent / path
        for source in (tmp_path / "src").rglob("*.rs")
        for path in re.findall(r'include_(?:str|bytes)!\(\s*"([^"]+)"', source.read_text())
    ]
    assert embedded
    assert [path for path in embedded if not path.exists()] == []


def test_the_image_and_the_chart_agree() -> None:
    pod = Release({}).pods()[0]["spec"]
    assert "\nUSER {runAsUser}:{runAsGroup}\n".format(**pod["securityContext"]) in DOCKERFILE
    assert pod["containers"][0]["image"].split(":")[-1] == output(BINARY, "--version").split()[-1]


def test_ports_are_on_loopback(services: Json) -> None:
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_the_charts_own_files_are_mounted(services: Json) -> None:
    files = [path for service in services.values() for path in bound_files(service).values()]
    assert [path for path in files if not path.is_file()] == []
    assert {CHART / "files/alerts.yaml", CHART / "files/dashboard.json"} <= set(files)


def test_prometheus_takes_its_files_and_scrapes_services_that_exist(services: Json, tmp_path: Path) -> None:
    for target, source in bound_files(services["prometheus"]).items():
        shutil.copy(source, tmp_path / Path(target).name)
    assert "1 rule files found" in output("promtool", "check", "config", tmp_path / "prometheus.yml")
    scrapes = yaml.safe_load((tmp_path / "prometheus.yml").read_text())["scrape_configs"]
    hosts = {scrape["job_name"]: scrape["static_configs"][0]["targets"][0].split(":")[0] for scrape in scrapes}
    assert hosts["settled"] == "settled"
    assert set(hosts.values()) <= services.keys()


def test_the_services_start_the_binary(services: Json, space: Json, tmp_path: Path) -> None:
    image = dict(re.findall(r"^ENV (\w+)=(.+)$", DOCKERFILE, re.MULTILINE))
    address = f"127.0.0.1:{free_port()}"
    local = {
        "SETTLED_BROKERS": space["kafka"]["brokers"],
        "SETTLED_DATA_DIR": str(tmp_path / "data"),
        "SETTLED_HTTP": address,
    }

    def start(name: str) -> Process:
        env, files = image | services[name]["environment"], bound_files(services[name])
        assert local.keys() <= env.keys()
        command = [BINARY, *(files.get(word, word) for word in services[name]["command"])]
        return Process(command, tmp_path / name, env | local | {"SETTLED_SPACE": space["space"]})

    init = start("init")
    assert init.wait() == 0, init.log.read_text()
    instance = start("settled")
    try:
        rules = start("rules")
        assert rules.wait() == 0, rules.log.read_text()
        shop = (ROOT / "examples/shop/rules.yaml").read_text()
        instance.until(lambda: get(f"http://{address}/v1/rules") != (200, shop))
    finally:
        instance.kill()
