"""The sampling rule on tensors. Nothing here imports transformers."""

from .api import contrast, sample

__all__ = ["contrast", "sample"]
