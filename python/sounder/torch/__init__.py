"""PyTorch modules whose embeddings live on the pservers. docs/python.md is the guide."""

from ._client import StartOverError, StoppedError
from ._modules import Embedding, EmbeddingBag
from ._trainer import Trainer

__all__ = ["Embedding", "EmbeddingBag", "StartOverError", "StoppedError", "Trainer"]
