"""Other systems on bench.py's workloads. bench_peers.py runs each in its own environment.

Each script prints its figures as one line of JSON. By hand, from tests/bench:

    PYTHONPATH=. PEERS_DIR/torch/bin/python peers/torch_local.py --dim 1 --batch-size 512

PaddlePaddle 1.8 holds paddle_fluid.py, and the modules that it imports, to Python 3.7.
"""
