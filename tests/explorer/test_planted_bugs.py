import pytest

from tests.explorer.planted import BUGS, prepare
from vc4rt.testing import Failure, explore, replay


@pytest.mark.parametrize("padding", [0, 20])
@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_shrunk_and_replayed(name, padding):
    scenario, options = prepare(name, fixed=False, padding=padding)
    with pytest.raises(Failure, match=BUGS[name].says) as found:
        explore(scenario, runs=200, **options)
    assert found.value.kind == BUGS[name].kind
    assert len(found.value.schedule) < 50
    with pytest.raises(Failure) as again:
        replay(scenario, found.value.schedule, **options)
    assert again.value.args == found.value.args


@pytest.mark.parametrize(
    ("runs", "padding"),
    [
        (30, 0),
        pytest.param(1000, 0, marks=pytest.mark.long),
        pytest.param(1000, 20, marks=pytest.mark.long),
    ],
)
@pytest.mark.parametrize("name", BUGS)
def test_its_corrected_twin_passes(name, runs, padding):
    scenario, options = prepare(name, fixed=True, padding=padding)
    assert explore(scenario, runs=runs, **options).runs == runs
