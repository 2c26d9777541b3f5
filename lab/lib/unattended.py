"""Agents in the background, and getting back to one of many."""

import json
import os
import pty
import signal
import sys
import time
from functools import partial
from pathlib import Path

from measure import APPLY, MARK, docker_run, enter_project, interleave, kept_sandbox, ratio_row, run, whole

SANDBOXES = 50
LINES = 10_000
VERDICTS = 20_000
AGENT = f"seq {LINES}; touch \"$0\"; curl -s refused.test; echo '{MARK}'; exec sleep infinity"


def to_screen(name: str) -> float:
    """Milliseconds from the start of `hole attach` until it shows the agent's screen."""
    start, seen = time.perf_counter(), b""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp("hole", ["hole", "attach", name])
    while MARK.encode() not in seen:
        seen += os.read(terminal, 4096)
    elapsed = time.perf_counter() - start
    os.kill(pid, signal.SIGHUP)
    os.waitpid(pid, 0)
    os.close(terminal)
    return elapsed * 1000


def until_it_returns(*flags: str) -> float:
    try:
        return whole(*APPLY, "--name", "one", *flags)
    finally:
        run("hole", "stop", "one", "--rm")


def background(samples: int) -> None:
    enter_project("background", {})
    ours, foreground = interleave(
        samples,
        partial(until_it_returns, "--background", "--", "sleep", "infinity"),
        partial(until_it_returns, "--", "true"),
    )
    ratio_row("`hole apply --background`, until it returns", ours, "a start that runs `true`", foreground, 1)


def fill_records() -> None:
    """Gives each sandbox the record of a busy night."""
    verdict = {"format": 1, "verdict": "allowed", "protocol": "tcp", "port": 443, "entry": "*.example.com"}
    night = (
        {**verdict, "time": f"2999-01-01T{number * 8 // VERDICTS:02}:00:00Z", "name": f"h{number % 20}.example.com"}
        for number in range(VERDICTS)
    )
    text = "".join(json.dumps(it) + "\n" for it in night)
    for folder in Path(os.environ["HOLE_HOME"], "logs").glob("*/*task-*"):
        # The gateway's own file stays, as the newer one.
        (folder / "previous.jsonl").write_text(text)


def many(samples: int) -> None:
    """Every other one has a clone. Each agent has changed a file and been refused a host, and is still at work."""
    enter_project("many", {})
    run("sh", "-ec", "git init -q; git add -A; git -c user.name=Lab -c user.email=lab@example.com commit -qm first")
    with kept_sandbox() as image:
        pass
    names = [f"task-{number:02}" for number in range(SANDBOXES)]
    try:
        for number, name in enumerate(names):
            run(*APPLY, "--name", name, *["--clone"] * (number % 2), "--background", "--", "bash", "-c", AGENT, name)
        start = time.perf_counter()
        while not all(it["refused"] and it["filesChanged"] for it in json.loads(run("hole", "list", "--json"))):
            if time.perf_counter() - start > 120:
                sys.exit("the agents have not got to work")
            time.sleep(1)
        rows = {
            "`hole attach`, to the screen": partial(to_screen, names[0]),
            f"`hole output`, {LINES:,} lines": partial(whole, "hole", "output", names[0]),
            "`hole list`": partial(whole, "hole", "list"),
        }
        plain, *ours = interleave(samples, docker_run(image), *rows.values())
        fill_records()
        # Each keeper reads on twice a minute. Only the first list counts, since it would do that for the next.
        time.sleep(35)
        first = whole("hole", "list")
    finally:
        run("hole", "destroy", ".", "--yes", "--force")
    for what, elapsed in zip(rows, ours, strict=True):
        ratio_row(f"{what}, with {SANDBOXES} sandboxes", elapsed, "`docker run`", plain, 1)
    ratio_row(f"the same, with {VERDICTS:,} verdicts in each", first, "`docker run`", plain, 1)
