"""Gathers each benchmark's figures; at the end prints their tables, saves them and draws the plot."""

import signal

import pytest

from bench import records, tables

_ROWS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
    parser.addoption("--rehearse", action="store_true", help="run at toy sizes to try the code, and save nothing")
    parser.addoption("--headline", action="store_true", help="only the sampler's cases that have targets")
    parser.addoption("--no-save", action="store_true", help="print the tables only")


@pytest.fixture(scope="session")
def rehearsing(pytestconfig):
    return pytestconfig.getoption("--rehearse")


@pytest.fixture
def record(pytestconfig):
    """record(section, case, figures) adds figures to the row of a case."""

    def add(section, case, figures):
        rows = pytestconfig.stash.setdefault(_ROWS, {}).setdefault(section, {})
        rows.setdefault(tuple(case.values()), dict(case)).update(figures)

    return add


def pytest_terminal_summary(terminalreporter, config):
    for section, rows in config.stash.get(_ROWS, {}).items():
        rehearsal = config.getoption("--rehearse")
        terminalreporter.section(section + " (a rehearsal at toy sizes: these are not results)" * rehearsal)
        terminalreporter.line(tables.render(section, list(rows.values())))
        if not (rehearsal or config.getoption("--no-save")):
            path = records.save(section, list(rows.values()))
            terminalreporter.line(f"saved {path}")
            if section == "sampler":
                from bench import plot

                terminalreporter.line(f"drew {plot.draw(path)}")
