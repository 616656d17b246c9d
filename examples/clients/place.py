"""Places a ring of eight ranks on a machine that the request describes, and prints each rank's host and core.

Usage: python3 place.py 127.0.0.1:7447
"""
import json
import os
import sys
import urllib.error
import urllib.request

machine = {
    "network": {"torus": {"dims": [2, 2], "hop_cost": 10}},
    "node": {"levels": [{"name": "core", "count": 2, "cost": 1}]},
    "hosts": "cn[1-4]",
}
body = json.dumps({"inline_machine": machine, "pattern": "ring:8"}).encode()
request = urllib.request.Request(f"http://{sys.argv[1]}/v1/placements", body, {"Content-Type": "application/json"})
if token := os.environ.get("RANKWISE_TOKEN"):
    request.add_header("Authorization", f"Bearer {token}")
try:
    with urllib.request.urlopen(request, timeout=30) as reply:
        placement = json.load(reply)
except urllib.error.HTTPError as refusal:
    sys.exit(json.load(refusal)["error"]["message"])
for rank, (host, core) in enumerate(zip(placement["hosts"], placement["cores"])):
    print(rank, host, core)
