"""Drive Firefox over WebDriver BiDi, with the subset of Playwright's Page that the tests use.

Playwright's driver sends commands that Firefox ESR does not support.
"""

import itertools
import json
import subprocess
from contextlib import closing, contextmanager

import websocket


class FirefoxTab:
    """One tab. The method names and signatures match Playwright's."""

    def __init__(self, socket):
        self.socket, self.command_ids = socket, itertools.count()
        self.send_command("session.new", capabilities={})
        self.context = self.send_command("browsingContext.create", type="tab")["context"]
        self.mouse = self

    def send_command(self, method, **params):
        self.socket.send(
            json.dumps({"id": next(self.command_ids), "method": method, "params": params})
        )
        reply = json.loads(self.socket.recv())
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self.send_command(
            "browsingContext.navigate", context=self.context, url=url, wait="complete"
        )

    def set_viewport_size(self, size):
        self.send_command("browsingContext.setViewport", context=self.context, viewport=size)

    def evaluate(self, expression):
        response = self.send_command(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then(x => JSON.stringify(x ?? null))",
            target={"context": self.context},
            awaitPromise=True,
        )
        assert response["type"] == "success", response["exceptionDetails"]["text"]
        return json.loads(response["result"]["value"])

    def click(self, x, y):
        actions = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        actions += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": actions}
        self.send_command("input.performActions", context=self.context, actions=[mouse])


@contextmanager
def open_firefox(executable, profile_directory):
    command = [
        executable,
        "--headless",
        "--profile",
        profile_directory,
        "--remote-debugging-port",
        "0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if "BiDi listening" in line).split()[-1]
            socket = websocket.create_connection(f"{url}/session", 120, suppress_origin=True)
            with closing(socket):
                yield FirefoxTab(socket)
        finally:
            process.terminate()
