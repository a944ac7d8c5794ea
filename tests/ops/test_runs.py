"""Flows on Prefect's temporary server."""

import socket
import subprocess
import sys

import rca.config
from rca.nightly import actions


def test_four_runs_at_once_on_one_store_agree(tmp_path, faulty, launch, findings):
    config = faulty(tmp_path)
    runs = [launch(name, config, "--out", tmp_path / str(n)) for n, name in enumerate(["run", "analyze", "analyze"])]
    runs.append(launch("night", config))
    for run in runs:
        _, errors = run.communicate(timeout=600)
        assert run.returncode == 0 and " | " not in errors, errors
    [night] = actions.remembered(rca.config.load(config)).nights
    folders = [tmp_path / "1", tmp_path / "2", tmp_path / "reports" / night.report]
    assert [findings(folder) for folder in folders] == [findings(tmp_path / "0")] * 3


def test_the_demo_names_its_fault(tmp_path, command, findings):
    from rca.simulate.tshirts import HEATER

    (tmp_path / "notes.txt").write_text("mine")
    assert "report.html" in command("demo", "--out", tmp_path)
    first = findings(tmp_path)[0][0]["findings"][0]
    assert (first["verdict"], first["machine"], first["factor"]) == ("cause", HEATER.machine, HEATER.factor)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_stopped_server_gets_a_message(tmp_path, faulty, command):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        env = {"PREFECT_API_URL": f"http://127.0.0.1:{silent.getsockname()[1]}/api"}
        assert "does not answer" in command("run", faulty(tmp_path), env=env, status=2)


def test_telemetry_is_off(clean_env):
    script = (
        "import flows.analysis; from prefect.settings import get_current_settings as s;"
        "from prefect._internal.analytics.enabled import is_telemetry_enabled as on;"
        "print(on(), s().server.analytics_enabled, s().cloud.enable_orchestration_telemetry)"
    )
    env = clean_env | {"PREFECT_SERVER_ANALYTICS_ENABLED": "true"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).split() == [b"False"] * 3
