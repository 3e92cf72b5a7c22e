import pytest

from lqcd_kernels.decoding import planning


@pytest.fixture
def layouts(monkeypatch):
    """The layouts that generate has started, in order."""
    started, start = [], planning.start

    def recording(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(planning, "start", recording)
    return started
