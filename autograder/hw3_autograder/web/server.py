"""The HTTP handlers. Every request needs Jupyter's login, and a change needs the right to write.

A server offers the course that it was started in, and those that its user has opened with
`hw3 mark`. A request never names a directory, because opening a course runs its configuration.
"""

import asyncio
import getpass
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from jupyter_core.paths import jupyter_data_dir
from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web
from tornado.iostream import StreamClosedError
from tornado.routing import PathMatches, Rule

from hw3_autograder.course import Course
from hw3_autograder.errors import KitError
from hw3_autograder.files import write_file

# Every Jupyter server in the environment imports this module, so the rest waits for a request.
lazy from hw3_autograder.lms.identity import sanitize_name
lazy from hw3_autograder.lms.sheets import MAX_SHEET_BYTES
lazy from hw3_autograder.reports.links import get_course_id, get_desk_path
lazy from hw3_autograder.web import rendering, service, state

MAX_REQUEST_BYTES = 1_000_000
MAX_DOWNLOAD_BYTES = 20_000_000_000  # grading applies its own limits to each file inside
FORMGRADER_EXTENSION = "nbgrader.server_extensions.formgrader"
FILE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
PAGE_POLICY = (
    f"{FILE_POLICY}; script-src 'self'; connect-src 'self'; frame-src 'self'; base-uri 'none';"
    " form-action 'none'"
)


def register_course(course: Course) -> None:
    """Let every Jupyter server of this user, such as theirs on a hub, serve `course`."""
    write_file(_get_registry_file(get_course_id(course)), os.fsencode(course.root))


def start_service(settings: dict[str, Any], course: Course) -> service.CourseService:
    """Begin to load `course`, and keep its service in the web application's `settings`."""
    (course_service := service.CourseService(course)).start_polling()
    settings.setdefault("hw3_services", {})[get_course_id(course)] = course_service
    return course_service


def _get_registry_file(course_id: str) -> Path:
    return Path(jupyter_data_dir(), "hw3-courses", course_id)


def _get_upload_limits() -> dict[str, int]:
    return {"submissions": MAX_DOWNLOAD_BYTES, "sheet": MAX_SHEET_BYTES}


class CourseHandler(JupyterHandler):
    auth_resource = "hw3-desk"

    @property
    def content_security_policy(self) -> str:
        return PAGE_POLICY

    @property
    def own_course(self) -> Course:
        return Course(Path(self.settings["serverapp"].root_dir))

    @property
    def hub_user(self) -> str:
        """A hub knows who is marking. Elsewhere all share one login, so the page asks."""
        return self.current_user.username if "JUPYTERHUB_USER" in os.environ else ""

    def get_service(self, course_id: str) -> service.CourseService:
        services = self.settings.get("hw3_services", {})
        if course_id not in services:
            if _get_registry_file(course_id).is_file():
                course = Course(Path(os.fsdecode(_get_registry_file(course_id).read_bytes())))
            elif course_id == get_course_id(self.own_course) and self.own_course.state.is_dir():
                course = self.own_course
            else:
                raise web.HTTPError(404, "This server does not know that course. Run hw3 mark.")
            return start_service(self.settings, course)
        return services[course_id]

    async def call_service[T](
        self, course_id: str, function: Callable[..., T], *arguments: Any
    ) -> T:
        """Return `function(service, *arguments)`, called on the service's own thread."""
        course_service = self.get_service(course_id)
        future = course_service.executor.submit(function, course_service, *arguments)
        return await asyncio.wrap_future(future)

    async def is_read_only(self) -> bool:
        is_allowed = self.authorizer.is_authorized(self, self.current_user, "write", "hw3-desk")
        return not await ensure_async(is_allowed)


class RedirectHandler(CourseHandler):
    @web.authenticated
    @authorized
    def get(self) -> None:
        self.redirect(url_path_join(self.base_url, get_desk_path(self.own_course)))


class IndexHandler(CourseHandler):
    @web.authenticated
    @authorized
    async def get(self, course_id: str) -> None:
        self.get_service(course_id)
        config = {
            "xsrf_token": self.xsrf_token.decode(),
            "hub_user": self.hub_user,
            "default_author": getpass.getuser(),
            "is_read_only": await self.is_read_only(),
            "upload_limits": _get_upload_limits(),
        }
        self.set_header("Cache-Control", "no-store")
        self.finish(rendering.render_index(config))


class ScriptHandler(CourseHandler):
    @web.authenticated
    @authorized
    def get(self, name: str) -> None:
        if not (path := rendering.STATIC_DIRECTORY / name).is_file():
            raise web.HTTPError(404)
        self.set_header("Cache-Control", "no-cache")
        self.set_header("Content-Type", "text/javascript; charset=utf-8")
        self.finish(path.read_bytes())


class FileHandler(CourseHandler):
    """Serves the files that the pages link to, and nothing else of the course."""

    @property
    def content_security_policy(self) -> str:
        return FILE_POLICY

    @web.authenticated
    @authorized
    async def get(self, course_id: str, link: str) -> None:
        try:
            content = await self.call_service(course_id, service.CourseService.read_file, link)
        except (KitError, OSError) as error:
            raise web.HTTPError(404) from error
        self.set_header("Cache-Control", "no-store")
        if not link.endswith(".html"):
            self.set_header("Content-Type", "application/octet-stream")
        self.finish(content)


class ApiHandler(CourseHandler, APIHandler):
    @web.authenticated
    @authorized("read")
    async def post(self, course_id: str, name: str) -> None:
        if len(self.request.body) > MAX_REQUEST_BYTES:
            raise web.HTTPError(413, f"The request is larger than {MAX_REQUEST_BYTES} bytes.")
        body, is_read_only = self.get_json_body(), await self.is_read_only()
        if name not in service.ENDPOINTS or not isinstance(body, dict):
            raise web.HTTPError(400, "The desk has no such request.")
        if is_read_only and name not in service.VIEWS:
            status, reply = 403, {"error": "You can look at this course, but not change it."}
        else:
            body |= {"author": self.hub_user} if self.hub_user else {}
            context = state.ServerContext(is_read_only, *self._get_tool_urls(course_id))
            handle_request = service.CourseService.handle_request
            status, reply = await self.call_service(course_id, handle_request, name, body, context)
        self.set_status(status)
        with suppress(StreamClosedError):  # the tab was closed meanwhile
            await self.finish(reply)

    def _get_tool_urls(self, course_id: str) -> tuple[str, str]:
        """Return the URLs of Formgrader and of JupyterLab for this course, or "" for each."""
        root, server_root = self.get_service(course_id).state.course.root, self.own_course.root
        formgrader_url = editor_url = ""
        is_enabled = self.settings["serverapp"].jpserver_extensions.get
        if is_enabled(FORMGRADER_EXTENSION) and root == server_root:
            formgrader_url = url_path_join(self.base_url, "formgrader")
        if is_enabled("jupyterlab") and root.is_relative_to(server_root):
            parts = map(quote, root.relative_to(server_root).parts)
            editor_url = url_path_join(self.base_url, "lab/tree", *parts)
        return formgrader_url, editor_url


@web.stream_request_body
class UploadHandler(CourseHandler, APIHandler):
    """Streams one file to a temporary directory. Every check is made before its first byte."""

    file: BinaryIO | None = None

    async def prepare(self) -> None:  # type: ignore[override]
        await super().prepare()
        if await self.is_read_only():
            raise web.HTTPError(403, "You can look at this course, but not change it.")
        course_id, kind, name = self.path_args
        limit = _get_upload_limits()[kind]
        if int(self.request.headers.get("Content-Length", 0)) > limit:
            raise web.HTTPError(413, "%s is larger than the limit of %g MB.", name, limit / 1e6)
        self.request.connection.set_max_body_size(limit)  # type: ignore[union-attr]
        self.path = self.get_service(course_id).state.create_directory() / sanitize_name(name)
        self.file = self.path.open("wb")

    def data_received(self, chunk: bytes) -> None:
        if self.file:
            self.file.write(chunk)

    def on_connection_close(self) -> None:
        super().on_connection_close()
        if self.file and not self.file.closed:  # the upload was interrupted
            self.file.close()
            shutil.rmtree(self.path.parent)

    @web.authenticated
    def put(self, course_id: str, *_: str) -> None:
        assert self.file
        self.file.close()
        self.get_service(course_id).state.uploads[self.path.parent.name] = self.path
        self.finish({"upload_id": self.path.parent.name})


class ExtensionLoader(CourseHandler):
    """Loads the extensions that `defer_extensions` left out, and repeats the request."""

    @web.authenticated
    def get(self) -> None:
        server = self.settings["serverapp"]
        if not self.own_course.source.is_file():  # Formgrader would miss the course's configuration
            raise web.HTTPError(404, "First release the homework.")
        self.settings["hw3_extension_rule"].matcher = PathMatches("(?!)")  # matches no path
        manager = server.extension_manager
        names = [name for name in server.jpserver_extensions if name not in manager.extensions]
        for name in [name for name in names if server.jpserver_extensions[name]]:
            if manager.add_extension(name, enabled=True):
                manager.link_extension(name)
                manager.load_extension(name)
        self.redirect(self.request.uri or "/")


def defer_extensions(server: ServerApp) -> None:
    """Load JupyterLab, Formgrader and the rest on first use. Importing them takes seconds."""
    server.find_server_extensions()
    pattern = url_path_join(server.base_url, "(?:lab|tree|notebooks|formgrader)(?:/.*)?")
    server.web_app.settings["hw3_extension_rule"] = rule = Rule(
        PathMatches(pattern), ExtensionLoader
    )
    server.web_app.add_handlers(".*$", [rule])


def _load_jupyter_server_extension(server: ServerApp) -> None:
    desk = url_path_join(server.base_url, "hw3/desk")
    course = desk + "/([0-9a-f]+)"
    routes = [
        (desk + "/?", RedirectHandler),
        (course + "/", IndexHandler),
        (desk + r"/[0-9a-f]+/static/(\w+\.js)", ScriptHandler),
        (course + "/files/(.+)", FileHandler),
        (course + r"/api/(\w+)", ApiHandler),
        (course + "/uploads/(submissions|sheet)/([^/]+)", UploadHandler),
    ]
    server.web_app.add_handlers(".*$", routes)
