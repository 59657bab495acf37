"""Installs will as users do, outside the checkout, and runs the jobs of jobs.py there.

    python .ci/package.py

One environment gets the newest dependencies, by pip from a git URL. Another gets the lowest that
pyproject.toml allows, from a wheel. It needs git and uv.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_MEGABYTES = 400
TESTS_OF_LIBRARIES = [
    "checkpoints/test_hub.py",
    "data/test_images.py",
    "data/test_pixels.py",
    "data/test_recordings.py",
    "data/test_sound_files.py",
    "data/test_table_formats.py",
    "export/test_files.py",
    "reports/test_report.py",
    "search/test_search.py",
]
"""They reach the dependencies that the jobs do not."""
ORACLES = ["odfpy", "onnxruntime"]


def run(folder, *command):
    env = os.environ | {
        "PYTHONPATH": "",
        "PYTHONDONTWRITEBYTECODE": "",
        "WILL_CACHE_DIR": str(folder / "cache"),
    }
    subprocess.run(command, cwd=folder, env=env, check=True)


def uv(folder, *arguments):
    run(folder, "uv", "--quiet", *arguments, "--python", folder)


def jobs(folder, *names):
    run(folder, "bin/will", "--version")
    run(folder, "bin/python", ROOT / ".ci" / "jobs.py", *names)


def newest_from_git(folder):
    # A repository of its own, so that changes which are not committed yet are tested too.
    git = ["git", f"--git-dir={folder / 'will.git'}", f"--work-tree={ROOT}"]
    run(folder, "git", "init", "--quiet", "--bare", "will.git")
    run(folder, *git, "add", "--all")
    run(folder, *git, "-c", "user.name=CI", "-c", "user.email=", "commit", "--quiet", "-m", "All")
    venv.create(folder, with_pip=True)
    run(folder, "bin/pip", "install", "--quiet", f"git+{(folder / 'will.git').as_uri()}")
    megabytes = sum(file.stat().st_size for file in (folder / "lib").rglob("*")) / 1e6
    print(f"the plain install takes {megabytes:.0f} MB", flush=True)
    if megabytes >= MOST_MEGABYTES:
        sys.exit(f"the plain install must stay under {MOST_MEGABYTES} MB")
    jobs(folder, "net", "photos", "table", "text", "forecast", "masks")
    run(folder, "bin/pip", "install", "--quiet", "will-nn[audio]")  # as will's own message says
    jobs(folder, "audio")


def lowest_from_wheel(folder):
    venv.create(folder)
    lowest = [
        "--resolution=lowest-direct",
        "--only-binary=:all:",
        "--extra=all",
        "-o",
        "lowest.txt",
    ]
    uv(folder, "pip", "compile", ROOT / "pyproject.toml", *lowest)
    uv(folder, "build", ROOT, "--out-dir", "dist")  # by way of the sdist
    [wheel] = folder.glob("dist/*.whl")
    uv(folder, "pip", "install", "--constraints=lowest.txt", f"{wheel}[test]", *ORACLES)
    jobs(folder)
    run(folder, "bin/hf", "auth", "login", "--help")  # will's advice for a gated model
    tests = [ROOT / "tests" / each for each in TESTS_OF_LIBRARIES]
    run(folder, "bin/pytest", "-q", "-n", "2", "-o", "pythonpath=tests", *tests)


if __name__ == "__main__":
    for check in (newest_from_git, lowest_from_wheel):
        with tempfile.TemporaryDirectory() as name:
            check(Path(name))
