"""A policy, `hole learn`, `hole check` on many profiles, and a filtered build."""

import itertools
import json
import os
import shutil
from functools import partial
from pathlib import Path

from measure import APPLY, WORK, enter_project, interleave, ratio_row, run, whole

VERDICTS_IN_A_RUN = 20_000


def hosts(count: int) -> list[str]:
    return [f"host{number}.site.test:{1000 + number % 10}" for number in range(count)]


def policy(samples: int) -> None:
    enter_project("policy", {"network": {"allow": hosts(10_000)}})
    Path("../policy.json").write_text(json.dumps({"atMost": {"network": {"allow": hosts(10_000)}}}, indent=2))
    bound, free = interleave(
        samples, partial(whole, "hole", "plan", "--policy=../policy.json"), partial(whole, "hole", "plan")
    )
    ratio_row("`hole plan`, 10,000 entries under a policy of 10,000", bound, "without it", free, 2)

    def check(name: str) -> float:
        return whole("hole", "check", str(WORK / name))

    for count in 5, 50:
        profiles = {f"p{number}": {"network": {"allow": [f"p{number}.site.test"]}} for number in range(count)}
        enter_project(f"profiles{count}", {"network": {"allow": hosts(20_000)}, "profiles": profiles})
        run("hole", "compile")
    many, few = interleave(min(samples, 3), partial(check, "profiles50"), partial(check, "profiles5"))
    ratio_row("`hole check`, 50 profiles of 20,000 entries", many, "5 profiles", few, 10)
    for count in 5, 50:
        shutil.rmtree(WORK / f"profiles{count}")


def learn(samples: int) -> None:
    """A real verdict of a run with no filter, repeated for 2,000 hosts in 50 runs."""
    enter_project("learn", {})
    run(*APPLY, "-u", "--", "curl", "-s", "https://site.test")
    (real,) = Path(os.environ["HOLE_HOME"]).glob("logs/learn-*/verdicts-*")
    verdicts = itertools.cycle([json.loads(line) for line in (real / "current.jsonl").read_text().splitlines()])
    files = [real.with_name(f"verdicts-run{number}") / "current.jsonl" for number in range(10**6 // VERDICTS_IN_A_RUN)]
    for file in files:
        file.parent.mkdir()
        lines = (next(verdicts) | {"name": f"host{n // 10}.site.test"} for n in range(VERDICTS_IN_A_RUN))
        file.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    ours, theirs = interleave(
        min(samples, 3), partial(whole, "hole", "learn"), partial(whole, "jq", "empty", *map(str, files))
    )
    ratio_row("`hole learn`, a million verdicts", ours, "`jq empty`", theirs, 1)
    shutil.rmtree(real.parent)


def filtered_build(samples: int) -> None:
    """Each build has a base image or a hook that no cache has seen."""
    stamps = (os.urandom(8).hex() for _ in itertools.count())
    bases: dict[bool, str] = {}
    made: list[str] = []

    def build(is_filtered: bool, is_whole: bool, agents: list[str], *variables: str) -> float:
        stamp = next(stamps)
        enter_project("build", {})
        if is_whole:
            Path("Dockerfile").write_text(f"FROM ubuntu:24.04\nENV STAMP={stamp}\n")
            bases[is_filtered] = f"bench-base:{stamp}"
            made.append(bases[is_filtered])
            run("docker", "build", "--tag", bases[is_filtered], ".")
        Path("setup.sh").write_text(f"curl -fs https://site.test/{stamp}\n")
        settings: dict[str, object] = {
            "container": {"enabledAgents": agents, "baseImage": bases[is_filtered]},
            "hooks": {"setup": [{"script": "setup.sh"}]},
            "build": {"allow": ["site.test"]} if is_filtered else {},
        }
        enter_project("build", settings)
        elapsed = whole("env", *variables, "hole", "build", "--trust-project")
        made.append(run("hole", "build").strip())
        return elapsed

    samples, claude = min(samples, 3), partial(build, is_whole=True, agents=["claude"])
    classic = partial(build, False, True, ["claude"], "DOCKER_BUILDKIT=0")
    ours, theirs, alike = interleave(samples, partial(claude, True), partial(claude, False), classic)
    ratio_row("A filtered build of the whole image, with Claude Code", ours, "unfiltered", theirs, 1.2)
    ratio_row("the same", ours, "unfiltered, on the classic builder too", alike, 1.2)
    for what, is_whole in ("the same, with no agent", True), ("the same, of one changed hook", False):
        ours, theirs = interleave(samples, partial(build, True, is_whole, []), partial(build, False, is_whole, []))
        ratio_row(what, ours, "unfiltered", theirs, 1.2)
    run("docker", "rmi", *reversed(made))
