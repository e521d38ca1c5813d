"""The samples in the README and the docs run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README, INDEX = ROOT / "README.md", ROOT / "docs/README.md"
TOPICS = sorted(ROOT.glob("docs/*/*.md"))
TUTORIAL = ROOT / "docs/getting-started/tutorial.md"
PAGES = [README, INDEX, *TOPICS]


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if samples(p) and p != TUTORIAL], ids=lambda page: page.name
)
def test_the_samples_of_a_page_run_as_one_script(page, tmp_path):
    script = tmp_path / "samples.py"
    script.write_text("\n\n".join(samples(page)), encoding="utf-8")
    ran = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_the_tutorial_works_and_its_tuning_pays(tmp_path):
    """Its kernels are saved and its commands run, and then its Python runs as one script."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text(encoding="utf-8"), re.M | re.S)
    for source in (text for language, text in blocks if language == "c"):
        (tmp_path / source.split()[1]).write_text(source, encoding="utf-8")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(*command):
        ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout + ran.stderr

    *on_the_computer, on_the_pi = samples(TUTORIAL)
    assert "line 4" in run(sys.executable, "-c", "\n".join(on_the_computer))
    said = [run("sh", "-ec", text) for language, text in blocks if language == "sh"]
    run(sys.executable, "-c", "\n".join([*on_the_computer, on_the_pi]))
    before, after = (text for text in said if "est. ms" in text)
    assert "emulated built-in" in before.partition("est. ms")[2].splitlines()[1]
    slow, fast = (float(re.search(r"a Pi: ([\d.]+) ms", text)[1]) for text in (before, after))
    assert fast < slow / 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("contents", [README, INDEX], ids=["readme", "index"])
def test_every_page_is_listed(contents):
    text = contents.read_text(encoding="utf-8")
    paths = [page.relative_to(contents.parent) for page in TOPICS]
    assert paths and [path for path in paths if f"({path})" not in text] == []
