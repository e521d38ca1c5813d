"""The pytest plugin. Every pytest run loads it, so the rest of vc4rt is imported only on use."""

from __future__ import annotations

import inspect
import os
import shlex
from collections.abc import AsyncIterator, Callable, Generator
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

if TYPE_CHECKING:
    from vc4rt.api.context import Context
    from vc4rt.testing.leaks import LeakCheck

_MARKER, _FIXTURE = "vc4rt_explore", "vc4rt_context"

_BODY = pytest.StashKey[Callable[..., Any]]()
_LEAK_CHECK: pytest.StashKey[LeakCheck] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vc4rt", f"tests that are marked {_MARKER}")
    group.addoption("--vc4rt-seed", type=int, metavar="N", help="explore from this seed")
    group.addoption("--vc4rt-runs", type=int, metavar="N", help="try this many schedules")
    group.addoption("--vc4rt-replay", metavar="SCHEDULE", help="run this one schedule")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_MARKER}(**options): run this async test on many schedules, each with a new "
        f"{_FIXTURE}. The options are those of vc4rt.testing.explore.",
    )


@pytest.fixture
def vc4rt_context(request: pytest.FixtureRequest) -> object:
    """An open vc4rt context. The test fails if it leaks an object or a map."""
    if request.node.get_closest_marker(_MARKER):
        return _NoContextYet()
    if not request.node.get_closest_marker("trio"):
        message = f"{_FIXTURE} needs an async test that pytest-trio runs, or the mark {_MARKER}"
        pytest.fail(message, pytrace=False)
    return request.getfixturevalue("_vc4rt_open_context")


@pytest.fixture
async def _vc4rt_open_context(request: pytest.FixtureRequest) -> AsyncIterator[Context]:
    import trio

    from vc4rt.api.context import open_context
    from vc4rt.testing.leaks import LeakCheck

    def in_fixture() -> bool:
        """Pytest keeps what a fixture returns, so that is no leak of the test's."""
        return trio.lowlevel.current_task().name.startswith("<fixture ")

    check = request.node.stash[_LEAK_CHECK] = LeakCheck(excused=in_fixture)
    async with open_context(plugins=[check]) as context:
        yield context


def pytest_runtest_setup(item: pytest.Item) -> None:
    if isinstance(item, pytest.Function) and item.get_closest_marker(_MARKER):
        item.stash.setdefault(_BODY, item.obj)  # before pytest-trio wraps it


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    yield  # a failure comes out here, and its traceback would make everything look leaked
    if (check := item.stash.get(_LEAK_CHECK, None)) and (leak := check.finding()):
        pytest.fail(f"leak: {leak.message}", pytrace=False)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    __tracebackhide__ = True
    if _BODY not in pyfuncitem.stash:
        return None
    from vc4rt import testing

    scenario, options = _scenario(pyfuncitem), _options(pyfuncitem)
    try:
        if (schedule := pyfuncitem.config.getoption("vc4rt_replay")) is not None:
            testing.replay(scenario, schedule, **options)
            return True
        done = testing.explore(scenario, **options)
    except testing.Failure as failure:
        file = os.path.relpath(pyfuncitem.path, pyfuncitem.config.invocation_params.dir)
        test = shlex.quote(f"{file}::{pyfuncitem.nodeid.partition('::')[2]}")
        failure.add_note(f"Replay: pytest {test} --vc4rt-replay={failure.schedule}")
        raise
    if options.get("strategy") == "exhaustive" and not done.finished:
        message = f"the exhaustive search stopped unfinished, after {done.runs} runs"
        pyfuncitem.warn(pytest.PytestWarning(message))
    return True


def _scenario(item: pytest.Function) -> Callable[[Context], Any]:
    body = item.stash[_BODY]
    names = inspect.signature(body).parameters
    if not inspect.iscoroutinefunction(body) or _FIXTURE not in names:
        pytest.fail(f"a {_MARKER} test must be async, and take {_FIXTURE}", pytrace=False)
    fixtures = {name: item.funcargs[name] for name in names if name in item.funcargs}
    for name, value in item.funcargs.items():
        if type(value).__name__ == "TrioFixture" and name in names:
            message = f"a {_MARKER} test runs many times, so it cannot use the async fixture {name}"
            pytest.fail(message, pytrace=False)
    return lambda context: body(**fixtures | {_FIXTURE: context})


def _options(item: pytest.Function) -> dict[str, Any]:
    """The command line overrides the test's mark, and that its class's or module's."""
    options: dict[str, Any] = {}
    for mark in reversed(list(item.iter_markers(_MARKER))):
        if mark.args:
            pytest.fail(f"{_MARKER} takes keywords only, such as runs=200", pytrace=False)
        options |= mark.kwargs
    for name in ("seed", "runs"):
        if (value := item.config.getoption(f"vc4rt_{name}")) is not None:
            options[name] = value
    return options


class _NoContextYet:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"each run of a {_MARKER} test has a new context, so no fixture can use it; "
            "make the object in the test, or in a function that it calls"
        )
