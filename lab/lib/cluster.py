"""Sandboxes in the lab's cluster."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from measure import APPLY, MARK, WORK, enter_project, interleave, ratio_row, row, run, to_first_output, whole

AT_ONCE = 20
MANY = 1_000


def pod_of(name: str) -> Any:
    return json.loads(run("kubectl", "get", "pods", "-ojson", f"-lhole.instance={name}"))["items"][0]


def create(objects: list[Any]) -> None:
    whole_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    subprocess.run(["kubectl", "create", "-f-"], input=whole_list, text=True, check=True, stdout=subprocess.DEVNULL)


def ours() -> float:
    try:
        return to_first_output(*APPLY, "--name", "one", "--scratch", "--")
    finally:
        run("hole", "stop", "one", "--rm", "--force")


def bare_pod(image: str) -> float:
    """Milliseconds until its log has its first output."""
    start = time.perf_counter()
    run("kubectl", "run", "bare", f"--image={image}", "--restart=Never", "--command", "--", "echo", MARK)
    while MARK not in subprocess.run(["kubectl", "logs", "bare"], capture_output=True, text=True).stdout:
        time.sleep(0.05)
    elapsed = time.perf_counter() - start
    run("kubectl", "delete", "pod", "bare")
    return elapsed * 1000


def idle_memory(pod: Any) -> float:
    """MiB of the containers' own pages, by their cgroups."""
    stat = "cat /sys/fs/cgroup/memory/memory.stat /sys/fs/cgroup/memory.stat 2>/dev/null; true"
    name, containers = pod["metadata"]["name"], pod["spec"]["containers"]
    lines = "".join(run("kubectl", "exec", name, "-c", it["name"], "--", "sh", "-c", stat) for it in containers)
    figures = (line.split() for line in lines.splitlines())
    return sum(int(value) for key, value in figures if key in ("rss", "anon", "shmem")) / 2**20


def list_of_many(pod: Any, samples: int) -> None:
    """Each has a record and a pod. No node takes those, and no supervisor runs for the records."""
    record, names = (WORK / ".hole/instances/first.json").read_text(), [f"many-{it}" for it in range(MANY)]
    labels = pod["metadata"]["labels"] | {"many": "yes"}
    spec = pod["spec"] | {"nodeName": "", "schedulingGates": [{"name": "lab.test/never"}]}
    about = [pod["metadata"] | {"name": it, "labels": labels, "resourceVersion": "", "uid": ""} for it in names]
    create([{"apiVersion": "v1", "kind": "Pod", "metadata": it, "spec": spec} for it in about])
    for name in names:
        run("cp", "-al", str(WORK / "halted"), str(WORK / ".hole/kept" / name))
        (WORK / f".hole/instances/{name}.json").write_text(record.replace('"first"', f'"{name}"'))
    try:
        hole, kubectl = interleave(samples, partial(whole, "hole", "list"), partial(whole, "kubectl", "get", "pods"))
        ratio_row(f"`hole list`, {MANY:,} sandboxes", hole, "`kubectl get pods`", kubectl, 2)
    finally:
        run("sh", "-c", f"rm -r {WORK}/.hole/kept/many-* {WORK}/.hole/instances/many-*")
        run("kubectl", "delete", "--raw", f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods?labelSelector=many")


def cluster(samples: int, registry: str) -> None:
    (WORK / ".hole").mkdir(exist_ok=True)
    (WORK / ".hole/settings.json").write_text(json.dumps({"kubernetes": {"registry": registry}}))
    enter_project("cluster", {})
    try:
        run(*APPLY, "--name", "first", "--scratch", "--detach")
        run("hole", "stop", "first")
        run("cp", "-a", str(WORK / ".hole/kept/first"), str(WORK / "halted"))
        Path(WORK / "halted/record.json").unlink()
        run(*APPLY, "--name", "first", "--detach")
        pod = pod_of("first")
        hole, bare = interleave(samples, ours, partial(bare_pod, pod["spec"]["containers"][1]["image"]))
        ratio_row("`hole apply` to the first output", hole, "a bare pod", bare, 2)
        print(f"| An idle sandbox | {idle_memory(pod):.1f} MiB; a pod and a claim | | | | |", flush=True)
        list_of_many(pod, samples)

        start = time.perf_counter()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda it: run(*APPLY, "--name", f"at-once-{it}", "--scratch", "--", "true"), range(AT_ONCE)))
        elapsed = time.perf_counter() - start
        healthy = sum(it["health"] == "ok" for it in json.loads(run("hole", "list", "--json"))) - 1
        row(f"{AT_ONCE} sandboxes at once", f"{elapsed:.1f} s", "", f"{healthy} run", "all run", healthy == AT_ONCE)
    finally:
        run("hole", "destroy", ".", "--yes", "--force")
