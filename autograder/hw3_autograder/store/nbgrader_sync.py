"""nbgrader's own rows: write each status to them, and import what was edited in Formgrader.

A `Mirror` records what was last written. Rows that differ from it were edited outside the kit. A
status that differs from it is still to be written. This module uses SQL, because nbgrader's API
commits each grade separately and is slow to import.
"""

import uuid
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import astuple, replace

from hw3_autograder.database import MIRRORS
from hw3_autograder.database.events import CLASS_WIDE, EventKind, EventLog
from hw3_autograder.errors import KitError
from hw3_autograder.files import ASSIGNMENT, decode_json, encode_json
from hw3_autograder.store.manual_grades import Comment, ItemResult, ManualGrade
from hw3_autograder.store.status import NO_GRADE, GradeStatus, NbgraderInput, ResultSummary

FORMGRADER = "someone in Formgrader"

_COLUMN_TYPES: dict[str, Any] = dict.fromkeys(["duedate", "timestamp"], sa.DateTime)
_COLUMN_TYPES |= {"extension": sa.Interval, "flagged": sa.Boolean, "needs_manual_grade": sa.Boolean}

type Row = tuple[Any, ...]


def _describe_table(name: str, columns: str) -> sa.TableClause:
    names = ["id", *columns.split()]
    return sa.table(name, *(sa.column(column, _COLUMN_TYPES.get(column)) for column in names))


STUDENT = _describe_table("student", "first_name last_name")
ASSIGNMENTS = _describe_table("assignment", "duedate")
SUBMISSION = _describe_table("submitted_assignment", "assignment_id student_id timestamp extension")
NOTEBOOK = _describe_table(
    "submitted_notebook", "assignment_id notebook_id late_submission_penalty flagged"
)
GRADE = _describe_table(
    "grade", "notebook_id cell_id auto_score manual_score extra_credit needs_manual_grade"
)
COMMENT = _describe_table("comment", "notebook_id cell_id manual_comment")


class ManualRow(Struct, frozen=True, array_like=True, gc=False):
    points: float | None = None
    extra: float | None = None
    needs_review: bool = False


class EditableRows(Struct):
    """What nbgrader and Formgrader can edit, for one student. Default rows are omitted."""

    inputs: NbgraderInput = NbgraderInput()
    automatic_total: float = 0
    grades: dict[str, ManualRow] = {}
    comments: dict[str, str] = {}


class Mirror(Struct):
    rows: EditableRows
    attempt_key: str = ""  # of the attempt that Formgrader shows
    results_version: str = ""
    penalty: float = 0
    timestamp: datetime | None = None  # naive, in UTC


def build_mirror(status: GradeStatus) -> Mirror:
    """Return what nbgrader's rows should hold. An outdated grade is shown, flagged for review."""
    rows = EditableRows(status.nbgrader_input, status.summary.automatic_total)
    rows.comments = status.comments | status.outdated_comments
    queued = {*status.to_mark, *status.to_check}
    for item in queued | status.manual.keys():
        grade = status.manual.get(item, NO_GRADE)
        if (row := ManualRow(grade.points, grade.extra, item in queued)) != ManualRow():
            rows.grades[item] = row
    score, time = sum(filter(None, status.points.values())), status.submitted_at
    penalty = 0 if status.total is None else round(score - status.total, 6)
    time = time.astimezone(UTC).replace(tzinfo=None) if time and time.tzinfo else time
    return Mirror(rows, status.summary.attempt_key, status.results_version, penalty, time)


class NbgraderTables:
    def __init__(self, log: EventLog) -> None:
        self.log, self.connection = log, log.connection
        query = sa.text(
            "SELECT a.id, n.id, c.id, c.name, c.type, COALESCE(g.max_score, t.max_score)"
            " FROM assignment a JOIN notebook n ON n.assignment_id = a.id"
            " JOIN base_cell c ON c.notebook_id = n.id"
            " LEFT JOIN grade_cells g ON g.id = c.id LEFT JOIN task_cells t ON t.id = c.id"
            " WHERE a.name = :name AND n.name = :name"
        )
        has_tables = sa.inspect(self.connection).has_table("base_cell")
        cells = self.connection.execute(query, {"name": ASSIGNMENT}).all() if has_tables else []
        if not cells:
            raise KitError(
                "The gradebook is missing, or does not know hw3. No mark of hw3's is lost."
                f" Run `hw3 release --course {log.course.root}`, and then `hw3 grade`."
            )
        self._assignment_id, self._notebook_id = cells[0][:2]
        self.max_points = {cell[3]: cell[5] for cell in cells if cell[4] != "SolutionCell"}
        #: The item of each cell that has a grade, and of each that has a comment, by cell ID.
        self.graded_items = {cell[2]: cell[3] for cell in cells if cell[4] != "SolutionCell"}
        self.commented_items = {
            cell[2]: cell[3].removesuffix("-answer") for cell in cells if cell[4] != "GradeCell"
        }

    def find_submissions(self, students: Collection[str] | None) -> dict[str, Any]:
        """Return each student's row, with `id`, `notebook_id` and nbgrader's other columns."""
        notebook_id = NOTEBOOK.c.id.label("notebook_id")
        query = sa.select(SUBMISSION, notebook_id, NOTEBOOK.c.flagged).where(
            SUBMISSION.c.assignment_id == self._assignment_id,
            NOTEBOOK.c.assignment_id == SUBMISSION.c.id,
            NOTEBOOK.c.notebook_id == self._notebook_id,
        )
        rows = self.log.select(query, SUBMISSION.c.student_id, students)
        return {row.student_id: row for row in rows}

    def has_student(self, student: str) -> bool:
        return bool(self.log.select(STUDENT.select(), STUDENT.c.id, [student]))

    def read_rows(self, students: Collection[str] | None) -> dict[str, EditableRows]:
        rows, by_id = {}, {}
        for student, row in self.find_submissions(students).items():
            inputs = NbgraderInput(
                bool(row.flagged), (row.extension or timedelta()).total_seconds()
            )
            rows[student] = by_id[row.notebook_id] = EditableRows(inputs)
        query = sa.select(GRADE.c.notebook_id, sa.func.sum(GRADE.c.auto_score))
        query = query.group_by(GRADE.c.notebook_id)
        for key, total in self.log.select(query, GRADE.c.notebook_id, by_id):
            by_id[key].automatic_total = round(total or 0, 6)
        is_set = GRADE.c.manual_score.is_not(None) | GRADE.c.extra_credit.is_not(None)
        query = GRADE.select().where(is_set | GRADE.c.needs_manual_grade)
        for _, key, cell, _, *values in self.log.select(query, GRADE.c.notebook_id, by_id):
            if cell in self.graded_items:
                by_id[key].grades[self.graded_items[cell]] = ManualRow(*values)
        query = COMMENT.select().where(COMMENT.c.manual_comment != "")
        for _, key, cell, text in self.log.select(query, COMMENT.c.notebook_id, by_id):
            if cell in self.commented_items:
                by_id[key].comments[self.commented_items[cell]] = text
        return rows

    def read_automatic_points(self, student: str) -> dict[str | None, float | None]:
        notebook_ids = [row.notebook_id for row in self.find_submissions([student]).values()]
        rows = self.log.select(GRADE.select(), GRADE.c.notebook_id, notebook_ids)
        return {self.graded_items.get(row.cell_id): row.auto_score for row in rows}

    def read_mirrors(self, students: Collection[str] | None) -> dict[str, Mirror]:
        query = MIRRORS.select().where(MIRRORS.c.student != CLASS_WIDE)
        rows = self.log.select(query, MIRRORS.c.student, students)
        return {student: decode_json(state, Mirror) for student, state in rows}

    def save_mirrors(self, mirrors: Mapping[str, Any]) -> None:
        """Replace each student's mirror. None deletes it."""
        statement = MIRRORS.delete().where(MIRRORS.c.student == sa.bindparam("name"))
        self.connection.execute(statement, [{"name": student} for student in mirrors])
        states = [(name, encode_json(each).decode()) for name, each in mirrors.items() if each]
        self._insert(MIRRORS, states)

    def synchronize_due_date(self) -> datetime | None:
        """Log a changed due date, or write back the logged one after a restore. Return it."""
        query = sa.select(ASSIGNMENTS.c.duedate).filter_by(id=self._assignment_id)
        current = NbgraderInput(due_date=self.connection.scalar(query))
        state = self.connection.scalar(sa.select(MIRRORS.c.state).filter_by(student=CLASS_WIDE))
        mirrored = decode_json(state or "{}", NbgraderInput)
        inputs = self.log.get_values(EventKind.NBGRADER, NbgraderInput, student=CLASS_WIDE)
        if not current == mirrored == (logged := inputs.get("", NbgraderInput())):
            with self.log.transaction():
                if current != mirrored:
                    self.log.append(EventKind.NBGRADER, CLASS_WIDE, "", logged := current)
                self._update(ASSIGNMENTS, [(self._assignment_id, logged.due_date)])
                self.save_mirrors({CLASS_WIDE: logged})
        return logged.due_date

    def import_edits(
        self, student: str, old: EditableRows, new: EditableRows, seen: ResultSummary
    ) -> None:
        """Log each difference between `old` and `new`. `seen` has the answers that were shown."""
        append = partial(self.log.append, author=FORMGRADER, change_id=uuid.uuid4().hex)
        if new.inputs != old.inputs:
            append(EventKind.NBGRADER, student, "", new.inputs)
        for item in self.graded_items.values():
            before, after = old.grades.get(item, ManualRow()), new.grades.get(item, ManualRow())
            if after not in (before, replace(before, needs_review=True)):
                grade = self._convert_grade(student, item, before, after, seen)
                append(EventKind.GRADE, student, item, grade)
        for item in set(self.commented_items.values()):
            if (text := new.comments.get(item, "")) != old.comments.get(item, ""):
                append(EventKind.COMMENT, student, item, Comment(text, **seen.get_reference(item)))

    def write_statuses(self, statuses: list[GradeStatus], mirrors: Mapping[str, Mirror]) -> None:
        """Write the rows in which `statuses` differ from `mirrors`. Call this in a transaction."""
        statuses = [each for each in statuses if build_mirror(each) != mirrors.get(each.student)]
        self._add_submissions([each for each in statuses if each.student not in mirrors])
        existing = self.find_submissions([status.student for status in statuses])
        submissions, notebooks, grades, comments = [], [], [], []
        for status in statuses:
            row, new = existing[status.student], build_mirror(status)
            old = mirrors.get(status.student, Mirror(EditableRows()))
            extension = timedelta(seconds=new.rows.inputs.extension_seconds) or None
            submissions.append((row.id, new.timestamp or row.timestamp, extension))
            notebooks.append((row.notebook_id, new.penalty, new.rows.inputs.flagged))
            is_regraded = old.results_version != new.results_version
            is_regraded |= old.rows.automatic_total != new.rows.automatic_total
            for cell, item in self.graded_items.items():
                if is_regraded or old.rows.grades.get(item) != new.rows.grades.get(item):
                    manual = astuple(new.rows.grades.get(item, ManualRow()))
                    grades.append((row.notebook_id, cell, status.results[item].points, *manual))
            for cell, item in self.commented_items.items():
                if is_regraded or old.rows.comments.get(item) != new.rows.comments.get(item):
                    comments.append((row.notebook_id, cell, new.rows.comments.get(item)))
        self._update(SUBMISSION, submissions)
        self._update(NOTEBOOK, notebooks)
        self._write_cells(GRADE, grades)
        self._write_cells(COMMENT, comments)
        if statuses:
            self.save_mirrors({status.student: build_mirror(status) for status in statuses})

    def delete_student(self, student: str) -> None:
        """Delete the student's submission of hw3, and the student if they have no other."""
        for row in self.find_submissions([student]).values():
            for table in (GRADE, COMMENT):
                self.connection.execute(table.delete().filter_by(notebook_id=row.notebook_id))
            self.connection.execute(NOTEBOOK.delete().filter_by(id=row.notebook_id))
            self.connection.execute(SUBMISSION.delete().filter_by(id=row.id))
        has_others = sa.exists().where(SUBMISSION.c.student_id == student)
        self.connection.execute(STUDENT.delete().where(STUDENT.c.id == student, ~has_others))
        self.save_mirrors({student: None})

    def _convert_grade(
        self, student: str, item: str, before: ManualRow, after: ManualRow, seen: ResultSummary
    ) -> ManualGrade:
        result = seen.items.get(item) or ItemResult(None, self.max_points[item], "", "")
        # If the item's points have changed since, it is unknown which maximum the marker saw.
        is_known = item in seen.items and result.max_points == self.max_points[item]
        bonus = 0 if result.max_points else after.points  # a fraction of 0 points cannot hold it
        extra = (after.extra or 0) + bonus if bonus else after.extra
        reference = seen.get_reference(item) if is_known else {}
        fraction = result.to_fraction(after.points)
        grade = ManualGrade(fraction, extra, not after.needs_review, **reference)
        previous = self.log.get_values(EventKind.GRADE, ManualGrade, student=student).get(item)
        if previous and previous.refers_to(result, seen.sha256) and after.points is not None:
            by_criteria = previous.by_criteria and after.points == before.points
            return replace(grade, criteria=previous.criteria, by_criteria=by_criteria)
        return grade

    def _add_submissions(self, statuses: list[GradeStatus]) -> None:
        """Add the rows of each student, submission and notebook that nbgrader does not have."""
        names = {status.student: status.identity.name for status in statuses}
        known = {row.id for row in self.log.select(STUDENT.select(), STUDENT.c.id, names)}
        students, submissions, notebooks = [], [], []
        for student in sorted(names.keys() - self.find_submissions(names).keys()):
            submission_id = uuid.uuid4().hex
            submissions.append((submission_id, self._assignment_id, student, None, None))
            notebooks.append((uuid.uuid7().hex, submission_id, self._notebook_id, 0, False))
            if student not in known:  # Formgrader puts names into its pages unescaped
                name = "".join(char for char in names[student] if char.isalnum() or char in " .-")
                first, _, last = (name[:128] or student).rpartition(" ")
                students.append((student, first or (student if student != last else ""), last))
        for table, rows in ((STUDENT, students), (SUBMISSION, submissions), (NOTEBOOK, notebooks)):
            self._insert(table, rows)

    def _write_cells(self, table: sa.TableClause, rows: Sequence[Row]) -> None:
        """Insert or update `rows`, which each begin with a notebook ID and a cell ID."""
        query = sa.select(table.c.notebook_id, table.c.cell_id, table.c.id)
        existing = self.log.select(query, table.c.notebook_id, {row[0] for row in rows})
        ids = {row[:2]: row[2] for row in existing}
        self._update(table, [(ids[row[:2]], *row[2:]) for row in rows if row[:2] in ids])
        self._insert(table, [(uuid.uuid7().hex, *row) for row in rows if row[:2] not in ids])

    def _insert(self, table: sa.TableClause, rows: Sequence[Row]) -> None:
        self._execute_many(table.insert(), table.columns.keys(), rows)

    def _update(self, table: sa.TableClause, rows: Sequence[Row]) -> None:
        """Each of `rows` is an ID, followed by values for the last columns of `table`."""
        names = ["row_id", *table.columns.keys()[1 - len(rows[0]) :]] if rows else []
        self._execute_many(table.update().where(table.c.id == sa.bindparam("row_id")), names, rows)

    def _execute_many(self, statement: Any, names: list[str], rows: Sequence[Row]) -> None:
        if rows:
            self.connection.execute(statement, [dict(zip(names, row, strict=True)) for row in rows])
