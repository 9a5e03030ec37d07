"""Headless Chromium, driven over its DevTools pipe. It resolves no name, so it stays local."""

import base64
import json
import os
import shutil
import subprocess

import pytest

from support.waiting import wait_until

FLAGS = [
    "--headless",
    "--no-sandbox",  # Chromium's sandbox does not start as root, or in most containers.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, program, folder):
        # Chromium wants the pipes as descriptors 3 and 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        self.process = subprocess.Popen(
            [*shell, program, *FLAGS, f"--user-data-dir={folder}", "about:blank"],
            env={"PATH": os.environ["PATH"], "HOME": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.unread, self.count, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Page.enable")
        self.call("Network.enable")

    def call(self, method, **parameters):
        self.count += 1
        message = {"id": self.count, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self._receive()).get("id") != self.count:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self.unread:
            piece = self.process.stdout.read1()
            assert piece, "Chromium has ended"
            self.unread += piece
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _load(self, start):
        self.events.clear()
        start()
        wait_until(lambda: self.call("Page.getFrameTree") and self.seen("Page.loadEventFired"))

    def emulate(self, width, scheme="light", scripts=False):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)

    def open(self, url):
        self._load(lambda: self.call("Page.navigate", url=url))

    def evaluate(self, expression):
        """DevTools may run this even where the page may run nothing."""
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map(element => element.innerText.trim())")

    def click(self, selector):
        self._load(lambda: self.evaluate(f"document.querySelector({json.dumps(selector)}).click()"))

    def submit(self, **fields):
        for name, value in fields.items():
            self.evaluate(f"document.forms[0].elements.{name}.value = {json.dumps(value)}")
        self.click("form button")

    def screenshot(self, path):
        area = {**self.call("Page.getLayoutMetrics")["cssContentSize"], "scale": 1}
        shot = self.call("Page.captureScreenshot", captureBeyondViewport=True, clip=area)
        path.write_bytes(base64.b64decode(shot["data"]))

    def close(self):
        self.process.terminate()
        self.process.communicate()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium")
    if not program:
        pytest.skip("Chromium is not installed")
    opened = Browser(program, tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()
