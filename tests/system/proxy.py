"""A loopback TCP proxy that loses replies: it cuts each connection instead of passing one on."""
import contextlib
import random
import select
import socket
import threading


class LossyProxy:
    def __init__(self, target_port, reply_bytes):
        """Each connection lasts for a random number of reply bytes in the range `reply_bytes`."""
        self.target = ("127.0.0.1", target_port)
        self.reply_bytes = reply_bytes
        self.random = random.Random(1)
        self.cuts = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        while True:
            try:
                client, _ = self.listener.accept()
            except OSError:
                return
            budget = self.random.randrange(*self.reply_bytes)
            threading.Thread(target=self.relay, args=(client, budget), daemon=True).start()

    def relay(self, client, budget):
        try:
            with client, socket.create_connection(self.target) as server:
                for end in client, server:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    source = select.select([client, server], [], [])[0][0]
                    data = source.recv(1 << 16)
                    budget -= len(data) if source is server else 0
                    if not data or budget < 0:
                        self.cuts += budget < 0
                        return
                    (client if source is server else server).sendall(data)
        except OSError:
            pass  # the other end has gone, or is not there yet


@contextlib.contextmanager
def behind_proxies(cluster, reply_bytes):
    """Starts the cluster's pservers, each behind a proxy."""
    real = list(cluster.endpoints)
    with contextlib.ExitStack() as stack:
        proxies = [stack.enter_context(LossyProxy(int(address.split(":")[1]), reply_bytes))
                   for address in real]
        cluster.endpoints = [proxy.address for proxy in proxies]
        for number, address in enumerate(real):
            cluster.start(f"pserver {number}", "--listen", address)
        yield proxies
