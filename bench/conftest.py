import platform

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--rounds", type=int, default=9, help="timed rounds of each benchmark")
    parser.addoption("--time-only", action="store_true", help="do not count allocations")


@pytest.hookimpl(tryfirst=True)
def pytest_benchmark_generate_machine_info() -> dict[str, str]:
    """The plug-in's own description takes a second to collect, and holds the host's name."""
    return {"machine": platform.machine(), "python_version": platform.python_version()}
