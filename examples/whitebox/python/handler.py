"""Keeps a Deployment for each Site. Usage: handler.py [PORT]"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def new_deployment(name: str) -> Json:
    labels = {"site": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "site"}]}},
        },
    }


def reconcile(state: Json) -> Json:
    site, deployments = state["object"], state["dependents"]["deployment.v1.apps"]
    if not deployments:
        deployments.append(new_deployment(site["metadata"]["name"]))
        state["events"] = [{"type": "Normal", "reason": "Deployed", "message": "Made the Deployment"}]
    # This edits the live object, with all that others have put into it.
    deployment = deployments[0]
    deployment["spec"]["replicas"] = site["spec"]["replicas"]
    for container in deployment["spec"]["template"]["spec"]["containers"]:
        if container["name"] == "site":
            container["image"] = site["spec"]["image"]
    site["status"] = {"available": deployment.get("status", {}).get("availableReplicas", 0)}
    return state


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        state = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(reconcile(state)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 8000), Handler)
    print(f"listening on port {server.server_port}", flush=True)
    server.serve_forever()
