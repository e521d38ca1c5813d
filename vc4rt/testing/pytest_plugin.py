"""The pytest plugin. Every pytest run loads it, so the rest of vc4rt is imported only on use."""

from __future__ import annotations

import inspect
import os
import shlex
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import AbstractAsyncContextManager
from types import ModuleType
from typing import TYPE_CHECKING, Any, Final, NoReturn

import pytest

if TYPE_CHECKING:
    from vc4rt.api.context import Context
    from vc4rt.testing.apis import Api
    from vc4rt.testing.leaks import LeakCheck

_MARKER, _CHECK_MARKER, _FIXTURE = "vc4rt_explore", "vc4rt_check", "vc4rt_context"

_BODY = pytest.StashKey[Callable[..., Any]]()
_LEAK_CHECK: pytest.StashKey[LeakCheck] = pytest.StashKey()
_IN_TEST = pytest.StashKey[bool]()
_CHECK_AT_TEARDOWN = pytest.StashKey[bool]()
_LOOP_SCOPES: Final = ("function", "class", "module", "package", "session")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vc4rt", f"tests that take {_FIXTURE}")
    group.addoption("--vc4rt-seed", type=int, metavar="N", help="explore from this seed")
    group.addoption("--vc4rt-runs", type=int, metavar="N", help="try this many schedules")
    group.addoption("--vc4rt-replay", metavar="SCHEDULE", help="run this one schedule")
    group.addoption("--vc4rt-check", action="store_true", help="open each context in check mode")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_MARKER}(**options): run this test on many schedules, each with a new "
        f"{_FIXTURE}. The options are those of vc4rt.testing.explore.",
    )
    config.addinivalue_line("markers", f"{_CHECK_MARKER}: open {_FIXTURE} in check mode.")
    if config.pluginmanager.has_plugin("asyncio"):
        config.pluginmanager.register(_asyncio_fixtures(), "vc4rt-asyncio")


@pytest.fixture
def vc4rt_context(request: pytest.FixtureRequest) -> object:
    """An open context, of the API that suits the test. It must leak no object and no map."""
    item = request.node
    if item.get_closest_marker(_MARKER):
        return _NoContextYet()
    if (api := _api(item, request.function)) is None:
        message = (
            f"in an async test, {_FIXTURE} needs pytest-trio, pytest-asyncio or anyio to run it, "
            f"or the mark {_MARKER}"
        )
        pytest.fail(message, pytrace=False)
    if api == "sync":
        name = "_vc4rt_sync_context"
    elif "anyio_backend" in request.fixturenames:
        name = "_vc4rt_anyio_context"
    elif api == "aio":
        default = request.config.getini("asyncio_default_test_loop_scope")
        scope = item.get_closest_marker("asyncio").kwargs.get("loop_scope") or default
        name = f"_vc4rt_{scope}_loop_context"
    else:
        name = "_vc4rt_trio_context"
    return request.getfixturevalue(name)


def _api(item: pytest.Function, body: object) -> Api | None:
    """The API for a test, by what runs it."""
    if not inspect.iscoroutinefunction(body):
        return "sync"
    if "anyio_backend" in item.fixturenames:
        backend = item._request.getfixturevalue("anyio_backend")
        return "trio" if "trio" in (backend, backend[0]) else "aio"  # a name, perhaps with options
    if item.get_closest_marker("asyncio"):
        return "aio"
    return "trio" if item.get_closest_marker("trio") else None


@pytest.fixture
def _vc4rt_options(request: pytest.FixtureRequest) -> Iterator[dict[str, Any]]:
    """For `open_context`. Its teardown comes after the context's."""
    import trio

    from vc4rt.testing.leaks import LeakCheck

    def in_fixture() -> bool:
        """Pytest keeps what a fixture returns, so that is no leak of the test's."""
        task = trio.lowlevel.current_task()  # pytest-trio runs its fixtures as part of the test
        return not stash.get(_IN_TEST, False) or task.name.startswith("<fixture ")

    stash = request.node.stash
    check = stash[_LEAK_CHECK] = LeakCheck(excused=in_fixture)
    yield {"plugins": [check], **_check_option(request.node)}
    if stash.get(_CHECK_AT_TEARDOWN, False):
        _fail_on_leak(check)


def _check_option(item: pytest.Item) -> dict[str, bool]:
    wanted = item.config.getoption("vc4rt_check") or item.get_closest_marker(_CHECK_MARKER)
    return {"check": True} if wanted else {}


@pytest.fixture
async def _vc4rt_trio_context(_vc4rt_options: dict[str, Any]) -> AsyncIterator[object]:
    async with _open("trio", _vc4rt_options) as context:
        yield context


@pytest.fixture
def _vc4rt_sync_context(
    request: pytest.FixtureRequest, _vc4rt_options: dict[str, Any]
) -> Iterator[object]:
    from vc4rt import sync

    request.node.stash[_CHECK_AT_TEARDOWN] = False  # until the test has passed
    with sync.open_context(**_vc4rt_options) as context:
        yield context


@pytest.fixture
async def _vc4rt_anyio_context(
    request: pytest.FixtureRequest, _vc4rt_options: dict[str, Any]
) -> AsyncIterator[object]:
    request.node.stash[_CHECK_AT_TEARDOWN] = False
    async with _open(_api(request.node, request.function), _vc4rt_options) as context:
        yield context


def _asyncio_fixtures() -> ModuleType:
    """One for each loop that a test may run on, since callbacks go to the loop that opened it."""
    import pytest_asyncio

    plugin = ModuleType("vc4rt_asyncio_fixtures")
    for scope in _LOOP_SCOPES:

        async def context(
            request: pytest.FixtureRequest, _vc4rt_options: dict[str, Any]
        ) -> AsyncIterator[object]:
            request.node.stash[_CHECK_AT_TEARDOWN] = False
            async with _open("aio", _vc4rt_options) as opened:
                yield opened

        name = f"_vc4rt_{scope}_loop_context"
        setattr(plugin, name, pytest_asyncio.fixture(context, loop_scope=scope, name=name))
    return plugin


def _open(api: Api | None, options: dict[str, Any]) -> AbstractAsyncContextManager[object]:
    import vc4rt

    if api == "aio":
        return vc4rt.aio.open_context(**options)
    return vc4rt.open_context(**options)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if isinstance(item, pytest.Function) and item.get_closest_marker(_MARKER):
        item.stash.setdefault(_BODY, item.obj)  # before pytest-trio wraps it


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    item.stash[_IN_TEST] = True
    try:
        yield  # a failure comes out here, and its traceback would make everything look leaked
    finally:
        item.stash[_IN_TEST] = False
    if _CHECK_AT_TEARDOWN in item.stash:
        item.stash[_CHECK_AT_TEARDOWN] = True
    elif check := item.stash.get(_LEAK_CHECK, None):  # pytest-trio has closed the context by now
        _fail_on_leak(check)


def _fail_on_leak(check: LeakCheck) -> None:
    if leak := check.finding():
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
    if _FIXTURE not in names:
        pytest.fail(f"a {_MARKER} test must take {_FIXTURE}", pytrace=False)
    fixtures = {name: item.funcargs[name] for name in names if name in item.funcargs}
    for name, value in item.funcargs.items():
        if type(value).__name__ == "TrioFixture" and name in names:
            message = f"a {_MARKER} test runs many times, so it cannot use the async fixture {name}"
            pytest.fail(message, pytrace=False)
    return lambda context: body(**fixtures | {_FIXTURE: context})


def _options(item: pytest.Function) -> dict[str, Any]:
    """The command line overrides the test's mark, and that its class's or module's."""
    options: dict[str, Any] = {"api": _api(item, item.stash[_BODY]) or "trio"}
    for mark in reversed(list(item.iter_markers(_MARKER))):
        if mark.args:
            pytest.fail(f"{_MARKER} takes keywords only, such as runs=200", pytrace=False)
        options |= mark.kwargs
    for name in ("seed", "runs"):
        if (value := item.config.getoption(f"vc4rt_{name}")) is not None:
            options[name] = value
    return options | _check_option(item)


class _NoContextYet:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"each run of a {_MARKER} test has a new context, so no fixture can use it; "
            "make the object in the test, or in a function that it calls"
        )
