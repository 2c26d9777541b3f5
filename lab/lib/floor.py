"""What the engine alone takes for a sandbox's network and three containers, with nothing of hole's in them."""

import http.client
import itertools
import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

NUMBERS = itertools.count()


def ask(method: str, path: str, body: object = None) -> None:
    text = None if body is None else json.dumps(body)
    connection = http.client.HTTPConnection("engine")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
    connection.request(method, f"/v1.44{path}", text, {"content-type": "application/json"})
    response = connection.getresponse()
    if response.status >= 300:
        raise RuntimeError(f"{method} {path}: {response.read().decode()}")
    connection.close()


def bare_sandbox(image: str, sandbox_options: dict[str, str], egress: str) -> tuple[float, float]:
    """Milliseconds until the containers have started, and until all is gone again, in the order that hole keeps."""
    number = next(NUMBERS) % 256
    inside, netlock, agent, gateway = (f"hole-floor-{number}-{part}" for part in range(4))

    def create(name: str, mode: str, networks: list[str]) -> None:
        body = {"Image": image, "Entrypoint": ["sleep", "600"], "HostConfig": {"NetworkMode": mode}}
        endpoints: dict[str, object] = {"EndpointsConfig": {network: {} for network in networks}}
        ask("POST", f"/containers/create?name={name}", body | {"NetworkingConfig": endpoints})

    def gateways_side() -> None:
        made.result()
        create(gateway, egress, [inside, egress])
        ask("POST", f"/containers/{gateway}/start")

    def connect_netlock() -> None:
        made.result()
        ask("POST", "/networks/none/disconnect", {"Container": netlock})
        ask("POST", f"/networks/{inside}/connect", {"Container": netlock})

    network = {"Name": inside, "IPAM": {"Config": [{"Subnet": f"10.240.{number}.0/24"}]}, "Options": sandbox_options}
    start = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        made = pool.submit(ask, "POST", "/networks/create", network)
        beside = [pool.submit(gateways_side)]
        create(netlock, "none", [])
        agent_made = pool.submit(create, agent, f"container:{netlock}", [])
        ask("POST", f"/containers/{netlock}/start")
        beside.append(pool.submit(connect_netlock))
        agent_made.result()
        ask("POST", f"/containers/{agent}/start")
        for job in beside:
            job.result()
        started = time.perf_counter()
        left = pool.submit(ask, "POST", f"/networks/{inside}/disconnect", {"Container": gateway})
        list(pool.map(lambda name: ask("DELETE", f"/containers/{name}?force=true"), [agent, netlock]))
        left.result()
        list(pool.map(lambda path: ask("DELETE", path), [f"/containers/{gateway}?force=true", f"/networks/{inside}"]))
    return (started - start) * 1000, (time.perf_counter() - start) * 1000
