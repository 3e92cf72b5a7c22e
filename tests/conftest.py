import os

import hypothesis
import pytest
import torch

HAS_GPU = torch.cuda.is_available()

# Triton reads this when it is first imported.
if not HAS_GPU:
    os.environ.setdefault("TRITON_INTERPRET", "1")

# Workers that each take every core only get in each other's way.
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")
