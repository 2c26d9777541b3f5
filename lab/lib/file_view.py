"""Work in the file view, beside the same work in a plain mount."""

import contextlib
import os
import random
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import (
    APPLY,
    MEBIBYTES,
    NO_AGENTS,
    OWN,
    WORK,
    enter_project,
    interleave,
    ratio_row,
    row,
    run,
    to_first_output,
)

MODES = {"view": [], "direct": ["--direct"]}
GIT = "git -c user.name=Lab -c user.email=lab@example.com -c gc.auto=0"
GIGABYTE = "bs=1M count=1000 status=none"
NODE_TEST = """const {{ test }} = require('node:test'), assert = require('node:assert')
test('{0}', () => assert(require('express')() && require('lodash/chunk')([{0}]) && require('eslint').Linter))
"""
PYTHON_TEST = """import pathlib, unittest
from code{0} import double
class Test(unittest.TestCase):
    def test(self):
        self.assertEqual([double(n) for n in range(9999)][{0}], 2 * {0})
        self.assertIn("double", pathlib.Path("code{0}.py").read_text())
"""


def plant(top: Path, count: int) -> None:
    """Files of 200 bytes to 8 kB of words, fifteen to a folder."""
    chance = random.Random(count)
    words = " ".join(f"word{chance.randrange(5000)}" + "\n" * (n % 8 == 0) for n in range(20_000))
    for number in range(count):
        folder = top / f"part{number // 7500}/package{number // 300 % 25}/module{number // 15 % 20}"
        folder.mkdir(parents=True, exist_ok=True)
        start = chance.randrange(100_000)
        (folder / f"file{number % 15}.js").write_text(words[start : start + chance.randrange(200, 8000)])


def fill_project() -> None:
    for size in 15_000, 150_000:
        plant(Path(f"tree{size}"), size)
        run("sh", "-ec", f"cd tree{size}; git init -q; git add -A; {GIT} commit -qm first; git repack -adq")
    for job in "crate", "package":
        shutil.copytree(WORK / "jobs" / job, job)
    Path("python").mkdir()
    for number in range(500):
        Path(f"python/code{number}.py").write_text("def double(n):\n    return 2 * n\n")
        Path(f"python/test_{number}.py").write_text(PYTHON_TEST.format(number))
    for number in range(10):
        Path(f"package/{number}.test.js").write_text(NODE_TEST.format(number))
    Path(".gitignore").write_text("node_modules\ntarget\n__pycache__\n")
    run("git", "init", "-q")
    os.sync()


@contextlib.contextmanager
def both_sandboxes() -> Iterator[None]:
    """They share one project, so that they meet the same disk."""
    try:
        for name, flags in MODES.items():
            run(*APPLY, "--name", name, "--detach", *flags)
            run(
                "hole",
                "exec",
                name,
                "--",
                "sh",
                "-ec",
                "cp -r package/npm-cache ~; tar -cf ~/tree.tar --exclude .git tree15000",
            )
        yield
    finally:
        run("hole", "stop", *MODES, "--rm", "--force")


def inside(name: str, before: str, job: str) -> float:
    """Milliseconds that a job takes by the sandbox's own clock."""
    script = f"{before}; start=$EPOCHREALTIME; {{ {job}; }} >/dev/null; echo $start $EPOCHREALTIME"
    start, end = map(float, run("hole", "exec", name, "--", "bash", "-ec", script).split()[-2:])
    return (end - start) * 1000


def files(samples: int) -> None:
    container = NO_AGENTS | {"stacks": ["node", "python", "rust"]}
    enter_project("files", {"container": container, "dependencies": ["ripgrep"]})
    fill_project()
    cargo, install = "cargo build --quiet --offline", "npm ci --silent --offline --no-audit --cache ~/npm-cache"
    jobs = [
        ("A clean `cargo build`", "cd crate; rm -rf target", cargo, 1.2),
        ("An incremental `cargo build`", f"cd crate; {cargo}; echo >>src/main.rs", cargo, 1.2),
        ("`npm ci`", "cd package; rm -rf node_modules", install, 2),
        ("A Node test suite", "cd package", "node --test", 1.2),
        ("A Python test suite", "cd python", "python3 -m unittest -q 2>&1", 1.2),
        ("Unpacking 15,000 files", "mkdir -p out; cd $(mktemp -dp out); sync", "tar -xf ~/tree.tar", 4),
    ]
    for size in 15_000, 150_000:
        for what, job in ("git status", "git status"), ("rg", "rg --count word4321 ."):
            jobs.append((f"Warm `{what}`, {size:,} files", f"cd tree{size}; {job} >/dev/null", job, 2))
    # Each is a new file to the view, and in the host's cache.
    # Each sandbox has its own, or the view would use up its room by saving the other's.
    new = "file=large-$(hostname -i); rm -f $file; sync"
    write, read = f"dd if=/dev/zero of=$file {GIGABYTE}", f"dd if=$file of=/dev/null {GIGABYTE}"
    streams = [
        ("Writing 1 GB", new, write),
        ("Reading 1 GB", f"{new}; {write}; sync", read),
        ("Reading 1 GB again", f"{new}; {write}; sync; {read}", read),
    ]
    only = re.compile(os.environ.get("BENCH_JOBS", ""))

    def compare(before: str, job: str) -> list[float]:
        return interleave(min(samples, 5), *(partial(inside, name, before, job) for name in MODES))

    with both_sandboxes():
        for what, before, job, limit in filter(lambda it: only.search(it[0]), jobs):
            view, direct = compare(before, job)
            ratio_row(what, view, "`--direct`", direct, limit)
        # The kernel caches no `statfs`, so this is what any FUSE server costs.
        view, direct = compare("true", "python3 -c 'import os; [os.statvfs(\".\") for _ in range(15000)]'")
        print(f"| 15,000 requests that do nothing | {view:,.1f} ms | `--direct`: {direct:,.1f} ms | | | |", flush=True)
        for what, before, job in filter(lambda it: only.search(it[0]), streams):
            view, direct = (1000 * 2**20 / 1e3 / elapsed for elapsed in compare(before, job))
            baseline, ratio = f"`--direct`: {direct:,.0f} MB/s", view / direct
            row(what, f"{view:,.0f} MB/s", baseline, f"{ratio:.2f} ×", "at least 0.6 ×", ratio >= 0.6)
        run("hole", "stop", "view")
        run(*APPLY, "--name", "view", "--", "rg", "--count", "word4321", "tree150000")
        view_container = run("docker", "ps", "--quiet", OWN, "--filter=label=hole.role=view").strip()
        status = run("docker", "exec", view_container, "sh", "-c", "cat /proc/[0-9]*/status")
        used = sum(int(amount) * MEBIBYTES["KiB"] for amount in re.findall(r"RssAnon:\s+(\d+)", status))
        row("The view's memory after reading 150,000 files", f"{used:.1f} MiB", "", "", "at most 100 MiB", used <= 100)
    shutil.rmtree(WORK / "files")


def large_start(samples: int) -> None:
    settings: dict[str, object] = {"files": {"exclude": ["**/*.pem"]}}
    for name, folders in ("few", 1), ("many", 10_000):
        enter_project(name, settings)
        for number in range(folders):
            folder = Path(f"part{number // 1000}/package{number // 20 % 50}/module{number % 20}")
            folder.mkdir(parents=True)
            for file in range(30):
                (folder / f"file{file}.{'pem' if file < 2 else 'js'}").touch()
    os.sync()
    few, many = interleave(samples, *(partial(to_first_output, *APPLY, str(WORK / it), "--") for it in ("few", "many")))
    ratio_row("A start with 300,000 files, 20,000 of them hidden", many, "30 files", few, 1.1)
