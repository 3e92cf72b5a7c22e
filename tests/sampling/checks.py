import numpy as np
import pytest
import torch

from tests.sampling import oracle


def assert_matches_oracle(backend, neutral, leading, seed=7, offset=3, **options):
    """Same token and log-probability in every row. Options are numbers or per-row tensors."""
    tokens, logprobs = backend.sample(neutral, leading, seed=seed, offset=offset, return_logprobs=True, **options)
    for row in range(len(neutral)):

        def at(value, row=row):
            return value[row].item() if isinstance(value, torch.Tensor) else value

        expected = oracle.logprobs(neutral[row], leading[row], **{name: at(value) for name, value in options.items()})
        token = oracle.draw(expected, at(seed), at(offset), stream=0 if isinstance(seed, torch.Tensor) else row)
        assert tokens[row] == token, f"row {row}"
        assert logprobs[row].item() == pytest.approx(expected[token], abs=2e-4), f"row {row}"


def assert_contrast_matches_oracle(backend, neutral, leading, **options):
    z = backend.contrast(neutral, leading, **options)
    expected = np.stack([oracle.contrast(*pair, **options) for pair in zip(neutral, leading, strict=True)])
    assert z.dtype == torch.float32
    np.testing.assert_array_equal(z.isfinite(), np.isfinite(expected))
    np.testing.assert_allclose(z, expected, rtol=1e-6, atol=1e-5)
