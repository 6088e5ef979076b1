"""./bootstrap, in a copy of its own and with fake interpreters, so that nothing is installed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.runs import ROOT

# It logs its calls. As pip, it can install torch only under Python 3.14.
FAKE = """#!/bin/sh
version={version}
name=$(basename "$0")
[ "$1" = -c ] && echo $version && exit
[ "$1" = show ] && exec test -e .venv/torch
echo "$name $version $*" >> calls
if [ "$2" = venv ]; then
    case "$*" in *--clear*) rm -rf .venv ;; esac
    mkdir -p .venv/bin && cp "$0" .venv/bin/python && cp "$0" .venv/bin/pip
elif [ "$name" = pip ]; then
    [ $version = 3.14 ] && touch .venv/torch
fi
"""


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("bootstrap", ".python-version", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, name)
    for version in ("3.13", "3.14", "3.99"):
        Path(f"python{version}").write_text(FAKE.format(version=version))
        Path(f"python{version}").chmod(0o755)


def bootstrap(version, **variables):
    Path("calls").write_text("")
    env = {"PATH": os.environ["PATH"], "PYTHON": f"./python{version}", **variables}
    words = ["./bootstrap", "train", "--env_kwargs", "{g: 9}"]
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    return done.returncode, done.stderr, Path("calls").read_text().splitlines()


@pytest.mark.parametrize(("version", "found"), [("3.13", "is 3.13"), ("-missing", "is not there")])
def test_an_unusable_python_is_named_and_nothing_is_made(version, found):
    status, said, calls = bootstrap(version)
    assert (status, calls) == (2, [])
    assert "needs Python 3.14 or later" in said
    assert found in said
    assert not Path(".venv").exists()


@pytest.mark.parametrize("version", ["3.13", "3.99"])
def test_a_venv_that_a_failed_try_left_is_made_again(version):
    subprocess.run([f"./python{version}", "-m", "venv", ".venv"], check=True)
    assert bootstrap(version)[0] != 0
    status, said, calls = bootstrap("3.14")
    assert (status, said) == (0, "")
    assert calls[-1] == "python 3.14 run.py --env_kwargs {g: 9}"


def test_a_working_venv_is_kept_whatever_python_is_named():
    bootstrap("3.14")
    Path(".venv/mine").touch()
    assert bootstrap("3.14")[:2] == (0, "")
    status, said, _ = bootstrap("3.99")
    assert status == 0
    assert "PYTHON has no effect" in said
    assert Path(".venv/mine").exists()


def test_torch_alone_comes_from_the_index_that_is_named():
    _, torch, others, _ = bootstrap("3.14", TORCH_INDEX_URL="file:///wheels/cpu")[2]
    assert "--index-url file:///wheels/cpu torch==" in torch
    assert "--index-url" not in others
    assert "--index-url" not in " ".join(bootstrap("3.14")[2])


def test_with_no_python_named_the_projects_version_is_used():
    path = f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"
    status, _, calls = bootstrap("", PYTHON="", PATH=path)
    assert (status, calls[0]) == (0, "python3.14 3.14 -m venv --clear .venv")
