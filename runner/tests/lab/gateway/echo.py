"""Echoes on many connections at once: echo.py ADDRESS PORT..."""

import asyncio
import resource
import sys


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)


async def main(address, *ports):
    for port in ports:
        await asyncio.get_running_loop().create_server(Echo, address, int(port), backlog=4096)
    await asyncio.Event().wait()


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
asyncio.run(main(*sys.argv[1:]))
