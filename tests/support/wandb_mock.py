"""Enough of wandb's GraphQL server, on loopback, for `wandb sweep` and `wandb agent`.

It hands out a grid in order. It shows what wandb's client does, and nothing about the service.
"""

import itertools
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

ENTITY, PROJECT, SWEEP = "team", "bqpg", "sweep1"


class Mock(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.config = None  # the sweep file as the client sent it
        self.issued = {}  # values by run id

    def answer(self, operation, variables):
        if operation == "UpsertSweep":
            self.config = variables["config"]
            project = {"id": "1", "name": PROJECT, "entity": {"id": "1", "name": ENTITY}}
            sweep = {"name": SWEEP, "project": project}
            return {"upsertSweep": {"sweep": sweep, "configValidationWarnings": []}}
        if operation == "SweepWithRuns":
            return {"project": {"sweep": {"id": "1", "config": self.config, "runs": {"edges": []}}}}
        if operation == "CreateAgent":
            return {"createAgent": {"agent": {"id": "agent1"}}}
        if operation == "Heartbeat":
            commands = [] if json.loads(variables["runState"]) else [self.next_run()]
            return {"agentHeartbeat": {"commands": json.dumps(commands)}}
        return {"viewer": {"id": "1", "entity": ENTITY, "username": ENTITY, "teams": {"edges": []}}}

    def next_run(self):
        config = yaml.safe_load(self.config)
        axes = {k: p.get("values") or [p["value"]] for k, p in config["parameters"].items()}
        # The first name changes fastest, and the client sorts capitals first.
        point = list(itertools.product(*reversed(axes.values())))[len(self.issued)]
        run_id = f"run{len(self.issued)}"
        self.issued[run_id] = dict(zip(axes, reversed(point), strict=True))
        arguments = {name: {"value": value} for name, value in self.issued[run_id].items()}
        return {"type": "run", "run_id": run_id, "program": config["program"], "args": arguments}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
        body = json.dumps({"data": self.server.answer(operation, request.get("variables"))})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(home):
    """Yield the server, and the variables that point wandb at it and at nothing else."""
    with Mock() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {
            "HOME": str(home),
            "WANDB_BASE_URL": server.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_MODE": "offline",
            "WANDB_ERROR_REPORTING": "false",
            "NO_PROXY": "127.0.0.1",
        }
        try:
            yield server, variables
        finally:
            server.shutdown()
