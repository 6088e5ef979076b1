"""A real Ray cluster of two one-CPU nodes, which stays on loopback.

Run as a script, it prints its address, kills the worker node at the first line on standard
input, and shuts down when that ends.
"""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

QUICK_TO_NOTICE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 3,
}


@contextmanager
def two_nodes(environment):
    """Yield the cluster's `address`, the `environment` for its clients, and `kill_worker()`."""
    # Ray's socket paths must be short, so this is not under pytest's own folder.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file, a head node asks the clouds' metadata addresses where it is running,
        # even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = environment | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this binds to loopback
        }
        # The nodes can import the tests' tasks, but must get bqpg from the client.
        on_nodes = environment | {"PYTHONPATH": str(Path(__file__).parents[1])}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", __name__]
        with subprocess.Popen(command, cwd=home, env=on_nodes, **pipes) as cluster:

            def kill_worker():
                print(file=cluster.stdin, flush=True)
                assert cluster.stdout.readline() == "killed\n"

            address = cluster.stdout.readline().strip()
            yield SimpleNamespace(address=address, environment=environment, kill_worker=kill_worker)


def _serve():
    from ray.cluster_utils import Cluster

    cluster = Cluster(enable_token_auth=False)
    try:
        cluster.add_node(include_dashboard=False, no_monitor=True, _system_config=QUICK_TO_NOTICE)
        worker = cluster.add_node()
        print(cluster.address, flush=True)
        if sys.stdin.readline():
            cluster.remove_node(worker, allow_graceful=False)
            print("killed", flush=True)
            sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _serve()
