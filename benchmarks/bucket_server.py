"""Run a command beside a light S3 service on loopback, which answers each request late.

Usage: FOLDER SECONDS COMMAND... The last line of output gives the requests, the bytes sent, the
service's CPU seconds, and the peak memory of the command's largest process.
"""

import asyncio
import os
import resource
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.folder_s3 import s3_answer


class Connection(asyncio.Protocol):
    requests = sent = 0

    def __init__(self, folder, latency):
        self.folder, self.latency, self.received = folder, latency, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        *requests, self.received = (self.received + data).split(b"\r\n\r\n")
        for request in requests:
            asyncio.get_running_loop().call_later(self.latency, self.answer, request.decode())

    def answer(self, request):
        first, *lines = request.split("\r\n")
        method, target, _ = first.split()
        asked = {name.lower(): value for name, _, value in (n.partition(": ") for n in lines)}
        status, headers, content = s3_answer(self.folder, target, asked)
        headers["Content-Length"] = len(content) if isinstance(content, bytes) else content[2]
        if method == "HEAD":
            content = b""
        elif isinstance(content, tuple):
            with content[0].open("rb", buffering=0) as file:
                content = os.pread(file.fileno(), content[2], content[1])
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        if not self.transport.is_closing():
            self.transport.write(f"HTTP/1.1 {status} -\r\n{head}\r\n".encode() + content)
        Connection.requests += 1
        Connection.sent += len(content)


async def main(folder, latency, *command):
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(Path(folder), float(latency)), "127.0.0.1", 0, backlog=1024
    )
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}",
        # Requests are signed, as they are to a private bucket.
        "AWS_ACCESS_KEY_ID": "benchmark",
        "AWS_SECRET_ACCESS_KEY": "benchmark",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    process = await asyncio.create_subprocess_exec(*command, env=os.environ | settings)
    status = await process.wait()
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(Connection.requests, Connection.sent, time.process_time(), peak)
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
