"""Installed outside the checkout, from a wheel and from a git URL, the package trains."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OFFLINE = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("ranvier-*-py3-none-any.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_trains(tmp_path, source):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", site, source(tmp_path))
    assert (site / "ranvier/py.typed").exists()
    (tmp_path / "t.csv").write_text(
        "x,y\n" + "".join(f"{i % 10},{i % 10 > 4}\n" for i in range(99))
    )
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import ranvier; print(ranvier.__file__)", **outside)
    assert where.startswith(str(site))
    command = shutil.which("ranvier", path=site / "bin")
    output = run(command, "train", "t.csv", "--target", "y", "--out", "m.ranvier", **outside)
    assert "Held-out error 0.00%" in output
