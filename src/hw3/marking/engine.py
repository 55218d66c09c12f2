"""The marking loop. The check, the summary, nbgrader's cells and grading all fill a MarkSheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hw3.marking import rules
from hw3.marking.capture import passes_check
from hw3.marking.scoring import MISTAKE_COST, compute_points
from hw3.marking.spec import Answer, FunctionSpec, Givens, ItemSpec, Mark, Trial, Verdict
from hw3.marking.tolerance import are_equal

MAX_VERSIONS = 3


@dataclass
class MarkSheet:
    """One student's marks and points. Answers must be added in notebook order."""

    givens: Givens
    max_points: Mapping[str, float]
    mistake_cost: float = MISTAKE_COST
    marks: dict[str, Mark] = field(default_factory=dict)
    points: dict[str, float] = field(default_factory=dict)

    def add_answer(self, item: ItemSpec, answer: Answer) -> Mark:
        """Mark `answer` in the light of those added so far, and record its mark and points."""
        self.marks.pop(item.name, None)
        mark = rules.mark(item, answer, self.marks, self.givens)
        has_hidden_cases = isinstance(item, FunctionSpec) and item.hidden_case_count
        if has_hidden_cases and mark.verdict not in (Verdict.RIGHT, Verdict.CARRIED):
            mark = self._apply_check_result(mark, answer)
        self.points[item.name] = self._compute_points(mark)
        self.marks[item.name] = mark
        return mark

    def _compute_points(self, mark: Mark) -> float:
        if mark.item.name not in self.max_points:
            return 0.0
        return compute_points(mark, self.marks, self.max_points, self.mistake_cost)

    def _apply_check_result(self, mark: Mark, answer: Answer) -> Mark:
        """Return the mark that the student's check gave, if that earns more than `mark`.

        The exception is a function that seems to have memorised the check's cases.
        """
        item = mark.item
        assert isinstance(item, FunctionSpec)
        count = len(item.public.cases)
        trials = [
            each
            for each in answer.value or ()
            if each.get("stand_ins") == [] and "edit" not in each
        ]
        has_passed = any(passes_check(item, trial["outcomes"]) for trial in trials)
        if not has_passed and len(mark.faults) == 1 and not mark.edit:  # the check gives no more
            return mark
        public = [trial | {"outcomes": trial["outcomes"][:count]} for trial in trials]
        checked = rules.mark(item.public, Answer(public), self.marks, self.givens)
        if checked.verdict is Verdict.RIGHT:
            passed_count = max(
                _count_hidden_passes(item, trial) for trial in trials if "helper_call" not in trial
            )
            if passed_count <= item.hidden_case_count / 2:
                reason = "It passes the check's inputs, but fails most others."
                changes = {"reason": reason, "needs_person": True, "fails_hidden_cases": True}
                return replace(mark, verdict=Verdict.WRONG, faults=(), edit=None, **changes)  # type: ignore[arg-type]
        if self._compute_points(checked) > self._compute_points(mark):
            return replace(checked, item=item)
        return mark


def _count_hidden_passes(item: FunctionSpec, trial: Trial) -> int:
    results = map(item.parse_outcome, trial["outcomes"][-item.hidden_case_count :])
    return sum(map(are_equal, results, item.expected_results[-item.hidden_case_count :]))


def merge_versions(answers: Sequence[Answer]) -> Answer:
    """Return the versions of a function as one answer, of which the best is marked.

    It keeps the first version and the last few, of those that pass the check if any does.
    """
    trials = [trial for answer in answers for trial in answer.value or ()]
    edited = [trial for trial in trials if "edit" in trial]
    trials = [trial for trial in trials if "edit" not in trial]
    trials = [each for each in trials if not each.keys() & {"program", "helper_call"}] or trials
    return Answer(
        [*trials[:1], *trials[1:][1 - MAX_VERSIONS :], *edited[-MAX_VERSIONS:]] or None,
        next((answer.error for answer in answers if answer.error), ""),
        program=next((answer.program for answer in reversed(answers) if answer.program), None),
    )
