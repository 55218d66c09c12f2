"""The requests that change something. Each passes its arguments to the store, or starts a job."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from hw3_autograder.database.snapshots import resolve_reverted_file
from hw3_autograder.errors import ConflictError, KitError
from hw3_autograder.files import Json, write_file
from hw3_autograder.lms.times import parse_time
from hw3_autograder.store import GradeStatus
from hw3_autograder.web import jobs, views
from hw3_autograder.web.jobs import Failure, Job
from hw3_autograder.web.rendering import find_extensions
from hw3_autograder.web.state import Request, get_anonymous_id

Text = Annotated[str, Meta(max_length=20_000)]
Points = Annotated[float, Meta(ge=0, le=1e6)]
ACTIONS: dict[str, Callable[..., Any]] = {}


def register_action[F: Callable[..., Any]](function: F) -> F:
    ACTIONS[function.__name__] = function
    return function


def _start_job(
    request: Request, page: str, title: str, function: Callable[..., Any], **options: Any
) -> Json:
    request.state.start_job(Job(page, title, function, options, request.envelope.change_id))
    return {"location": f"#{page}"}


def _get_idle_job(request: Request) -> Job:
    """A job that is run again gets a new ID, so that a form for the old one no longer applies."""
    if (job := request.state.jobs.get(request.envelope.id)) is None or job.is_running:
        raise ConflictError("Someone else has just answered that.")
    return job


def _restart_job(request: Request, options: Json) -> None:
    job = request.state.jobs.pop(_get_idle_job(request).id)
    _start_job(request, job.page, job.title, job.function, **job.options | options)


def _parse_time(text: str) -> datetime:
    try:
        return parse_time(text.replace("T", " "))
    except ValueError as error:
        raise KitError(f"The time: {error}.") from error


@register_action
def lease_essays(
    request: Request, held_ids: list[str], last_id: str | None, count: Annotated[int, Meta(le=5)]
) -> Json:
    """Renew the leases on `held_ids`, release the page's others, and lease `count` more essays.

    Each new essay is the free one most like the one before it, starting after `last_id`.
    """
    state, store, envelope = request.state, request.store, request.envelope
    item, students, leased = envelope.item, state.snapshot.students_by_id, list[GradeStatus]()
    held = [students[id] for id in held_ids if id in students]
    if not state.answers:  # polling loads the rest
        state.load_answers(store)
    last = state.snapshot.statuses.get(students.get(last_id or "", ""))

    def get_rank(status: GradeStatus) -> tuple[float, int]:
        """Return the Jaccard similarity to the last essay, and then the length."""
        words = state.get_answer(status, item).words
        last_words = state.get_answer(last, item).words if last else frozenset()
        shared_count = len(words & last_words)
        return shared_count / (len(words) + len(last_words) - shared_count or 1), len(words)

    with store.transaction():
        taken = store.get_leases(item, envelope.page_id)
        free = {status.student: status for status in state.snapshot.unmarked[item]}
        free = {student: free[student] for student in sorted(free.keys() - {*taken, *held})}
        while free and len(leased) < count:
            last = free.pop(max(free.values(), key=get_rank).student)
            if item in (status := state.load_status(store, last.student)).to_mark:
                leased.append(status)
        store.release_leases(envelope.page_id)
        kept = [*held, *(status.student for status in leased)]
        store.acquire_leases(item, envelope.page_id, envelope.author, kept)
    return {
        "cards": [views.build_essay_card(request, status) for status in leased],
        "lost_ids": [get_anonymous_id(student) for student in held if student in taken],
    }


@register_action
def mark_essay(request: Request, halves: list[Literal[0, 1, 2]], comment: Text) -> None:
    """`halves` has the number of halves of each criterion that the essay meets."""
    status, item, version = request.load_status(), request.envelope.item, request.envelope.version
    reason = "" if item in status.to_mark else "marked again by criteria"
    met = [count / 2 for count in halves]
    request.editor.grade_by_criteria(status.student, item, version, met, comment, reason)


@register_action
def set_points(request: Request, points: Points | None, comment: Text, reason: Text) -> None:
    item, version = request.envelope.item, request.envelope.version
    request.editor.set_points(request.student, item, version, points, comment, reason)


@register_action
def decide_group(request: Request, points: Points, comment: Text) -> None:
    if not (group := request.state.snapshot.groups.get(request.envelope.id)):
        raise ConflictError("These answers have just been replaced, or marked one by one.")
    members, version = [member.student for member in group.members], request.envelope.version
    request.editor.decide_group(group.item, group.key, members, version, points, comment)


@register_action
def set_weights(request: Request, weights: list[Points], seen_weights: list[Points]) -> None:
    request.editor.set_criteria_points(request.envelope.item, weights, seen_weights)


@register_action
def reword_comment(request: Request, old_text: Text, new_text: Text) -> None:
    request.editor.reword_comment(request.envelope.item, old_text, new_text)


@register_action
def undo_change(request: Request, target_id: str) -> None:
    request.editor.undo(target_id)


@register_action
def select_attempt(request: Request, number: int) -> None:
    request.editor.select_attempt(request.student, number, request.envelope.version)
    if request.load_status().stale:
        grade_all_attempts(request)


@register_action
def grade_all_attempts(request: Request) -> None:
    options = {"student": request.student, "grade_all_attempts": True}
    title = f"The attempts of {request.load_status().name}"
    _start_job(request, "grade", title, jobs.grade_submissions, **options)


@register_action
def set_time(request: Request, time: Text) -> None:
    request.editor.set_time(request.student, _parse_time(time), request.envelope.version)


@register_action
def override_total(request: Request, reason: Text, total: Points | None = None) -> None:
    request.editor.override_total(request.student, total, reason, request.envelope.version)


@register_action
def set_extension(request: Request, student: Text, days: Points = 0, deadline: Text = "") -> None:
    """With neither `days` nor `deadline`, remove the extension."""
    if days and deadline:
        raise KitError("Give extra days or a deadline, not both.")
    # A student's own page replaces the extensions that are saved under their other IDs too.
    old = find_extensions(request.store, request.load_status()) if request.envelope.id else {}
    extensions = dict.fromkeys(old) | {student.strip(): deadline.replace("T", " ") or days or None}
    changes: dict[tuple[str, ...], Any] = {
        ("late", "extensions", name): value for name, value in extensions.items()
    }
    request.store.update_settings(changes)


@register_action
def set_group(request: Request, members: Text = "") -> None:
    """`members` has one ID, login, email address or name on each line."""
    lines = [line.strip() for line in members.splitlines() if line.strip()]
    request.store.set_preference("groups", lines or None, request.student)


@register_action
def set_excluded(request: Request, is_excluded: bool) -> None:
    request.store.set_excluded(request.student, is_excluded)
    request.state.load_statuses(request.store)


@register_action
def erase_student(request: Request, confirmation: Text) -> Json:
    if confirmation.strip() != (student := request.student):
        raise KitError(f"To confirm, type {student}.")
    if request.state.is_job_running:
        raise KitError("Wait until grading or exporting has finished.")
    request.state.reset_uploads()  # they may hold the student's work
    return _start_job(request, "grade", "Erasing a student", jobs.erase_records, student=student)


@register_action
def start_release(request: Request, new_numbers: bool = False) -> Json:
    return _start_job(request, "release", "Release", jobs.release_homework, new_numbers=new_numbers)


@register_action
def build_quiz(request: Request, variant_count: int) -> Json:
    return _start_job(request, "release", "Quiz", jobs.build_quiz, variant_count=variant_count)


@register_action
def build_gradescope_zip(request: Request) -> Json:
    return _start_job(request, "release", "Gradescope zip", jobs.build_gradescope_zip)


@register_action
def start_grading(request: Request, upload_id: str = "", student: Text = "") -> Json:
    """Grade an upload, or else what is due in the course. A lone notebook needs its `student`."""
    download = request.state.get_upload(upload_id) if upload_id else None
    title = download.name if download else "The course's submissions"
    options, job_id = {"download": download, "student": student}, request.envelope.change_id
    if title.lower().endswith(".ipynb") and not student:
        question = Failure(f"Whose notebook is {title}? It will count.", free_option="student")
        job = Job("grade", title, jobs.grade_submissions, options, job_id, failure=question)
        request.state.jobs[job_id] = job
        return {}
    return _start_job(request, "grade", title, jobs.grade_submissions, **options)


@register_action
def answer_question(
    request: Request, choice: str = "", student: Text = "", text: Text = "", time: Text = ""
) -> None:
    """Run a job again with the answer that has the index `choice`, or with a typed answer."""
    question = _get_idle_job(request).failure or Failure("")
    answer = {str(index): each.answer for index, each in enumerate(question.choices)}.get(choice)
    if answer is None:
        if not question.free_option or bool(student) == bool(text.strip()):
            raise KitError("Choose an answer or type one, but not both.")
        answer = {question.free_option: student or text.strip()}
    _restart_job(request, answer | ({"time": _parse_time(time)} if time else {}))


@register_action
def dismiss_job(request: Request) -> None:
    del request.state.jobs[_get_idle_job(request).id]


@register_action
def resolve_course_question(request: Request, label: Text) -> None:
    """Say which copy of a reverted file is right, so that the store can open."""
    for choice in request.failure.choices if request.failure else ():
        if choice.label == label:
            resolve_reverted_file(request.state.course, **choice.answer)


@register_action
def save_late_policy(request: Request, form: str, upload_id: str = "") -> None:
    """`form` has the previewed fields, as a URL's query."""
    store, saved = request.store, request.store.settings.late
    if request.envelope.version != views.get_policy_version(saved):
        raise ConflictError("Someone else has just changed the late policy. Look at it again.")
    store.preview_late_policy(table := views.build_late_table(request, form))  # validates it
    if upload_id:
        upload = request.state.get_upload(upload_id)
        table["times"] = f"hw3-times{upload.suffix.lower()}"
        write_file(request.state.course.root / table["times"], upload.read_bytes())
    names = sorted((table | saved).keys() - {"extensions"})
    store.update_settings({("late", name): table.get(name) for name in names})


@register_action
def start_export(request: Request, upload_id: str) -> Json:
    grade_file = request.state.get_upload(upload_id)
    return _start_job(request, "export", grade_file.name, jobs.export_grades, grade_file=grade_file)


@register_action
def update_export(
    request: Request,
    is_confirmed: bool = False,
    column: Text = "",
    scale: bool | None = None,
    student: Text = "",
    row_id: Text = "",
) -> None:
    """Preview the export again with other options or, if `is_confirmed`, write its files."""
    job = _get_idle_job(request)
    output_path = request.state.create_directory() / f"filled-{job.title}" if is_confirmed else None
    options: Json = {"column": column, "scale": scale} if column else {}
    if row_id:
        options["matches"] = job.options.get("matches", {}) | {student: [row_id]}
    _restart_job(request, options | {"output_path": output_path})
