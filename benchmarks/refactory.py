"""How often the faulty lines of real students' programs are located.

python benchmarks/refactory.py data.zip [--questions 1 3] [--sample 100] [--list]

`data.zip` is in https://github.com/githubhuyang/refactory. It holds 1,783 wrong and 2,442 right
programs by students at the National University of Singapore, and comes with: Yang Hu, Umair Z.
Ahmed, Sergey Mechtaev, Ben Leong and Abhik Roychoudhury, "Re-factoring based Program Repair applied
to Programming Assignments", ASE 2019. The programs run in this process, outside any sandbox.

Each function is set up as an instructor's own exercise. It is marked on the data set's tests. A
repair must also pass random inputs, and is then checked on further ones that no search ran.
"""

import argparse
import ast
import contextlib
import io
import random
import re
import time
import warnings
import zipfile
from collections import Counter, defaultdict
from dataclasses import replace
from difflib import unified_diff

from rapidfuzz.distance import Indel, LCSseq
from rapidfuzz.process import cdist

from hw3.marking.capture import run_cases
from hw3.marking.edit_search import Program, Tester, define_program, extract_program
from hw3.marking.functions import mark_function
from hw3.marking.introspection import compile_with_source
from hw3.marking.spec import Edit, Verdict
from hw3_autograder.authoring.function_compiler import compile_function
from hw3_autograder.sandbox.repair import propose_repair, repair_function

SOLUTION_COUNT, RANDOM_INPUT_COUNT, MIN_KEPT_SHARE = 9, 40, 0.6


def draw_arguments(name, rng):
    """Return random arguments that the question for the function `name` allows."""
    size = rng.randrange(8)
    match name:
        case "search":
            numbers = sorted(rng.sample(range(-9, 12), size))
            return rng.randrange(-10, 13), rng.choice([list, tuple])(numbers)
        case "remove_extras":
            return (rng.choices(range(6), k=size),)
        case "sort_age":
            return ([(rng.choice("MF"), age) for age in rng.sample(range(10, 60), size)],)
        case "top_k":
            return rng.choices(range(1, 10), k=size + 1), rng.randrange(size + 2)
    dates = [(month, day) for month in ("May", "June", "July") for day in ("14", "15", "16", "17")]
    return rng.choice(dates)[name == "unique_day"], tuple(rng.sample(dates, size + 1))


def split_tokens(source):
    """Return the tokens of `source`, without comments and docstrings."""
    code = re.sub(r'(?s)""".*?"""', "", ast.unparse(ast.parse(source)))
    return re.findall(r"\w+|[<>=!+-]=|\S", code)


def split_anonymous_tokens(source):
    """Return the tokens of `source`, with "" for each local variable."""
    names = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)]
    variables = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    tokens = split_tokens(source)
    return ["" if token in variables else token for token in tokens]


def load_programs(source, names):
    """Return the program of each function in `names`. Test calls are left out."""
    namespace = {}
    for node in ast.parse(source).body:
        has_call = any(isinstance(each, ast.Call) for each in ast.walk(node))
        if isinstance(node, ast.FunctionDef) or not has_call:
            with contextlib.suppress(NameError):
                exec(compile_with_source(ast.get_source_segment(source, node)), namespace)
    return {name: extract_program(name, namespace, names) for name in names}


def choose_solutions(reference, sources):
    """Return `reference`, and the sources that most reduce everyone's distance to the chosen."""
    sources = [reference, *sources]
    tokens = [split_anonymous_tokens(source) for source in sources]
    distances = cdist(tokens, tokens, scorer=Indel.normalized_distance)
    chosen = [0]
    while len(chosen) < SOLUTION_COUNT:
        chosen.append(distances.clip(max=distances[chosen].min(axis=0)).sum(axis=1).argmin())
    return [sources[index] for index in chosen]


class Question:
    def __init__(self, archive, number):
        def read_files(prefix):
            paths = (
                f for f in archive.namelist() if f.startswith(f"data/question_{number}/{prefix}")
            )
            texts = (archive.read(path).decode() for path in sorted(paths) if path[-1] != "/")
            return [text.replace("\r\n", "\n") for text in texts]

        self.globals, namespace, tests = "\n".join(read_files("code/global")), {}, defaultdict(list)
        [self.reference] = read_files("code/reference")
        exec(f"{self.globals}\n{self.reference}", namespace)
        for call in read_files("ans/input"):
            name, _, arguments = call.strip().partition("(")
            tests[name].append(eval(f"({arguments[:-1]},)", namespace))
        self.right, self.wrong = (
            [load_programs(f"{self.globals}\n{source}", tests) for source in read_files(directory)]
            for directory in ("code/correct", "code/wrong")
        )
        references = load_programs(self.reference, tests)
        self.items, self.search_items, self.audit_items, self.right_answers = {}, {}, {}, {}
        rng = random.Random(0)
        for name, inputs in tests.items():
            drawn = [draw_arguments(name, rng) for _ in range(2 * RANDOM_INPUT_COUNT)]
            source = f"{references[name].prelude}\n{references[name].source}"
            self.items[name] = compile_function(source, inputs=inputs)
            item = compile_function(source, inputs=inputs, hidden_inputs=drawn[::2])
            self.audit_items[name] = compile_function(source, inputs=drawn[1::2])
            programs = [each[name] for each in self.right]
            self.right_answers[name] = [program.source for program in programs]
            checked = [each.source for each in programs if self.passes(item, each)]
            solutions = choose_solutions(references[name].source, checked)
            self.search_items[name] = replace(item, solutions=solutions)

    def passes(self, item, program):
        return Tester(item, program, self.reference).passes(program.source)

    def is_marked_right(self, name, program):
        """Mark a program that is known to end, as grading does."""
        if not program.source:
            return False
        item, function = self.items[name], define_program(program, name, self.reference)
        trial = {"outcomes": run_cases(item, function), "stand_ins": []}
        return mark_function(item, [trial], {}).verdict is Verdict.RIGHT


def keeps_enough(edits, programs):
    """Return whether the `edits` exist, and keep enough of the tokens of the wrong functions."""
    if not all(edits):
        return False
    pairs = [(split_tokens(edit.before), split_tokens(edit.after)) for edit in edits]
    kept_count = sum(LCSseq.similarity(before, after) for before, after in pairs)
    return kept_count >= MIN_KEPT_SHARE * sum(len(before) for before, _ in pairs)


def measure_program(question, programs):
    """Return the counts for one wrong program, its CPU seconds, and its edits."""
    wrong = {
        name: each
        for name, each in programs.items()
        if not question.passes(question.items[name], each)
    }
    if not wrong:  # it calls a banned function, or returns a tuple for a list
        return Counter(excluded=1), 0, []
    if not all(program.source for program in wrong.values()):
        return Counter(wrong=1, missing=1), 0, []
    start, repairs, proposals, is_refuted = time.process_time(), [], [], False
    for name, program in wrong.items():
        trial = repair_function(question.search_items[name], program, question.reference)
        repairs.append(edit := trial and Edit(**trial["edit"]))
        if not keeps_enough([edit], wrong):
            proposal = propose_repair(program.source, question.right_answers[name])
            edit = proposal and proposal.edit
        proposals.append(edit)
    seconds = time.process_time() - start
    for (name, program), edit in zip(wrong.items(), repairs, strict=True):
        if edit and not question.passes(
            question.audit_items[name], Program(edit.after, program.prelude)
        ):
            is_refuted = True
    counts = Counter(wrong=1, refuted=is_refuted, slow=seconds > 0.5)
    counts["nine"] = keeps_enough(repairs, wrong) and not is_refuted
    counts["class"] = keeps_enough(proposals, wrong) and not is_refuted
    return (
        counts,
        seconds,
        [edit or Edit(p.source, "") for edit, p in zip(repairs, wrong.values(), strict=True)],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("archive", type=zipfile.ZipFile, help="the path of data.zip")
    parser.add_argument("--questions", type=int, nargs="+", default=range(1, 6))
    parser.add_argument("--sample", type=int, help="how many wrong programs of each to draw")
    parser.add_argument("--list", action="store_true", help="print each repair")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = {}
    for number in options.questions:
        with contextlib.redirect_stdout(io.StringIO()):
            question = Question(options.archive, number)
            size = min(options.sample or len(question.wrong), len(question.wrong))
            sample = random.Random(0).sample(question.wrong, size)
            results = [measure_program(question, programs) for programs in sample]
            counts = sum((result[0] for result in results), Counter(right=len(question.right)))
            counts["lost"] = sum(
                not all(question.is_marked_right(*entry) for entry in programs.items())
                for programs in question.right
            )
        rows[number] = counts, [seconds for each, seconds, _ in results if each["wrong"]]
        for edit in (edit for *_, edits in results for edit in edits) if options.list else ():
            before, after = (source.split("\n") for source in (edit.before, edit.after))
            diff = unified_diff(before, after, n=len(before))
            print(f"## {edit.changes} changes, {edit.typos} typos", *list(diff)[3:], sep="\n")
    rows["All"] = (
        sum((counts for counts, _ in rows.values()), Counter()),
        [seconds for _, times in rows.values() for seconds in times],
    )
    print(
        "| Question | Right, losing marks | Wrong | Left out | Function missing | Nine solutions"
        " | With the class | Refuted | Mean s | Slowest s | Over 0.5 s |\n|---" + "|--:" * 10 + "|"
    )
    for label, (counts, times) in rows.items():
        print(
            f"| {label} | {counts['lost']} of {counts['right']} | {counts['wrong']}"
            f" | {counts['excluded']} | {counts['missing']}"
            f" | {counts['nine'] / counts['wrong']:.1%}"
            f" | {counts['class'] / counts['wrong']:.1%} | {counts['refuted']}"
            f" | {sum(times) / len(times):.3f} | {max(times):.2f} | {counts['slow']} |"
        )


if __name__ == "__main__":
    main()
