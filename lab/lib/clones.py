"""Making a clone of a large repository, beside git's own clone."""

import shutil
from functools import partial
from pathlib import Path

from file_view import GIT, plant
from measure import APPLY, WORK, enter_project, interleave, ratio_row, run, whole

FILES = 100_000


def with_hole(*flags: str) -> float:
    elapsed = whole(*APPLY, "--name", "bench", "--detach", "--clone", *flags)
    run("hole", "stop", "bench", "--rm", "--force")
    return elapsed


def with_git() -> float:
    elapsed = whole("git", "clone", "--quiet", "--no-local", ".", str(WORK / "cloned"))
    shutil.rmtree(WORK / "cloned")
    return elapsed


def clones(samples: int) -> None:
    enter_project("clones", {})
    if not Path(".git").exists():
        plant(Path("."), FILES)
        run("sh", "-ec", f"git init -q; git add -A; {GIT} commit -qm first; git repack -adq")
        for file in Path("part0/package0").glob("*/file0.js"):
            file.write_text("uncommitted\n")
    measures = with_hole, partial(with_hole, "--with-changes"), with_git
    plain, with_changes, baseline = interleave(min(samples, 5), *measures)
    ratio_row(f"`--clone` of {FILES:,} files, until it is ready", plain, "`git clone --no-local`", baseline, 1.5)
    ratio_row("The same `--with-changes`", with_changes, "the same", baseline, 1.5)
