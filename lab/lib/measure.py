"""How lab/bench takes and prints its measurements."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

Measure = Callable[[], float]

WORK = Path.cwd()
MARK = "<output>"
APPLY = ["hole", "apply", "shell", "--trust-project"]
OWN = f"--filter=label=hole.home={os.environ['HOLE_HOME']}"
NO_AGENTS: dict[str, list[str]] = {"enabledAgents": []}
MEBIBYTES = {"B": 2**-20, "KiB": 2**-10, "MiB": 1.0, "GiB": 2.0**10}


def run(*words: str) -> str:
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def whole(*words: str) -> float:
    """Milliseconds that a command takes."""
    start = time.perf_counter()
    subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1000


def to_first_output(*words: str) -> float:
    """Milliseconds until the echo that a command is given is heard."""
    start, command = time.perf_counter(), [*words, "echo", MARK]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout
        heard = any(MARK.encode() in line for line in process.stdout)
        elapsed = time.perf_counter() - start
        errors = process.communicate()[1]
    if not heard:
        sys.exit(f"{' '.join(words)} failed:\n{errors.decode()}")
    return elapsed * 1000


def interleave(samples: int, *measures: Measure) -> list[float]:
    """The median of each measure. They take turns, and the first round only warms up."""
    rounds = [[measure() for measure in measures] for _ in range(samples + 1)]
    return [median(column) for column in zip(*rounds[1:], strict=True)]


def row(what: str, hole: str, baseline: str, result: str, target: str, met: bool) -> None:
    print(f"| {what} | {hole} | {baseline} | {result} | {target} | {'met' if met else '**missed**'} |", flush=True)


def ratio_row(what: str, ours: float, baseline: str, theirs: float, limit: float) -> None:
    ratio, target = ours / theirs, f"at most {limit} ×"
    row(what, f"{ours:,.1f} ms", f"{baseline}: {theirs:,.1f} ms", f"{ratio:.2f} ×", target, ratio <= limit)


def enter_project(name: str, settings: dict[str, object]) -> None:
    (WORK / name / ".hole").mkdir(parents=True, exist_ok=True)
    os.chdir(WORK / name)
    Path(".hole/settings.json").write_text(json.dumps({"container": NO_AGENTS} | settings, indent=2))


def container(service: str) -> str:
    return run("docker", "ps", "--quiet", OWN, f"--filter=label=hole.role={service}").strip()


@contextlib.contextmanager
def kept_sandbox() -> Iterator[str]:
    """Runs one for the project, and yields its agent's image."""
    run(*APPLY, "--name", "bench", "--detach")
    try:
        yield run("docker", "inspect", "--format={{.Config.Image}}", container("agent")).strip()
    finally:
        run("hole", "stop", "bench", "--rm", "--force")


def docker_run(image: str) -> Measure:
    return partial(whole, "docker", "run", "--rm", "--entrypoint=true", image)
