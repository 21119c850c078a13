"""As much of Kubernetes' API, on loopback, as `kubectl get pods` and `kubectl exec` use."""

import base64
import contextlib
import hashlib
import json
import struct
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

RUNNING = {"running": {}}
WEBSOCKET_KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
STDOUT, STDERR, STATUS = b"\1", b"\2", b"\3"
PODS = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["get"]}
DISCOVERY = {
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [PODS]},
}


@dataclass
class Container:
    name: str
    enter: Sequence = ()  # The words that run a command in it. Without any, it has no programs.
    state: dict = field(default_factory=lambda: RUNNING)
    gpus: int = 0


@dataclass
class Pod:
    name: str
    containers: list
    phase: str = "Running"
    status: dict = field(default_factory=dict)
    labels: dict = field(default_factory=lambda: {"training.kubeflow.org/job-name": "train"})

    def document(self):
        created = "2027-01-01T12:00:00Z"
        specs = [
            {"name": one.name, "resources": {"limits": {"nvidia.com/gpu": str(one.gpus)}}}
            for one in self.containers
        ]
        states = [{"name": one.name, "state": one.state} for one in self.containers]
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": self.name, "namespace": "ml", "creationTimestamp": created},
            "spec": {"containers": specs},
            "status": {"phase": self.phase, "containerStatuses": states, **self.status},
        }


def no_such_program(program):
    """In the words of containerd and runc."""
    cause = "executable file not found in $PATH"
    if "/" in program:
        cause = f"stat {program}: no such file or directory"
    return (
        "Internal error occurred: error executing command in container: failed to exec in "
        f'container: failed to start exec "{"0123abcd" * 8}": OCI runtime exec failed: exec '
        f'failed: unable to start container process: exec: "{program}": {cause}: unknown'
    )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        pods = {pod.name: pod for pod in self.server.pods}
        if url.path in DISCOVERY:
            return self.answer(DISCOVERY[url.path])
        name, _, action = url.path.removeprefix("/api/v1/namespaces/ml/pods")[1:].partition("/")
        if not name:
            key, value = query["labelSelector"][0].split("=")
            items = [pod.document() for pod in pods.values() if pod.labels.get(key) == value]
            self.answer({"apiVersion": "v1", "kind": "PodList", "items": items})
        elif name not in pods:
            self.send_error(404)
        elif action == "exec":
            [container] = [one for one in pods[name].containers if [one.name] == query["container"]]
            self.execute(container, query["command"])
        else:
            self.answer(pods[name].document())

    def answer(self, document):
        body = json.dumps(document).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def execute(self, container, command):
        key = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_KEY_SUFFIX).encode())
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(key.digest()).decode())
        self.send_header("Sec-WebSocket-Protocol", "v5.channel.k8s.io")
        self.end_headers()
        status = {"status": "Success"}
        if not container.enter:
            status = {"status": "Failure", "message": no_such_program(command[0])}
        else:
            result = subprocess.run([*container.enter, *command], capture_output=True)
            self.send_frame(STDOUT + result.stdout)
            if result.returncode != 0:
                status = {"status": "Failure", "message": result.stderr.decode()}
        self.send_frame(STATUS + json.dumps(status).encode())
        normal_closure = b"\x88\x02\x03\xe8"
        self.wfile.write(normal_closure)
        with contextlib.suppress(OSError):
            self.rfile.read()  # Closing with unread pings would reset the connection.
        self.close_connection = True

    def send_frame(self, data):
        size = len(data)
        length = bytes([size]) if size < 126 else struct.pack("!BQ", 127, size)
        self.wfile.write(b"\x82" + length + data)


@contextlib.contextmanager
def api_server(pods, kubeconfig):
    """Writes the file that leads kubectl to it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pods = pods
        address = f"http://127.0.0.1:{server.server_port}"
        config = {
            "clusters": [{"name": "test", "cluster": {"server": address}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        }
        kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield
        finally:
            server.shutdown()
