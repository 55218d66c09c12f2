"""Mark one answer. The first rule that applies decides.

1. Right, in any reasonable form: full marks.
2. No attempt (missing, constant, an input handed back, computed by the helper): none.
3. Right given the student's own earlier answers: full marks, unless those made the step trivial.
4. Explained by known mistakes, by its form, or by a repair of the student's code: part marks.
5. A matrix with slips: the share of its entries that is right.
6. A real attempt that nothing explains: none for now, and a person looks at it.

A mark depends on earlier items only, so nbgrader can settle each one in its own test cell.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hw3.marking.functions import mark_function
from hw3.marking.spec import Answer, FunctionSpec, Givens, ItemSpec, Mark, Verdict
from hw3.marking.values import mark_value


@np.errstate(all="ignore")  # an answer may hold any number
def mark(item: ItemSpec, answer: Answer, earlier: Mapping[str, Mark], givens: Givens) -> Mark:
    """Return the mark of `answer`, given the marks of the `earlier` items."""
    if isinstance(item, FunctionSpec):
        trials = answer.value or []
        own_trials = [trial for trial in trials if "helper_call" not in trial]
        result = mark_function(item, own_trials, earlier)
        if trials != own_trials and result.verdict is Verdict.BLANK:
            call = next(f"{each['helper_call']!s:.80}" for each in trials if "helper_call" in each)
            reason = f"Its results come from the helper's `{call}`, which earns nothing."
            return Mark(item, Verdict.WRONG, reason, value=[], helper_call=call)
    else:
        result = mark_value(item, answer, earlier, givens)
        if answer.helper_call and result.earned:
            reason = (
                f"It was computed with the helper's `{answer.helper_call}`. You may compare your"
                " result with the helper's, but the answer must be your own."
            )
            changes = {"faults": (), "needs_person": True, "helper_call": answer.helper_call}
            return replace(result, verdict=Verdict.WRONG, reason=reason, **changes)  # type: ignore[arg-type]
    if answer.error and result.verdict is Verdict.BLANK:
        reason = f"There is no answer, because the code stopped: `{answer.error}`"
        if "read-only" in answer.error:
            reason += " The given arrays cannot be changed, so work on a `.copy()`."
        return replace(result, verdict=Verdict.WRONG, reason=reason, needs_person=True)
    return result
