#!/bin/sh
# Places a ring of eight ranks over gRPC, on a machine that the request describes, and prints the reply as JSON.
#
# Usage: sh place.sh 127.0.0.1:7447
set -eu

# gRPC's usual limit of 4 MiB on a reply is too small for a few hundred thousand ranks.
grpcurl -plaintext -emit-defaults -max-msg-sz 1073741824 \
    ${RANKWISE_TOKEN:+-H "authorization: Bearer $RANKWISE_TOKEN"} \
    -d @ "$1" rankwise.v1.Placements/Place <<'REQUEST'
{"pattern": "ring:8", "inline_machine": {
  "network": {"torus": {"dims": [2, 2], "hop_cost": 10}},
  "node": {"levels": [{"name": "core", "count": 2, "cost": 1}]},
  "hosts": "cn[1-4]"}}
REQUEST
