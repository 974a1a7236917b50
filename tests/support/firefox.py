"""The system's Firefox, headless and kept off the network, driven through Marionette.

Playwright drives only its own build of Firefox. This gives the little of its `Page` that the tests
by keyboard need.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
# WebDriver's codes for the keys that type no character.
_KEYS = {
    "Tab": "\ue004",
    "Enter": "\ue006",
    "Shift": "\ue008",
    "Escape": "\ue00c",
    "Space": " ",
    "End": "\ue010",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowUp": "\ue013",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
    "Delete": "\ue017",
}


def firefox_program():
    names = [os.environ.get("DEMOREEL_FIREFOX"), "firefox-esr", "firefox"]
    return next(filter(None, map(shutil.which, filter(None, names))), None)


class FirefoxPage:
    def __init__(self, stream):
        self._stream = stream
        self.keyboard = self
        self._receive()
        self.ask("NewSession")
        self.ask("SetWindowRect", width=1300, height=900)

    def goto(self, url):
        self.ask("Navigate", url=url)

    def evaluate(self, expression):
        return self.ask("ExecuteScript", script=f"return {expression}")["value"]

    def press(self, chord):
        keys = [_KEYS.get(key, key) for key in (chord.split("+") if chord[1:] else chord)]
        actions = [{"type": "keyDown", "value": key} for key in keys]
        actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
        self.ask("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def type(self, text):
        for letter in text:
            self.press(letter)

    def ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def _receive(self):
        size = b""
        while (digit := self._stream.read(1)) not in b":":
            size += digit
        return json.loads(self._stream.read(int(size)))


@contextmanager
def firefox(profile):
    """Start Firefox with a new profile in this folder, and give its page."""
    profile.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [firefox_program(), "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, **quiet) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None, "Firefox ended."
                assert time.monotonic() < deadline, "Firefox did not start."
                time.sleep(0.1)
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield FirefoxPage(stream)
        finally:
            process.terminate()
