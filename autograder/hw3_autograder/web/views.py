"""The requests that only read: the counts in the header, lists, cards and pages."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import parse_qsl

from msgspec import Meta
from rapidfuzz import fuzz, process

from hw3_autograder.errors import KitError
from hw3_autograder.files import Json, compute_short_hash, validate_data
from hw3_autograder.lms.sheets import split_words
from hw3_autograder.marking.feedback import ReviewReason
from hw3_autograder.reports import load_similar_pairs
from hw3_autograder.reports.markup import render_markdown
from hw3_autograder.reports.pages import write_feedback_pages
from hw3_autograder.similarity import SimilarPair
from hw3_autograder.store import GradeStatus
from hw3_autograder.store.manual_grades import match_reworded_criteria, split_paragraphs
from hw3_autograder.web import jobs
from hw3_autograder.web.rendering import describe_status, list_tags, render_template
from hw3_autograder.web.state import CourseState, Group, Request, get_anonymous_id, get_guides
lazy from hw3_autograder.sandbox import repair

MAX_ROWS = 200  # in a list; a search finds the rest
MAX_COMMENTS = 500
MAX_REPAIR_TARGETS = 20  # right answers, nearest first, that are aligned with a wrong one

View = Literal["essays", "groups", "shared", "students"]
Page = Literal["overview", "release", "grade", "deadline", "export"]


class Row(NamedTuple):
    id: str
    title: str
    detail: str
    points: float | None = None
    is_waiting: bool = False
    search_text: str = ""  # further text by which a search finds it


def build_summary(request: Request) -> Json:
    """Return the tabs' counts, and each question's criteria and reusable comments."""
    state, snapshot, store = request.state, request.state.snapshot, request.opened_store
    statuses, guides = snapshot.statuses.values(), get_guides(store.assignment) if store else {}
    usage: dict[str, Counter[str]] = defaultdict(Counter)
    comments = Counter(pair for status in statuses for pair in status.comments.items())
    for (item, comment), count in comments.items():
        usage[item].update(dict.fromkeys(split_paragraphs(comment), count))
    return {
        "title": store.assignment.title.partition(":")[0] if store else "",
        "essay_counts": {item: len(snapshot.unmarked[item]) for item in guides},
        "doubt_count": sum(group.is_waiting for group in snapshot.groups.values()),
        "tag_counts": Counter(tag for status in statuses for tag in list_tags(status)),
        "student_count": len(statuses),
        "criteria": {item: _build_criteria(request, item) for item in guides},
        "comments": {
            item: [text for text, _ in counts.most_common(MAX_COMMENTS)]
            for item, counts in usage.items()
        },
        "revision": snapshot.revision,
        "is_job_running": state.is_job_running,
        "grading": [job.progress for job in state.list_jobs("grade") if job.is_running],
        "publish_error": state.publish_error if store else "",
    }


def list_rows(request: Request, view: View, query: Annotated[str, Meta(max_length=200)]) -> Json:
    """Return the rows that have every word of `query`. `is:TAG` selects students by their tags."""
    tags = {word.removeprefix("is:") for word in query.split() if word.startswith("is:")}
    words = split_words(" ".join(word for word in query.split() if not word.startswith("is:")))
    candidates = {
        "essays": _iter_essay_rows(request, bool(words)),
        "groups": _iter_group_rows(request),
        "shared": _iter_pair_rows(request),
        "students": _iter_student_rows(request, tags),
    }[view]
    exact_rows: list[Row] = []  # whole words come first, so that 309 finds 309 before 1309
    other_rows: list[Row] = []
    for row in candidates:
        row_words = split_words(f"{row.title} {row.detail} {row.search_text}") if words else []
        if all(word in " ".join(row_words) for word in words):
            (exact_rows if set(words) <= set(row_words) else other_rows).append(row)
        if len(exact_rows) == MAX_ROWS:
            break
    rows = (exact_rows + other_rows)[:MAX_ROWS]
    return {"rows": [row._replace(search_text="")._asdict() for row in rows]}


def get_card(request: Request, view: View) -> Json:
    store, envelope, item = request.store, request.envelope, request.envelope.item
    if view == "students":
        return {"card": _build_student_card(request, request.load_status())}
    if view == "groups" and (group := request.state.snapshot.groups.get(envelope.id)):
        return {"card": _build_group_card(request, group)}
    if view == "shared" and (pair := _load_pairs(request).get(envelope.id)):
        return {"card": {"id": envelope.id, "html": render_template("pair", request, pair=pair)}}
    if view == "essays" and _has_essay(status := request.load_status(), item):
        needs_lease = item in status.to_mark and not request.context.is_read_only
        lease = item, envelope.page_id, envelope.author, [status.student]
        if needs_lease and not store.acquire_leases(*lease):
            holder = store.get_leases(item, envelope.page_id).get(status.student, "Someone")
            raise KitError(f"{holder} is marking this essay.")
        return {"card": build_essay_card(request, status)}
    raise KitError("That entry is gone. Choose another from the list.")


def get_page(request: Request, name: Page, form: str = "") -> Json:
    """`form` has the fields of a late policy to preview, as a URL's query."""
    if request.failure and (name != "release" or request.failure.is_question):
        return {"html": render_template("unavailable", request, name=name)}
    values: Json = {"jobs": request.state.list_jobs(name), "files": list_downloads(request.state)}
    if name == "deadline":
        table = build_late_table(request, form) if form else None
        values["changes"] = None if table is None else request.store.preview_late_policy(table)
        values |= {"form": form, "upload_id": dict(parse_qsl(form)).get("upload_id", "")}
        values["version"] = get_policy_version(request.store.settings.late)
    return {"html": render_template(name, request, **values)}


def list_downloads(state: CourseState) -> dict[str, Path]:
    """Return each existing file that a page offers, by its link."""
    course, names = state.course, [jobs.GRADESCOPE_ZIP, "hw3-quiz.html", "hw3-quiz-key.html"]
    paths = [course.report, course.grades, course.handout, course.key]
    downloads = {path.name: path for path in [*paths, *(course.root / name for name in names)]}
    for job in state.list_jobs("export")[:1]:
        if job.result and (output_path := job.options.get("output_path")):
            downloads |= {f"{job.id}/{path.name}": path for path in output_path.parent.iterdir()}
    return {link: path for link, path in downloads.items() if path.is_file()}


def build_late_table(request: Request, form: str) -> Json:
    """Return the [late] table of hw3.toml that the Deadline page's `form` gives."""
    fields = defaultdict(str, parse_qsl(form))
    table = request.store.settings.late | {"time_zone": fields["time_zone"]}
    table["deadline"] = fields["deadline"].replace("T", " ")
    for name in ("percent_per_day", "grace_minutes"):
        table[name] = validate_data(fields[name] or "0", int | float, name, strict=False)  # type: ignore[arg-type]
    if fields["upload_id"]:
        table["times"] = str(request.state.get_upload(fields["upload_id"]))
    return {name: value for name, value in table.items() if value}


def get_policy_version(table: Mapping[str, Any]) -> str:
    return compute_short_hash(repr({**table, "extensions": None}))


def build_essay_card(request: Request, status: GradeStatus) -> Json:
    id, item = get_anonymous_id(status.student), request.envelope.item
    grade = status.manual.get(item)
    if grade and grade.is_outdated:  # it is shown, but Enter alone must not give it again
        grade = None
    met = {each.text: each.met for each in grade.criteria} if grade and grade.by_criteria else {}
    texts = [criterion.text for criterion in request.store.get_criteria(item)]
    return _build_marking_card(status, item) | {
        "id": id,
        "title": f"Essay {id[:5]}",
        "version": status.get_version(item),
        "halves": [round(2 * level) for level in match_reworded_criteria(met, texts)] or None,
        "points": grade.points if grade else None,
        "html": render_template("essay", request, status=status, item=item),
    }


def _build_marking_card(status: GradeStatus, item: str) -> Json:
    return {
        "item": item,
        "is_waiting": item in status.to_mark or item in status.to_check,
        "max_points": status.results[item].max_points,
        "comments": split_paragraphs(status.comments.get(item, "")),
    }


def _build_group_card(request: Request, group: Group) -> Json:
    store, item, version = request.store, group.item, request.store.get_group_version(group.key)
    status = request.state.load_status(store, group.members[0].student)
    if status.groups.get(item) != group.key:
        raise KitError("These answers have just been replaced, or marked one by one.")
    answer, reason = store.load_feedback(status.student)[item], status.to_check.get(item)
    result, proposal = status.results[item], reason and _propose_repair(request, item, answer.code)
    points = result.points if reason else status.points[item]
    if reason is ReviewReason.NOT_IN_RELEASE:
        points = result.max_points
    elif reason is ReviewReason.UNEXPLAINED and proposal:
        points = max(points or 0, round(proposal.fraction * result.max_points, 2))
    values = {"status": status, "answer": answer, "proposal": proposal, "proposed_points": points}
    return _build_marking_card(status, item) | {
        "id": group.key,
        "title": f"the decision on {item}",
        "version": version,
        "member_count": len(group.members),
        "proposed_points": points,
        "points": None if reason else points,
        "html": render_template("group", request, group=group, **values),
    }


def _propose_repair(request: Request, item: str, code: str) -> repair.Proposal | None:
    """Return the right answer in the class that is nearest to `code`, with a mark for it."""
    assignment, state = request.store.assignment, request.state
    if not (solutions := getattr(assignment.items[item], "solutions", ())):
        return None
    if not state.answers:  # polling loads the rest
        state.load_answers(request.store)
    right = sorted({state.get_answer(each, item).text for each in state.snapshot.statuses.values()})
    nearest = process.extract(code, right, scorer=fuzz.ratio, limit=MAX_REPAIR_TARGETS)
    targets = [*(source for source, _, _ in nearest), *solutions]
    return repair.propose_repair(code, targets, assignment.mistake_cost)


def _build_student_card(request: Request, status: GradeStatus) -> Json:
    if status.student not in request.store.excluded:
        write_feedback_pages(request.store, [status])
    marks = {
        item: {
            "max_points": result.max_points,
            "points": status.points[item],
            "automatic_points": result.points,
            "manual_points": status.manual[item].points if item in status.manual else None,
            "comment": status.comments.get(item, ""),
            "version": status.get_version(item),
        }
        for item, result in status.results.items()
    }
    essays = [item for item in get_guides(request.store.assignment) if _has_essay(status, item)]
    return {
        "id": get_anonymous_id(status.student),
        "title": status.name,
        "marks": marks,
        "html": render_template("student", request, status=status),
        "panel_html": render_template("student_panel", request, status=status, essay_items=essays),
    }


def _build_criteria(request: Request, item: str) -> list[Json]:
    """`rate` is the fraction of a criterion's points that the marked essays have earned."""
    criteria, statuses = request.store.get_criteria(item), request.state.snapshot.statuses.values()
    grades = [status.manual[item].criteria for status in statuses if item in status.manual]
    grades = [grade for grade in grades if len(grade) == len(criteria)]
    return [
        {
            "html": render_markdown(criterion.text),
            "weight": criterion.points,
            "rate": sum(grade[index].met for grade in grades) / len(grades) if grades else None,
        }
        for index, criterion in enumerate(criteria)
    ]


def _has_essay(status: GradeStatus, item: str) -> bool:
    is_marked = item in status.manual and item not in status.groups
    return (item in status.to_mark or is_marked) and not status.summary.unreadable


def _load_pairs(request: Request) -> dict[str, SimilarPair]:
    pairs, statuses = load_similar_pairs(request.state.course), request.state.snapshot.statuses
    current = (pair for pair in pairs if pair.student in statuses)
    return {compute_short_hash(pair.student, pair.other): pair for pair in current}


def _iter_essay_rows(request: Request, is_search: bool) -> Iterator[Row]:
    """Marked essays, newest first. A search or a read-only user gets the unmarked ones too."""
    state, item = request.state, request.envelope.item
    statuses = [each for each in state.snapshot.statuses.values() if _has_essay(each, item)]
    statuses = [status for status in statuses if item not in status.to_mark]
    statuses.sort(key=lambda status: -status.manual[item].entry_id)
    if is_search or request.context.is_read_only:
        statuses += state.snapshot.unmarked[item]
    if statuses:
        state.load_answers(request.store, statuses if is_search else statuses[:MAX_ROWS])
    for status in statuses:
        id, text = get_anonymous_id(status.student), state.get_answer(status, item).text
        is_waiting, search_text = item in status.to_mark, f"{text} {status.comments.get(item, '')}"
        points = None if is_waiting else status.points[item]
        yield Row(id, f"Essay {id[:5]}", text[:80], points, is_waiting, search_text)


def _iter_group_rows(request: Request) -> Iterator[Row]:
    groups = request.state.snapshot.groups.values()
    for group in sorted(groups, key=lambda each: (not each.is_waiting, -len(each.members))):
        first, item, count = group.members[0], group.item, len(group.members)
        reason = first.to_check.get(item) or first.results[item].reason
        detail = f"{count} student{'s' if count > 1 else ''}. {reason.message if reason else ''}"
        points = None if group.is_waiting else first.points[item]
        yield Row(group.key, item, detail, points, group.is_waiting, first.comments.get(item, ""))


def _iter_pair_rows(request: Request) -> Iterator[Row]:
    statuses = request.state.snapshot.statuses
    for id, pair in _load_pairs(request).items():
        other = statuses[pair.other].name if pair.other in statuses else pair.other.strip("()")
        title = f"{statuses[pair.student].name} and {other}"
        yield Row(id, title, "; ".join(pair.why), search_text=f"{pair.student} {pair.other}")


def _iter_student_rows(request: Request, tags: set[str]) -> Iterator[Row]:
    """Those who need attention come first, and those who are left out come last."""
    tagged = [(list_tags(status), status) for status in request.state.snapshot.statuses.values()]
    tagged.sort(key=lambda pair: ("attention" not in pair[0], pair[1].name.casefold()))
    for own_tags, status in tagged:
        if tags.issubset(own_tags):
            id, ids = (
                get_anonymous_id(status.student),
                [status.student, *status.identity.ids.values()],
            )
            is_waiting = "attention" in own_tags
            yield Row(
                id, status.name, describe_status(status), status.total, is_waiting, " ".join(ids)
            )
    for student in sorted(request.store.excluded) if tags <= {"excluded"} else ():
        yield Row(get_anonymous_id(student), student, "left out")
