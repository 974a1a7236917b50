"""Using the viewer as its page does, and as a person does."""

import base64
import http.client
import io
import json
import select
import shlex
import socket
import socketserver
import struct
import threading
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlencode, urlsplit

import numpy as np
from click.testing import CliRunner
from PIL import Image

import demoreel
from demoreel.cli.main import commands
from demoreel.scoring.cache import cache_scores, stamp_of
from demoreel.scoring.result import EpisodeScore, ScoreReport
from support.painted import read_paint

PATIENCE_SECONDS = 60


def ask(url, path, method="GET", body=None, headers=None):
    address = urlsplit(url)
    with closing(http.client.HTTPConnection("127.0.0.1", address.port, timeout=60)) as connection:
        connection.request(method, address.path.rstrip("/") + path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def _body(viewer, path, parameters):
    status, body = ask(viewer.url, f"/api/{path}?{urlencode(parameters)}")
    assert status == 200, body
    return body


def get(viewer, path, **parameters):
    return json.loads(_body(viewer, path, parameters))


def get_packed(viewer, path):
    """Return a reply's JSON, and the numbers that follow it."""
    body = _body(viewer, path, {})
    end = 8 + int.from_bytes(body[:8], "little")
    return json.loads(body[8:end]), np.frombuffer(body[end:], "<f8")


def outline(viewer, episode):
    return get_packed(viewer, f"episodes/{episode}")[0]


def put(viewer, path, **request):
    status, body = ask(viewer.url, f"/api/{path}", "PUT", json.dumps(request))
    return status, json.loads(body)


def mark(viewer, episodes, do, **request):
    """Change the marks of one episode or of a list, which must succeed."""
    listed = episodes if isinstance(episodes, list) else [episodes]
    status, reply = put(viewer, "marks", do=do, episodes=listed, **request)
    assert status == 200, reply
    return reply


def frames(url, episode, start, count):
    """Return pixels or the text of an error, camera by camera."""
    body = io.BytesIO(ask(url, f"/api/episodes/{episode}/frames?start={start}&count={count}")[1])
    found = []
    while header := body.read(5):
        size, is_image = struct.unpack("<I?", header)
        content = body.read(size)
        found.append(np.asarray(Image.open(io.BytesIO(content))) if is_image else content.decode())
    return found


def listed(viewer, **query):
    while (page := get(viewer, "episodes", **query))["unread"]:
        time.sleep(0.01)
    return [row["number"] for row in page["rows"]]


def store_scores(dataset, given, findings=()):
    """Leave scores as an earlier run would. `given` has some attributes, by episode."""
    episodes = [
        EpisodeScore(n, e.length, "", **{"score": 0.9, "rank": 1} | given.get(n, {}))
        for n, e in enumerate(dataset)
    ]
    described = {"path": dataset.path, "name": dataset.name, "images": True, "findings": findings}
    cache_scores(dataset, ScoreReport(episodes=episodes, **described), stamp_of(dataset))


def run_exported(command, out):
    """Run a command of the export dialog, and open what it wrote."""
    program, *words = (str(out) if word == "OUT" else word for word in shlex.split(command))
    result = CliRunner().invoke(commands, [*words, "--workers", "1"])
    assert (program, result.exit_code) == ("demoreel", 0), result.output
    return demoreel.open(words[1] if "--in-place" in words else out)


def pieces(dataset):
    """Return each episode's source number, first step and stop, which its state holds."""
    states = (episode["observation/state"][:].astype(int).tolist() for episode in dataset)
    return [(rows[0][0], rows[0][1], rows[-1][1] + 1) for rows in states]


@contextmanager
def forwarded(viewer, delay=0):
    """Give an address on another port, as `ssh -L` makes, which delays each reply by seconds."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", viewer.port)) as far:
                other = {far: self.request, self.request: far}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    time.sleep(delay if data.startswith(b"HTTP/1.1 ") else 0)
                    other[ready].sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield viewer.url.replace(f":{viewer.port}/", f":{server.server_address[1]}/")
        finally:
            server.shutdown()


def until(page, expression):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := page.evaluate(expression)):
        assert time.monotonic() < deadline, (expression, page.evaluate("document.body.innerText"))
        time.sleep(0.03)
    return value


def text_of(page, selector):
    return page.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")


def settle(page):
    """Wait until every key has acted and every mark is saved."""
    until(
        page, "document.body.ariaBusy == 'false' && !document.getElementById('saving').firstChild"
    )


def visit(page, url):
    page.goto(url)
    settle(page)


def keys(page, *script):
    """Press keys without waiting for the page. A text in a list is typed and entered."""
    for item in script:
        if isinstance(item, list):
            page.keyboard.type(*item)
        for key in ["Enter"] if isinstance(item, list) else item.split():
            page.keyboard.press(key)


def pixels(data_url):
    with Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))) as image:
        return np.asarray(image.convert("RGB"))


def shown(page, episode, step):
    """Return what is painted in the cameras, once the page says that it is at this step."""
    number = f"document.getElementById('episode-number').textContent == 'Episode {episode}'"
    there = f"{number} && document.getElementById('cameras').dataset.step == '{step}'"
    # One evaluation reads both, since the page may move on between two.
    urls = "[...document.querySelectorAll('.camera canvas')].map(c => c.toDataURL())"
    return [
        read_paint(pixels(url)) for url in until(page, f"{there} && {{ urls: {urls} }}")["urls"]
    ]


def drag(page, target, start, end):
    box = target.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], middle)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], middle, steps=4)
    page.mouse.up()
