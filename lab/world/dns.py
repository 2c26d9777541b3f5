"""The lab's resolver: dns.py ADDRESS ZONE_FOLDER QUERY_LOG

A name's records are the lines of the file of that name ("A 203.0.113.9", "CNAME other.test").
Files are read for each query and queries are logged before they are answered, so a test never
has to wait for either.
"""

import socket
import struct
import sys
import threading
from pathlib import Path
from typing import TextIO

TYPES = {"A": 1, "CNAME": 5, "TXT": 16, "AAAA": 28}
HEADER_BYTES = 12
UDP_BYTES = 512
TTL_SECONDS = 5
# A name with this first label changes at any time, and says so.
MOVING = "moving"
LONGEST_CHAIN = 8
RESPONSE, TRUNCATED, NO_SUCH_NAME = 0x8180, 0x0200, 3


def encode_text(text: str) -> bytes:
    return bytes([len(text)]) + text.encode()


def encode_name(name: str) -> bytes:
    return b"".join(map(encode_text, name.split("."))) + b"\0"


def encode_record(owner: bytes, kind: str, value: str, seconds: int) -> bytes:
    if kind == "CNAME":
        data = encode_name(value)
    elif kind == "TXT":
        data = encode_text(value)
    else:
        data = socket.inet_pton(socket.AF_INET if kind == "A" else socket.AF_INET6, value)
    return owner + struct.pack("!HHIH", TYPES[kind], 1, seconds, len(data)) + data


class Resolver:
    def __init__(self, zone: Path, log: TextIO) -> None:
        self.zone = zone
        self.log = log

    def records(self, name: str) -> list[list[str]]:
        labels = name.replace("/", "_").split(".")
        wildcards = [["*", *labels[start:]] for start in range(1, len(labels))]
        for candidate in (labels, *wildcards):
            try:
                lines = (self.zone / ".".join(candidate)).read_text().splitlines()
            except OSError:
                continue
            return [line.split(" ", 1) for line in lines]
        return []

    def answer(self, query: bytes, limit: int) -> bytes:
        labels, end = [], HEADER_BYTES
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode().lower())
            end += 1 + length
        name, wanted = ".".join(labels), int.from_bytes(query[end + 1 : end + 3], "big")
        self.log.write(f"{name}\n")

        answers, owner = [], b"\xc0\x0c"  # points at the name in the question
        for _ in range(LONGEST_CHAIN):
            records = self.records(name)
            seconds = 0 if name.split(".")[0] == MOVING else TTL_SECONDS
            answers += [encode_record(owner, k, v, seconds) for k, v in records if k == "CNAME" or TYPES[k] == wanted]
            if not records or records[0][0] != "CNAME":
                break
            name = records[0][1]
            owner = encode_name(name)

        flags = RESPONSE if records else RESPONSE | NO_SUCH_NAME
        if end + 5 + sum(map(len, answers)) > limit:
            flags, answers = flags | TRUNCATED, []
        header = query[:2] + struct.pack("!5H", flags, 1, len(answers), 0, 0)
        return header + query[HEADER_BYTES : end + 5] + b"".join(answers)

    def serve_datagrams(self, server: socket.socket) -> None:
        while True:
            query, client = server.recvfrom(4096)
            try:
                server.sendto(self.answer(query, UDP_BYTES), client)
            except (IndexError, KeyError, ValueError, OSError) as error:
                print(f"no answer to {query!r}: {error!r}", file=sys.stderr)

    def serve_stream(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream:
            while length := stream.read(2):
                answer = self.answer(stream.read(int.from_bytes(length, "big")), 0xFFFF)
                connection.sendall(struct.pack("!H", len(answer)) + answer)


def main(address: str, zone: str, log: str) -> None:
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    force_receive_buffer = 33  # SO_RCVBUFFORCE: a burst of look-ups must not be lost here
    datagrams.setsockopt(socket.SOL_SOCKET, force_receive_buffer, 1 << 24)
    datagrams.bind((address, 53))
    streams = socket.create_server((address, 53))
    with open(log, "a", buffering=1) as file:
        resolver = Resolver(Path(zone), file)
        threading.Thread(target=resolver.serve_datagrams, args=(datagrams,)).start()
        while True:
            threading.Thread(target=resolver.serve_stream, args=(streams.accept()[0],)).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
