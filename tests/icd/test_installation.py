import shutil
from importlib.util import find_spec

import pytest

from vc4rt.cli import main
from vc4rt.icd import installation, library


@pytest.fixture(autouse=True)
def _no_other_installation(monkeypatch, tmp_path):
    monkeypatch.setattr(installation, "SYSTEM_FOLDER", tmp_path / "system")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    monkeypatch.chdir(tmp_path)


def verdict():
    (finding,) = installation.diagnose()
    return f"{finding.level}: {finding.message}"


def test_install_check_and_uninstall(capsys, monkeypatch):
    folder = installation.default_folder()
    assert verdict().startswith("warning: not installed")
    assert main(["icd", "install"]) == 0
    assert f"OCL_ICD_VENDORS={folder}" in capsys.readouterr().out
    assert "the loader does not look there" in verdict()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(folder / "vc4rt.icd"))
    assert verdict().startswith("ok")
    (folder / "other.icd").touch()
    assert main(["icd", "uninstall"]) == main(["icd", "uninstall"]) == 0
    assert [path.name for path in folder.iterdir()] == ["other.icd"]
    assert "is not installed" in capsys.readouterr().out


def test_a_library_from_another_version_or_none_at_all_is_a_problem(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "fingerprint", lambda: "earlier")
    assert main(["icd", "install", "--dir", "system"]) == 0
    assert verdict().startswith("problem") and "from another vc4rt" in verdict()
    (tmp_path / "system" / "libvc4rt-icd.so").unlink()
    assert "No such file" in verdict()


def test_a_python_that_is_gone_is_named(require, run, monkeypatch, tmp_path):
    require("clinfo")
    require("cc")
    monkeypatch.setattr("sys.executable", str(tmp_path / "removed" / "python"))
    ended = run("clinfo", "-l", OCL_ICD_VENDORS=str(installation.install(tmp_path)))
    assert "its Python is gone" in ended.stderr and ended.stdout == ""


def test_missing_tools_are_named_and_nothing_is_written(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    assert main(["icd", "install", "--dir", "new"]) == 1
    assert "needs a C compiler" in capsys.readouterr().err
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    assert main(["icd", "install", "--dir", "new"]) == 1
    assert "python3-dev" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


@pytest.mark.long
def test_zig_builds_it_where_there_is_no_cc(compile_c, require, run, monkeypatch, tmp_path):
    require(present=bool(find_spec("ziglang")), what="ziglang")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    folder, host = str(installation.install(tmp_path)), compile_c("tests/icd/host.c")
    assert run(host, "exit_in_flight", OCL_ICD_VENDORS=folder).stderr == ""


@pytest.mark.usefixtures("sigchld_ignored")
def test_the_c_compilers_message_is_kept_where_sigchld_is_ignored(capsys, monkeypatch):
    monkeypatch.setattr(library, "_entries", lambda: "#error no entries")
    assert main(["icd", "install", "--dir", "new"]) == 1
    assert "no entries" in capsys.readouterr().err
