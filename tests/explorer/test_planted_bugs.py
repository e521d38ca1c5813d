import pytest

from tests.explorer.planted import BUGS, prepare
from vc4rt.testing import Failure, explore, replay


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("api", "padding"), [("trio", 0), ("trio", 20), ("aio", 0), long("aio", 20)]
)
@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_shrunk_and_replayed(name, api, padding):
    scenario, options = prepare(name, fixed=False, padding=padding, api=api)
    with pytest.raises(Failure, match=BUGS[name].says) as found:
        explore(scenario, runs=200, **options)
    assert found.value.kind == BUGS[name].kind
    assert len(found.value.schedule) < 50
    with pytest.raises(Failure) as again:
        replay(scenario, found.value.schedule, **options)
    assert again.value.args == found.value.args


@pytest.mark.parametrize(
    ("api", "runs", "padding"),
    [
        ("trio", 30, 0),
        ("aio", 10, 0),
        *(long(api, 1000, padding) for api in ("trio", "aio") for padding in (0, 20)),
    ],
)
@pytest.mark.parametrize("name", BUGS)
def test_its_corrected_twin_passes(name, api, runs, padding):
    scenario, options = prepare(name, fixed=True, padding=padding, api=api)
    assert explore(scenario, runs=runs, **options).runs == runs
