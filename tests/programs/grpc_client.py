"""Sends the PlaceRequest on standard input, given as JSON, to the address in argv, and prints the reply as JSON."""
import sys

import grpc
from google.protobuf import json_format
from rankwise.v1 import placements_pb2

request = json_format.Parse(sys.stdin.read(), placements_pb2.PlaceRequest())
with grpc.insecure_channel(sys.argv[1], options=[("grpc.enable_http_proxy", 0)]) as channel:
    place = channel.unary_unary(
        "/rankwise.v1.Placements/Place",
        request_serializer=placements_pb2.PlaceRequest.SerializeToString,
        response_deserializer=placements_pb2.Placement.FromString,
    )
    print(json_format.MessageToJson(place(request, timeout=60), preserving_proto_field_name=True))
