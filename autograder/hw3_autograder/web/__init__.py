"""The pages of `hw3 mark`, as a Jupyter Server extension. They hold no grading logic.

server     HTTP handlers: login, authorization, uploads and downloads
service    dispatches one course's requests, and keeps its reports current
state      what the server remembers about a course between requests
jobs       releasing, grading and exporting, in a worker process
actions    the requests that change something
views      the requests that only read: counts, lists, cards and pages
rendering  HTML from templates/; static/ has the script
"""


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "hw3_autograder.web.server"}]
