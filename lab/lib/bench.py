"""The measurements of lab/bench, which runs this in a scratch folder as the lab's user."""

import argparse
import contextlib
import json
import os
import pty
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from clones import clones
from cluster import cluster
from file_view import files, large_start
from floor import bare_sandbox
from measure import (
    APPLY,
    MARK,
    MEBIBYTES,
    OWN,
    WORK,
    Measure,
    container,
    docker_run,
    enter_project,
    interleave,
    kept_sandbox,
    ratio_row,
    row,
    run,
    to_first_output,
    whole,
)
from runtimes import runtimes
from teams import filtered_build, learn, policy
from unattended import background, many

PLAIN_HOST, KEYED_HOST = "site.test", "api.site.test"
DOWNLOAD_BYTES = 500_000_000
CONNECTIONS_PER_SAMPLE = 20
EVENTS = 5
OPEN_CONNECTIONS = 2_000
RIVAL_PORT = 21_080


def ten_at_once(measure: Measure) -> float:
    """Milliseconds until the slowest of ten has got as far as the measure looks."""
    with ThreadPoolExecutor(10) as pool:
        return max(pool.map(lambda _: measure(), range(10)))


def after(first: list[str], measure: Measure) -> Measure:
    """The measure, with a command before it that is not timed."""

    def prepared() -> float:
        subprocess.run(first, stdin=subprocess.DEVNULL, capture_output=True)
        return measure()

    return prepared


def exit_to_prompt() -> float:
    """Milliseconds from the key that ends the agent to the end of hole, in a terminal."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp("hole", [*APPLY, "--", "bash", "-c", "printf '<%s>' output; read"])
    seen = b""
    while MARK.encode() not in seen:
        seen += os.read(terminal, 4096)
    start = time.perf_counter()
    os.write(terminal, b"\r")
    os.waitpid(pid, 0)
    elapsed = time.perf_counter() - start
    os.close(terminal)
    # The teardown goes on behind, and must not slow the next sample.
    while json.loads(run("hole", "list", "--json")):
        if time.perf_counter() - start > 60:
            sys.exit("the sandbox was not removed")
        time.sleep(0.1)
    return elapsed * 1000


def floor_row(ours: float, floor: float, plain: float) -> None:
    baseline = f"the engine alone: {floor:,.1f} ms, or {floor / plain:.2f} × `docker run`"
    print(f"| the same | {ours:,.1f} ms | {baseline} | {ours / floor:.2f} × | | |", flush=True)


def dev_container() -> float:
    try:
        up = whole("devcontainer", "up", "--workspace-folder=.")
        return up + to_first_output("devcontainer", "exec", "--workspace-folder=.")
    finally:
        for made in run("docker", "ps", "-aq", f"--filter=label=devcontainer.local_folder={Path.cwd()}").split():
            run("docker", "rm", "--force", made)


def start(samples: int) -> None:
    enter_project("start", {"network": {"allow": [PLAIN_HOST]}})
    with kept_sandbox() as image:
        Path(".devcontainer.json").write_text(json.dumps({"image": image, "updateRemoteUserUID": False}))
        inside = json.loads(run("hole", "list", "--json"))[0]["network"]
        options = json.loads(run("docker", "network", "inspect", inside))[0]["Options"]
    run(*APPLY, "--", "true")
    egress = run("docker", "network", "ls", "--format={{.Name}}", OWN, "--filter=label=hole.role=egress").strip()
    bare = partial(bare_sandbox, image, options, egress)
    apply = partial(to_first_output, *APPLY, "--")
    run_through = partial(whole, *APPLY, "--", "true")
    floors = [lambda: bare()[0], lambda: bare()[1]]
    plain, ours, direct, rival, through, leaving, floor, whole_floor = interleave(
        samples,
        docker_run(image),
        apply,
        partial(to_first_output, *APPLY, "--direct", "--"),
        dev_container,
        run_through,
        exit_to_prompt,
        *floors,
    )
    ratio_row("`hole apply` to the first output", ours, "`docker run`", plain, 2)
    ratio_row("the same with `--direct`", direct, "`docker run`", plain, 1.6)
    ratio_row("the same", ours, "Dev Containers `up` and `exec`", rival, 0.5)
    floor_row(ours, floor, plain)
    ratio_row("A whole run with no terminal", through, "`docker run`", plain, 3)
    floor_row(through, whole_floor, plain)
    ratio_row("Agent's exit to the prompt", leaving, "`docker run`", plain, 0.5)
    tens = (partial(ten_at_once, measure) for measure in (docker_run(image), apply, floors[0]))
    plain, ours, floor = interleave(min(samples, 3), *tens)
    ratio_row("Ten starts at once", ours, "ten `docker run`", plain, 2)
    floor_row(ours, floor, plain)


def kept(samples: int) -> None:
    enter_project("kept", {"network": {"allow": [PLAIN_HOST]}})
    run("sh", "-ec", "git init -q; git add -A; git -c user.name=Lab -c user.email=lab@example.com commit -qm first")
    stop, resume = ["hole", "stop", "bench"], ["hole", "apply", "--name", "bench"]
    allow, expose = ["hole", "allow", KEYED_HOST], ["hole", "expose", "bench", "18080"]
    with kept_sandbox() as image:
        run(*APPLY, "--name", "clone", "--clone", "--detach")
        rows = [
            ("`hole stop`", partial(whole, *stop), 1),
            ("Resuming a stopped sandbox, to the first output", partial(to_first_output, *resume, "--"), 2),
            ("`hole allow`, until it is in force", partial(whole, *allow), 0.5),
            ("`hole allow --remove`", partial(whole, *allow, "--remove"), 0.5),
            ("`hole expose`", partial(whole, *expose), 1.5),
            ("`hole expose --remove`", partial(whole, *expose, "--remove"), 1),
            ("`hole list`, two sandboxes", partial(whole, "hole", "list"), 0.5),
            ("`hole logs`", partial(whole, "hole", "logs", "bench"), 0.1),
            ("`git fetch` from a clone", partial(whole, "git", "fetch", "hole-clone"), 1),
            ("`hole build` with nothing to build", partial(whole, "hole", "build"), 0.1),
            ("`hole doctor`", partial(whole, "hole", "doctor"), 1.5),
        ]
        try:
            plain, *ours = interleave(samples, docker_run(image), *(measure for _, measure, _ in rows))
        finally:
            run("hole", "stop", "clone", "--rm", "--force")
    for (what, _, limit), elapsed in zip(rows, ours, strict=True):
        ratio_row(what, elapsed, "`docker run`", plain, limit)


def sizes(samples: int) -> None:
    """Every command whose work follows the settings: 100 times the entries may take 100 times as long."""
    small, large, first = 100, 10_000, "host0.example.com"
    for size in small, large:
        hosts = [f"host{number}.example.com" for number in range(size - 1)]
        enter_project(f"sized{size}", {"network": {"allow": hosts}})
        run("hole", "compile")
        run("hole", "compile", "--out", f"../copy{size}")
        run(*APPLY, "--name", f"sized{size}", "--detach")
    commands = {
        "compile": "compile",
        "diff": "diff .hole/bundle ../copy{size}",
        "explain": f"explain {first}",
        "trust show": "trust show",
        "migrate": "migrate",
        "export": "export shell --out ../export",
        "allow": f"allow {PLAIN_HOST}",
        "apply": "apply shell -- true",
    }
    undo = {"export": ["rm", "-rf", "../export"], "allow": ["hole", "allow", "--remove", PLAIN_HOST]}

    def measure(name: str, size: int) -> float:
        os.chdir(WORK / f"sized{size}")
        return after(undo.get(name, ["true"]), partial(whole, "hole", *commands[name].format(size=size).split()))()

    try:
        for name in commands:
            few, many = interleave(min(samples, 3), partial(measure, name, small), partial(measure, name, large))
            ratio_row(f"`hole {name}`, {large:,} entries", many, f"{small} entries", few, 100)
    finally:
        run("hole", "stop", f"sized{small}", f"sized{large}", "--rm", "--force")


def enter(samples: int) -> None:
    enter_project("enter", {"network": {"allow": [PLAIN_HOST]}})
    network = {"allowedDomains": [PLAIN_HOST], "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    (WORK / "srt.json").write_text(json.dumps({"network": network, "filesystem": files}))
    with kept_sandbox() as image:
        plain, by_exec, by_apply, rival = interleave(
            samples,
            docker_run(image),
            partial(to_first_output, "hole", "exec", "bench", "--"),
            partial(to_first_output, "hole", "apply", "--name", "bench", "--"),
            partial(to_first_output, "srt", "--settings", str(WORK / "srt.json")),
        )
    for command, ours in ("exec", by_exec), ("apply --name", by_apply):
        ratio_row(f"Entering a kept sandbox with `hole {command}`", ours, "`docker run`", plain, 0.6)
        ratio_row("the same", ours, "sandbox-runtime", rival, 1)


def plan(samples: int) -> None:
    os.chdir(WORK / "usual")
    shutil.copytree("examples/node/.hole", ".hole", ignore=shutil.ignore_patterns("bundle*"))
    run("hole", "compile")
    run("sh", "-ec", "git init -q; git add -A; git -c user.name=Lab -c user.email=lab@example.com commit -qm first")
    # Git reads a file again for as long as it is no older than the index.
    time.sleep(1)
    commands = ["plan", "check"]
    git, *ours = interleave(
        samples, partial(whole, "git", "status"), *(partial(whole, "hole", command) for command in commands)
    )
    for command, elapsed in zip(commands, ours, strict=True):
        ratio_row(f"`hole {command}`", elapsed, "`git status`", git, 5)
    init = after(["rm", "-rf", ".hole"], partial(whole, "hole", "init"))
    npm, elapsed = interleave(samples, partial(whole, "npm", "config", "get", "registry"), init)
    ratio_row("`hole init`", elapsed, "`npm config get`, which it runs", npm, 1.5)

    counts = [100, 1_000, 10_000]
    for size in counts:
        enter_project(str(size), {"network": {"allow": [f"host{number}.example.com" for number in range(size)]}})
        run("hole", "compile")
    for command in commands:
        times = interleave(samples, *(partial(whole, "hole", command, str(WORK / str(size))) for size in counts))
        for step in 1, 2:
            what = f"`hole {command}`, {counts[step]:,} entries"
            ratio_row(what, times[step], f"{counts[step - 1]:,} entries", times[step - 1], 12)


def exclusions(samples: int) -> None:
    names = ".env .env.* *.pem *.key *.p12 *.pfx *.jks *.kdbx *.tfstate *.tfvars id_rsa .netrc .npmrc .pypirc secrets"
    enter_project("large", {"files": {"exclude": [f"**/{name}" for name in names.split()]}})
    for number in range(10_000):
        folder = Path(f"part{number // 1000}/package{number // 20 % 50}/module{number % 20}")
        folder.mkdir(parents=True)
        for file in range(30):
            (folder / (".env" if (number % 500, file) == (0, 0) else f"file{file}.js")).touch()
    os.sync()
    find, ours = interleave(samples, partial(whole, "find", "."), partial(whole, "hole", "plan"))
    ratio_row("`hole plan` with 15 `**/` exclusions, 300,000 files", ours, "`find`", find, 1.5)


def curl(inside: str, figure: str, url: str, times: int) -> float:
    """The median of one of curl's own figures. --insecure keeps the reading of authorities out of it."""
    fetch = f"curl -fsS --insecure -H \"x-api-key: ${{BENCH_KEY:-none}}\" -o /dev/null -w '%{{{figure}}}\\n' {url}"
    printed = run(*inside.split(), "sh", "-ec", f"for _ in $(seq {times}); do {fetch}; done")
    return median(map(float, printed.split()))


def event_times(inside: str, host: str) -> list[float]:
    """Milliseconds from a request on an open connection to each of the events of its answer."""
    fetch = ["curl", "-fsSN", "--insecure", "--trace-time", "--trace-ascii", "-", "-o", "/dev/null", "-o", "/dev/null"]
    trace = run(*inside.split(), *fetch, f"https://{host}/bytes/1", f"https://{host}/drip/{EVENTS}")
    steps = re.findall(r"(?m)^(\d+):(\d+):([\d.]+) (=> Send header|<= Recv data, [1-9])", trace)
    times = [((int(hours) * 60 + int(minutes)) * 60 + float(seconds)) * 1000 for hours, minutes, seconds, _ in steps]
    sent = max(index for index, step in enumerate(steps) if "Send" in step[3])
    if len(times) - sent - 1 < EVENTS:
        sys.exit("events were held back until the next")
    return [arrival - times[sent] for arrival in times[sent + 1 : sent + 1 + EVENTS]]


@contextlib.contextmanager
def mitmproxy() -> Iterator[str]:
    """Adds the same key, and yields its address as containers see it."""
    bridge = run("docker", "network", "inspect", "bridge", "--format={{(index .IPAM.Config 0).Gateway}}").strip()
    options = ["stream_large_bodies=1", "ssl_insecure=true", f"confdir={WORK}/mitm", "modify_headers=/~q/x-api-key/key"]
    command = ["mitmdump", "--quiet", f"--mode=regular@{bridge}:{RIVAL_PORT}", *(f"--set={it}" for it in options)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            address = f"http://{bridge}:{RIVAL_PORT}"
            run("curl", "-fsSk", "--retry", "6", "--retry-connrefused", "-x", address, PLAIN_HOST)
            yield address
        finally:
            process.terminate()


def enter_keyed_project(name: str, more: list[str]) -> None:
    os.environ["BENCH_KEY"] = "the-real-key"
    secrets = {"BENCH_KEY": {"hosts": [KEYED_HOST], "header": "x-api-key"}}
    enter_project(name, {"network": {"allow": [PLAIN_HOST, KEYED_HOST, *more]}, "secrets": secrets})


def network(samples: int) -> None:
    enter_keyed_project("network", [])
    with kept_sandbox() as image, mitmproxy() as rival:
        sandbox = "hole exec bench --"
        if "x-api-key" not in run(*sandbox.split(), "curl", "-fsS", f"https://{KEYED_HOST}"):
            sys.exit("the gateway did not add the key")
        plain = run("docker", "run", "--detach", "--rm", "--entrypoint=sleep", image, "infinity").strip()
        routes = [(f"docker exec {plain}", PLAIN_HOST), (sandbox, PLAIN_HOST), (sandbox, KEYED_HOST)]
        routes.append((f"docker exec --env=https_proxy={rival} {plain}", KEYED_HOST))

        def compare(figure: str, path: str, times: int) -> list[float]:
            return interleave(samples, *(partial(curl, at, figure, f"https://{to}/{path}", times) for at, to in routes))

        try:
            speeds = [speed / 1e6 for speed in compare("speed_download", f"bytes/{DOWNLOAD_BYTES}", 1)]
            delays = [delay * 1000 for delay in compare("time_total", "bytes/1", CONNECTIONS_PER_SAMPLE)]
            rounds = [[event_times(*route) for route in routes[:3]] for _ in range(samples)]
        finally:
            run("docker", "rm", "--force", plain)
    for what, ours, name, theirs, least in [
        ("TLS download", speeds[1], "plain container", speeds[0], 0.95),
        ("the same, decrypted", speeds[2], "plain container", speeds[0], 0.6),
        ("the same", speeds[2], "mitmproxy", speeds[3], 2),
    ]:
        ratio, baseline = ours / theirs, f"{name}: {theirs:,.0f} MB/s"
        row(what, f"{ours:,.0f} MB/s", baseline, f"{ratio:.2f} ×", f"at least {least} ×", ratio >= least)
    ratio_row("A new TLS connection with its look-up", delays[1], "plain container", delays[0], 1.15)
    extra, baseline = delays[2] - delays[0], f"plain container: {delays[0]:.1f} ms; mitmproxy: {delays[3]:.1f} ms"
    row("the same, decrypted", f"{delays[2]:.1f} ms", baseline, f"{extra:+.1f} ms", "at most +3 ms", extra <= 3)
    usual = [median(times[0][event] for times in rounds) for event in range(EVENTS)]
    for what, route in ("A streamed answer, its latest event", 1), ("the same, decrypted", 2):
        late = max(median(times[route][event] for times in rounds) - usual[event] for event in range(EVENTS))
        row(what, f"{late:+.1f} ms", "plain container", "", "at most +5 ms", late <= 5)


def memory(samples: int) -> None:
    enter_keyed_project("memory", [f"host{number}.example.com:443,{8000 + number % 10}" for number in range(198)])

    def used() -> float:
        stats = run("docker", "stats", "--no-stream", "--format={{.MemUsage}}", *map(container, ["gateway", "netlock"]))
        return sum(float(amount) * MEBIBYTES[unit] for amount, unit in re.findall(r"(?m)^([\d.]+)(\w+)", stats))

    def with_connections(host: str) -> float:
        """Each has sent the head of a request, and its server waits for the body."""
        hold = "curl -s --insecure --http1.1 -Z --parallel-immediate --parallel-max 250 -X POST -H 'Content-Length: 1'"
        script = f"for _ in $(seq {OPEN_CONNECTIONS // 250}); do {hold} 'https://{host}/[1-250]' >/dev/null 2>&1 & done"
        run("hole", "exec", "bench", "--", "sh", "-c", script)
        start, count = time.perf_counter(), "grep -c ':01BB 01 ' /proc/net/tcp; true"
        while int(run("docker", "exec", container("gateway"), "sh", "-c", count)) < OPEN_CONNECTIONS:
            if time.perf_counter() - start > 60:
                sys.exit("the connections did not open")
            time.sleep(1)
        return used()

    with kept_sandbox():
        (idle,) = interleave(min(samples, 3), used)
        spliced = with_connections(PLAIN_HOST)
    with kept_sandbox():
        decrypted = with_connections(KEYED_HOST)
    for what, amount, most in [
        ("Idle gateway and netlock, 200 entries over 10 port sets", idle, 15),
        (f"the same, with {OPEN_CONNECTIONS:,} open TLS connections", spliced, 100),
        ("the same, all decrypted", decrypted, 100),
    ]:
        row(what, f"{amount:.1f} MiB", "", "", f"at most {most} MiB", amount <= most)


def main() -> None:
    alone = start, large_start, enter, kept, background, many, plan, sizes, exclusions, files, clones, network, memory
    groups = {group.__name__: group for group in (*alone, policy, learn, filtered_build, runtimes)}
    parser = argparse.ArgumentParser(prog="lab/bench")
    parser.add_argument("--samples", type=int, default=11)
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    options = parser.parse_args()
    print("| What | hole | Baseline | Result | Target | |\n|---|---|---|---|---|---|")
    if registry := os.environ.get("LAB_REGISTRY"):
        return cluster(options.samples, f"{registry}/bench")
    for name in options.only:
        groups[name](options.samples)
    rivals = [Path(str(shutil.which(name))).resolve().parents for name in ("devcontainer", "srt")]
    packages = [json.loads(next(filter(Path.exists, (p / "package.json" for p in up))).read_text()) for up in rivals]
    versions = [f"{package['name']} {package['version']}" for package in packages]
    versions.append(run("mitmdump", "--version").splitlines()[0].replace(":", ""))
    docker = run("docker", "version", "--format={{.Server.Version}}").strip()
    print(f"\nMedians of {options.samples} samples on {os.cpu_count()} cores. Docker {docker}, {', '.join(versions)}.")


if __name__ == "__main__":
    main()
