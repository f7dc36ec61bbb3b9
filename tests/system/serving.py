"""Starts `sounder serve`, and asks it through the stock tritonclient."""
import numpy as np
import pytest

import scrape
from harness import wait_until

triton_grpc = pytest.importorskip("tritonclient.grpc")
triton_http = pytest.importorskip("tritonclient.http")
triton_utils = pytest.importorskip("tritonclient.utils")
Refusal = triton_utils.InferenceServerException


def as_tensor(values):
    """Strings become BYTES."""
    array = np.asarray(values)
    return np.array(values, dtype=object) if array.dtype.kind in "SU" else array


def inputs_of(columns, api=triton_grpc):
    """From a dict of each column's values."""
    inputs = []
    for name, values in columns.items():
        array = as_tensor(values)
        inputs.append(api.InferInput(name, array.shape,
                                     triton_utils.np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    return inputs


class Server:
    """It is listening once this returns, but may not be ready."""

    def __init__(self, shop, source, *flags, **popen):
        self.grpc_port, self.http_port, self.metrics_port = (shop.free_port() for _ in range(3))
        self.grpc_address = f"127.0.0.1:{self.grpc_port}"
        self.http_address = f"127.0.0.1:{self.http_port}"
        self.process = shop.start(
            "sounder", "serve", "--from", source, "--listen", self.grpc_address,
            "--http-listen", self.http_address,
            "--metrics-listen", f"127.0.0.1:{self.metrics_port}", *flags, **popen)
        self.process.await_log("scoring as model")
        self.grpc = triton_grpc.InferenceServerClient(self.grpc_address)

    def metrics(self):
        return scrape.metrics(self.metrics_port)

    def errors(self, kind):
        return self.metrics()[f'sounder_serve_errors_total{{kind="{kind}"}}']

    def await_metric(self, name, condition):
        def holds():
            assert self.process.popen.poll() is None, self.process.log
            value = self.metrics().get(name)
            return value is not None and condition(value)
        wait_until(holds, lambda: f"{name} in {self.metrics()}:\n{self.process.log}")
        return self

    def await_ready(self):
        return self.await_metric("sounder_serve_ready", bool)

    def await_version(self, number):
        return self.await_metric("sounder_serve_model_version", lambda served: served == number)

    def infer(self, columns, model="sounder", **options):
        return self.grpc.infer(model, inputs_of(columns), **options)

    def score(self, columns, output="probability", **options):
        return self.infer(columns, **options).as_numpy(output)
