"""Follow a page as a reader does, and compare the output that it shows with the real output.

- In a `sh` block, the lines that start with `demoreel`, `ls` or `cat` run in a shell.
- A `python` block runs as a script.
- A `toml` block whose first line is `# NAME.toml` is saved under that name.
- A block directly below a `sh` or `python` block shows its output, where `...` stands for any text.

With DEMOREEL_REFRESH_DOCS set, output that has changed is written into the page instead.
"""

import doctest
import json
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from manual.pages import FENCE, command_lines
from oracles.environments import OFFLINE
from support.viewing import ask

SHOWN_FOLDER = "/data"
# Timings depend on the machine, and sizes on the encoder's version.
_VARYING = re.compile(r"[\d,.]+ (s|steps/s|[kMG]B)\b")
_PROGRESS = re.compile(r"^[a-z ]+ \d+%, .*\n", re.MULTILINE)  # Only a slow step prints this.
# The developer's own credentials and proxies would lead away from the loopback address.
_OF_SERVICES = re.compile(r"^(AWS|GOOGLE|CLOUDSDK|FSSPEC|HF)_|_proxy$", re.IGNORECASE)


class Reader:
    """This is someone at a terminal, with the programs of one Python environment."""

    def __init__(self, folder, python, launcher=(), **variables):
        self.folder, self.python, self.launcher = folder, python, launcher
        folder.mkdir(exist_ok=True)
        path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
        inherited = {k: v for k, v in os.environ.items() if not _OF_SERVICES.search(k)}
        self.environment = inherited | OFFLINE | {"PATH": path, "HOME": str(folder)} | variables

    def follow(self, page, until=None):
        """Do what the page says, and stop before the heading `until`."""
        text, stale = page.read_text(), {}
        printed, printed_at = "", None
        for block in FENCE.finditer(text, 0, text.index(until) if until else len(text)):
            language, content = block.groups()
            if language in ("sh", "python"):
                printed, printed_at = self._run_block(language, content), block.end()
            elif printed_at and not text[printed_at : block.start()].strip():
                if not is_same_output(content, printed):
                    stale[block.span("text")] = printed
            elif name := re.match(r"# (\w+\.toml)\n", content):
                (self.folder / name[1]).write_text(content)
        if stale and os.environ.get("DEMOREEL_REFRESH_DOCS"):
            for (start, stop), printed in reversed(stale.items()):
                text = text[:start] + _elided_like(text[start:stop], printed) + text[stop:]
            page.write_text(text)
        else:
            assert not stale, f"Run `make refresh-docs`. {page.name} now prints:\n" + "\n".join(
                stale.values()
            )

    def _run_block(self, language, content):
        if language == "python":
            return self._run(self.python, "-c", content)
        printed = ""
        for line in command_lines(content):
            if line.startswith("demoreel view "):
                self._accept_proposals(line)
            elif line.startswith(("demoreel ", "ls ", "cat ")):
                printed += self._run("sh", "-c", line)
        return printed

    def _start(self, *command, stderr):
        return subprocess.Popen(
            [*command],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def _run(self, *command):
        with self._start(*self.launcher, *command, stderr=subprocess.STDOUT) as process:
            printed, _ = process.communicate(timeout=600)
        assert process.returncode == 0, f"{command[-1]}\n{printed}"
        printed = _PROGRESS.sub("", printed)
        return printed.replace(str(self.folder), SHOWN_FOLDER).rstrip("\n") + "\n"

    @contextmanager
    def viewer(self, line):
        """Start the viewer, and give its address. The launcher might put it out of reach."""
        with self._start("sh", "-c", f"exec {line}", stderr=subprocess.PIPE) as process:
            try:
                url = process.stdout.readline().strip()
                assert url, process.stderr.read()
                yield url
            finally:
                process.terminate()

    def _accept_proposals(self, line):
        marks = json.loads((self.folder / "marks.json").read_text())
        request = {"do": "accept", "episodes": list(map(int, marks["proposed"]))}
        with self.viewer(line) as url:
            status, reply = ask(url, "/api/marks", "PUT", json.dumps(request))
        assert status == 200, reply


def is_same_output(shown, printed):
    shown, printed = (_VARYING.sub("N", text) for text in (shown, printed))
    rules = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, rules)


def _elided_like(shown, printed):
    """Keep as many paragraphs as were shown before a last `...`, or after a first one."""
    paragraphs, count = printed.strip().split("\n\n"), shown.count("\n\n") + 1
    if shown.endswith("...\n"):
        return "\n\n".join(paragraphs[:count]) + "\n...\n"
    if shown.startswith("...\n"):
        return "...\n" + "\n\n".join(paragraphs[-count:]) + "\n"
    return printed
