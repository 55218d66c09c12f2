"""The `hw3 mark` command."""

import gc
import os
from pathlib import Path

import click
lazy from jupyter_server.serverapp import ServerApp
lazy from traitlets.config import Config

from hw3_autograder.cli.options import course_option
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.reports import links
lazy from hw3_autograder.web import server


@click.command(context_settings={"ignore_unknown_options": True})
@course_option
@click.argument("jupyter_options", nargs=-1, type=click.UNPROCESSED)
def mark(root: Path, jupyter_options: tuple[str, ...]) -> None:
    """Run the course in your browser: release, grade, mark and export.

    DIR may be new. This starts a Jupyter server, and passes on options such as --port and
    --no-browser. On a JupyterHub it prints an address on the server that you already have.
    """
    course = Course(root)
    course.root.mkdir(parents=True, exist_ok=True)
    server.register_course(course)
    if hub_url := os.environ.get("JUPYTERHUB_BASE_URL"):
        prefix = f"{hub_url}hub/user-redirect/"  # leads each marker to their own server
        click.echo(f"Open this address on your hub: {links.save_desk_url(course, prefix)}")
        return

    os.chdir(course.root)  # Formgrader, on the same server, looks for its course here
    settings = {
        "root_dir": str(course.root),
        "default_url": f"/{links.get_desk_path(course)}",
        "jpserver_extensions": {"hw3_autograder.web": True},
        "port": links.DESK_PORT,
        "open_browser": True,
        "allow_root": True,
        "log_level": "WARN",
    }
    app = ServerApp.instance(config=Config(ServerApp=settings, LabApp={"log_level": "WARN"}))
    app.initialize(list(jupyter_options), find_extensions=False)
    server.defer_extensions(app)
    url, token = links.save_desk_url(course, app.connection_url), app.identity_provider.token
    greeting = (
        f"The course is at\n\n  {url}{f'?token={token}' if token else ''}\n\n"
        "Each change is saved as you make it. To stop, press Ctrl-C twice."
    )
    app.io_loop.add_callback(click.echo, greeting)  # once the server is listening
    gc.freeze()  # otherwise each full collection scans every module, and delays a request
    server.start_service(app.web_app.settings, course)
    app.start()
