"""Runs the Containerfile's steps in a folder, since CI has no container engine, and then asks its service for a list.

The machine's Python stands in for FROM, and USER is not applied. The service is bound to loopback.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from string import Template
from urllib.request import Request, urlopen

from altcg_core.runtime.processes import LOOPBACK, free_port, local_server

CHECKOUT = Path(__file__).parents[1]


def build(root: Path) -> tuple[dict[str, str], list[str], str]:
    """Returns the image's environment, command and health check."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    last = {}
    for line in (CHECKOUT / "Containerfile").read_text().replace("/app", str(root)).splitlines():
        step, _, rest = line.partition(" ")
        last[step] = rest
        if step == "ENV":
            pairs = (pair.split("=", 1) for pair in rest.split())
            environment |= {name: Template(value).substitute(environment) for name, value in pairs}
        elif step == "COPY":
            *sources, target = rest.split()
            for source in (CHECKOUT / name for name in sources):
                (root / target).mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, root / target, dirs_exist_ok=True)
                else:
                    shutil.copy(source, root / target)
        elif step == "RUN":
            subprocess.run(re.sub(r"^--mount=\S+", "", rest), shell=True, cwd=root, env=environment, check=True)
        elif step not in ("", "#", "FROM", "WORKDIR", "USER", "EXPOSE", "HEALTHCHECK", "CMD"):
            raise ValueError(f"This script cannot run the step {step}.")
    return environment, json.loads(last["CMD"]), last["HEALTHCHECK"].partition("CMD ")[2]


def main(root: Path) -> None:
    environment, command, health_check = build(root)
    port, token = free_port(), secrets.token_hex(16)
    environment |= {"ALTCG_HOST": LOOPBACK, "ALTCG_PORT": str(port), "ALTCG_TOKEN": token}
    os.chdir(root)

    def is_healthy() -> bool:
        return not subprocess.run(health_check, shell=True, env=environment, capture_output=True).returncode

    with local_server("altcg", command, port, root / "log", environment):
        assert not is_healthy(), "It has no lists yet."
        Path("data").mkdir()
        Path("data/listings.csv").write_text("listing_id,latitude,longitude\na,10,20\nb,10,20.01\n")
        refresh = [
            sys.executable,
            "-m",
            "altcg_dagster.cli",
            "refresh",
            "data",
            "--system",
            "nearest",
            "--home",
            "home",
        ]
        subprocess.run(refresh, check=True, capture_output=True)
        assert any(is_healthy() or time.sleep(2) for _ in range(300)), (root / "log").read_text()
        address = f"http://{LOOPBACK}:{port}/listings/a/alternatives?explain=true"
        with urlopen(Request(address, headers={"Authorization": f"Bearer {token}"})) as reply:
            assert json.load(reply)["alternatives"][0]["listing_id"] == "b"
    print("The Containerfile's steps give a service that answers.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
