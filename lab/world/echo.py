"""A site of the lab's internet: echo.py ADDRESS ARRIVAL_LOG CERTIFICATE PORT...

Every port answers on UDP and TCP, and port 443 speaks TLS. Datagrams and raw streams are echoed.
An HTTP request gets its own text back, except for these paths:

    /bytes/N    N bytes
    /drip/N     the lines 1 to N, ten a second

Each arrival is logged, as a line of JSON, before it is answered.
"""

import contextlib
import io
import json
import re
import resource
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import TextIO

TLS_PORT = 443
BLOCK = b"x" * (1 << 20)
HTTP_REQUEST = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) ")


def in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def drip(lines: list[bytes]) -> Iterable[bytes]:
    for line in lines:
        yield line
        time.sleep(0.1)


def respond(request: bytes) -> tuple[int, Iterable[bytes]]:
    """The length and the pieces of the response's body."""
    special = re.match(rb"\w+ /(bytes|drip)/(\d+) ", request)
    if not special:
        return len(request), [request]
    count = int(special[2])
    if special[1] == b"bytes":
        return count, [BLOCK] * (count // len(BLOCK)) + [BLOCK[: count % len(BLOCK)]]
    lines = [b"%d\n" % (number + 1) for number in range(count)]
    return sum(map(len, lines)), drip(lines)


def read_request(stream: io.BufferedReader) -> bytes:
    head = b""
    while (line := stream.readline()).strip():
        head += line
    length = re.search(rb"(?im)^content-length: *(\d+)", head)
    return head + line + stream.read(int(length[1]) if length else 0)


class Port:
    def __init__(self, address: str, number: int, log: TextIO, tls: ssl.SSLContext) -> None:
        self.number = number
        self.log = log
        self.tls = tls
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        datagrams.bind((address, number))
        in_background(self.serve_datagrams, datagrams)
        in_background(self.accept, socket.create_server((address, number), backlog=4096))

    def record(self, protocol: str, sender: str, data: bytes) -> None:
        arrival = {"protocol": protocol, "port": self.number, "from": sender, "text": data.decode(errors="replace")}
        self.log.write(json.dumps(arrival) + "\n")

    def serve_datagrams(self, server: socket.socket) -> None:
        while True:
            data, client = server.recvfrom(0xFFFF)
            self.record("udp", client[0], data)
            with contextlib.suppress(OSError):
                server.sendto(data, client)

    def accept(self, server: socket.socket) -> None:
        while True:
            connection, client = server.accept()
            self.record("tcp", client[0], b"")
            in_background(self.serve_stream, connection, client[0])

    def serve_stream(self, connection: socket.socket, sender: str) -> None:
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.number == TLS_PORT:
                connection = self.tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as stream:
                while waiting := stream.peek():
                    if not HTTP_REQUEST.match(waiting):
                        self.record("raw", sender, waiting)
                        connection.sendall(stream.read(len(waiting)))
                    elif not self.serve_request(connection, read_request(stream), sender):
                        return

    def serve_request(self, connection: socket.socket, request: bytes, sender: str) -> bool:
        """Answers, and says whether the client may send another."""
        self.record("http", sender, request)
        length, body = respond(request)
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % length)
        for piece in [] if request.startswith(b"HEAD") else body:
            connection.sendall(piece)
        return not re.search(rb"(?im) HTTP/1\.0\r?$|^connection: *close", request)


def main(address: str, log: str, certificate: str, *ports: str) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    threading.stack_size(1 << 18)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with open(log, "a", buffering=1) as file:
        for port in ports:
            Port(address, int(port), file, tls)
        print("<ready>", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
