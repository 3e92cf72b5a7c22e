import pytest


@pytest.fixture
def layouts(monkeypatch):
    """The layouts that generate has started, in order."""
    from lqcd_kernels.decoding import planning  # it needs transformers 5, and some of these tests run on 4

    started, start = [], planning.start

    def recording(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(planning, "start", recording)
    return started
