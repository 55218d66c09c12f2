import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from browser.desk_driver import JUPYTER_VARIABLES, find_browser, open_page


@pytest.fixture
def page(request):
    """A page in the system's Chromium. An indirect parameter gives (browser name, width)."""
    browser_name, width = getattr(request, "param", ("chromium", 1280))
    if not find_browser(browser_name):
        pytest.skip(f"{browser_name} is not on the PATH")
    with open_page(browser_name, width) as page:
        yield page


@pytest.fixture
def lab(page, tmp_path):
    """lab(root) starts JupyterLab there, and returns the logged-in page and the server's URL."""
    with ExitStack() as stack:

        def start_lab(root):
            home = tmp_path / "jupyter"
            command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
            command += ["--ip=127.0.0.1", "--port=0", "--LabApp.expose_app_in_browser=True"]
            command += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
            command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
            server = subprocess.Popen(
                command,
                cwd=root,
                env=os.environ | dict.fromkeys(JUPYTER_VARIABLES, str(home)),
                stdout=subprocess.DEVNULL,
                stderr=stack.enter_context((tmp_path / "jupyter.log").open("w")),
            )
            stack.callback(server.wait)
            stack.callback(server.terminate)
            while not list(home.glob("jpserver-*-open.html")):
                assert server.poll() is None, (tmp_path / "jupyter.log").read_text()
                time.sleep(0.1)
            server_info = json.loads(next(home.glob("jpserver-*.json")).read_text())
            url, token = server_info["url"].rstrip("/"), server_info["token"]
            page.goto(f"{url}/login?token={token}&next=/api")
            page.goto(f"{url}/tree?token={token}", wait_until="commit")
            return page, url

        yield start_lab
