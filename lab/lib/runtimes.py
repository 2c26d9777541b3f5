"""The agent under gVisor, beside the engine's default runtime."""

import shutil
from functools import partial
from pathlib import Path

from file_view import GIT
from measure import APPLY, NO_AGENTS, WORK, enter_project, interleave, run, to_first_output, whole

INSTALL = "rm -rf node_modules && npm ci --offline --cache npm-cache --no-audit --silent"
COMPILE = "npx tsc --noEmit --strict --lib es2022 node_modules/typescript/lib/typescript.d.ts"
RUNTIMES = {"gvisor": {"runtime": "runsc"}, "default": {}}


def start(profile: str) -> float:
    elapsed = to_first_output("hole", "apply", f"shell:{profile}", *APPLY[3:], "--scratch", "--name", "bench", "--")
    run("hole", "stop", "bench", "--rm", "--force")
    return elapsed


def compare(what: str, under_gvisor: float, usual: float) -> None:
    print(
        f"| {what} | {under_gvisor:,.1f} ms | the default runtime: {usual:,.1f} ms | {under_gvisor / usual:.2f} × | | |"
    )


def runtimes(samples: int) -> None:
    shutil.copytree(WORK / "jobs/package", WORK / "runtimes", dirs_exist_ok=True)
    profiles = {name: {"container": container} for name, container in RUNTIMES.items()}
    enter_project("runtimes", {"container": NO_AGENTS | {"stacks": ["node-runtime"]}, "profiles": profiles})
    if not Path(".git").exists():
        run("sh", "-ec", f"git init -q; git add -A; {GIT} commit -qm first")
    compare("Under gVisor: start, to first output", *interleave(samples, *(partial(start, it) for it in RUNTIMES)))
    try:
        for name in RUNTIMES:
            run("hole", "apply", f"shell:{name}", *APPLY[3:], "--clone", "--name", name, "--detach")
        for what, job in [("`npm ci`", INSTALL), ("`tsc`", COMPILE)]:
            jobs = (partial(whole, "hole", "exec", name, "--", "sh", "-c", job) for name in RUNTIMES)
            compare(f"Under gVisor: {what} in a clone", *interleave(min(samples, 3), *jobs))
    finally:
        run("hole", "stop", *RUNTIMES, "--rm", "--force")
