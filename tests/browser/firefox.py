"""Drives the system's Firefox through WebDriver BiDi, which Playwright cannot do for ESR releases.

`FirefoxPage` has the few methods of Playwright's Page that `desk_driver.run_term` uses. Its
selectors are XPath.
"""

import base64
import json
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import websocket

FIND_ELEMENT = "document.evaluate({}, document, null, 9).singleNodeValue"
#: Scrolls to an element, and returns its centre if a click there would reach it.
FIND_CENTRE = """((element) => {{
  if (!element || element.disabled) return null;
  element.scrollIntoView({{ block: "center" }});
  const box = element.getBoundingClientRect();
  const x = Math.round(box.x + box.width / 2), y = Math.round(box.y + box.height / 2);
  return element.contains(document.elementFromPoint(x, y)) && {{ x, y }};
}})({})"""


class FirefoxPage:
    def __init__(self, socket, width, height, timeout_ms):
        self.socket, self.timeout_ms = socket, timeout_ms
        self.send_command("session.new", capabilities={})
        self.context = self.send_command("browsingContext.create", type="tab")["context"]
        viewport = {"width": width, "height": height}
        self.send_command("browsingContext.setViewport", context=self.context, viewport=viewport)

    def send_command(self, method, **parameters):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        reply = json.loads(self.socket.recv())
        assert reply["type"] == "success" and "exceptionDetails" not in reply["result"], reply
        return reply["result"]

    def evaluate_remote(self, expression):
        options = {"target": {"context": self.context}, "awaitPromise": True}
        return self.send_command("script.evaluate", expression=expression, **options)["result"]

    def evaluate(self, expression):
        script = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        return json.loads(self.evaluate_remote(script)["value"])

    def goto(self, url):
        self.send_command(
            "browsingContext.navigate", context=self.context, url=url, wait="complete"
        )

    def wait_for_function(self, expression, timeout=None):
        deadline = time.monotonic() + (timeout or self.timeout_ms) / 1000
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, (
                expression,
                self.evaluate("document.body.innerText"),
            )
            time.sleep(0.1)
        return value

    def wait_for_selector(self, xpath, timeout=None):
        self.wait_for_function(f"Boolean({FIND_ELEMENT.format(json.dumps(xpath))})", timeout)

    def perform_actions(self, source, actions):
        sources = [{"type": source, "id": source, "actions": actions}]
        self.send_command("input.performActions", context=self.context, actions=sources)

    def click(self, xpath):
        centre = self.wait_for_function(FIND_CENTRE.format(FIND_ELEMENT.format(json.dumps(xpath))))
        presses = [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        self.perform_actions("pointer", [{"type": "pointerMove", **centre}, *presses])

    def fill(self, xpath, text):
        self.click(xpath)
        self.evaluate("document.activeElement.select()")
        keys = [{"type": name, "value": key} for key in text for name in ("keyDown", "keyUp")]
        self.perform_actions("key", keys)

    def set_input_files(self, xpath, path):
        self.wait_for_selector(xpath)
        element = self.evaluate_remote(FIND_ELEMENT.format(json.dumps(xpath)))
        self.send_command(
            "input.setFiles", context=self.context, element=element, files=[str(path)]
        )

    def screenshot(self, path):
        reply = self.send_command("browsingContext.captureScreenshot", context=self.context)
        Path(path).write_bytes(base64.b64decode(reply["data"]))


@contextmanager
def open_firefox(executable, width, height, timeout_ms):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [executable, "--headless", "--profile", profile, "--remote-debugging-port=0"]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                while not (address_file := Path(profile, "WebDriverBiDiServer.json")).exists():
                    assert process.poll() is None
                    time.sleep(0.2)
                url = "ws://{ws_host}:{ws_port}/session".format(
                    **json.loads(address_file.read_text())
                )
                with closing(websocket.create_connection(url, suppress_origin=True)) as socket:
                    yield FirefoxPage(socket, width, height, timeout_ms)
            finally:
                process.terminate()
