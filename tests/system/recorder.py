"""A gRPC relay in front of a pserver. It records each request, and can hold the pushes up."""
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import sounder_pb2 as pb

from harness import DEADLINE_S

EXCHANGE = "/sounder.Parameters/Exchange"


class Recorder(grpc.GenericRpcHandler):
    def __init__(self, target):
        self.requests = []
        self.open = threading.Event()
        self.open.set()
        self.channel = grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)])
        self.server = grpc.server(ThreadPoolExecutor(64), [self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def close(self):
        self.open.set()
        self.server.stop(0).wait()
        self.channel.close()

    @property
    def pushes(self):
        return [request.push for request in self.requests if request.HasField("push")]

    @property
    def batches(self):
        """How many batches each push has merged."""
        return [push.scaling.batches for push in self.pushes]

    def service(self, details):
        return grpc.stream_stream_rpc_method_handler(self.relay)

    def relay(self, pieces, context):
        def recorded():
            for piece in pieces:
                request = pb.Request.FromString(piece)
                self.requests.append(request)
                if request.HasField("push"):
                    self.open.wait(DEADLINE_S)
                yield piece
        replies = self.channel.stream_stream(EXCHANGE)(recorded(), wait_for_ready=True)
        context.add_callback(replies.cancel)
        return replies
