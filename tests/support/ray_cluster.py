"""A Ray cluster on loopback: with nodes that can be killed."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

_KEEPER = """
import os, sys
from ray.cluster_utils import Cluster

cluster, nodes = Cluster(), {}
for verb, name, cpus in map(str.split, sys.stdin):
    if verb == "add":
        os.environ["NODE"] = name
        head = {} if nodes else {"include_dashboard": False}
        nodes[name] = cluster.add_node(
            num_cpus=int(cpus), object_store_memory=80 << 20, node_ip_address="127.0.0.1", **head
        )
    else:
        cluster.remove_node(nodes[name], allow_graceful=False)
    print("done", cluster.address, flush=True)
"""


class Cluster:
    def __init__(self, home):
        self.address = None
        # Without this file Ray asks three clouds' metadata addresses, even with usage stats off.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.settings = {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            # Keeps Ray on loopback, and from looking for a route to the outside.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "500",
        }
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("RAY_") and name != "PYTHONDONTWRITEBYTECODE"
        } | self.settings

        self._log = home / "cluster.log"
        with self._log.open("w") as log:
            self._keeper = subprocess.Popen(
                [sys.executable, "-c", _KEEPER],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def add_node(self, name, cpus):
        """The first is the head. A node's tasks find its name in the variable `NODE`."""
        self.address = self._tell(f"add {name} {cpus}")

    def kill_node(self, name):
        self._tell(f"kill {name} 0")

    def stop(self):
        """Ray gives each worker a process group of its own, but they share our session."""
        with self._keeper:
            while members := _session_members(self._keeper.pid):
                for pid in members:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.05)

    def _tell(self, command):
        print(command, file=self._keeper.stdin, flush=True)
        for line in self._keeper.stdout:
            if line.startswith("done "):
                return line.split()[1]
        raise AssertionError(self._log.read_text())


def _session_members(session):
    members = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, its_session = status.read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                members.append(int(status.parent.name))
    return members


@contextmanager
def ray_cluster():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        cluster = Cluster(Path(home))
        try:
            yield cluster
        finally:
            cluster.stop()
