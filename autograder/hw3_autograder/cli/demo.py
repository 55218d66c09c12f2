"""`hw3 demo`, and its synthetic class."""

import shlex
import tomllib
from pathlib import Path

import click

from hw3_autograder.errors import KitError
lazy from hw3.plots.views import plot_view
lazy from hw3_autograder.authoring import release
lazy from hw3_autograder.cli.synthetic import NotebookFactory, save_notebook
lazy from hw3_autograder.course import Course
lazy from hw3_autograder.files import NOTEBOOK, Json
lazy from hw3_autograder.grading import batch
lazy from hw3_autograder.marking.verification import verify_solutions
lazy from hw3_autograder.sandbox.backends import select_sandbox

# Two ways to write one mistake that no rule explains, so they make one group at the desk.
SIGN_VOTES = """\
def cosine(u, v):
    agree = np.count_nonzero((u > np.median(u)) == (v > np.median(v)))
    disagree = np.count_nonzero((u > np.median(u)) != (v > np.median(v)))
    return (agree - disagree) / (agree + disagree)"""
SIGN_VOTES_BY_LOOP = """\
def cosine(u, v):
    votes = []
    while len(votes) < len(u):
        is_same = (u[len(votes)] > np.median(u)) == (v[len(votes)] > np.median(v))
        votes.append(1 if is_same else -1)
    return np.mean(votes)"""
RANKS = """\
def softmax(Z):
    ranks = Z.argsort(axis=0).argsort(axis=0) + 1
    return ranks / ranks.sum(axis=0)"""
OTHER_PACKAGE = """\
def one_hot(indices, vocab_size):
    from keras.utils import to_categorical

    return to_categorical(indices, vocab_size).T"""
FROM_THE_HELPER = """\
def cbow_step(W, W_prime, k, j_star, eta):
    from hw3 import backward, forward, update
    from hw3.cbow import as_network

    net = as_network(W, W_prime)
    word, target = one_hot([k], len(W)), one_hot([j_star], len(W))
    new = update(net, backward(net, forward(net, word), target), eta)
    return new.W_1.T, new.W_out.T"""
WITH_THE_PASSES = {
    "Z_1": "values = hw3.forward(hw3.Network(W_1, b_1, W_out, b_out, f_out='relu'), A_in)\n"
    "Z_1 = values.Z_1",
    "A_1": "A_1 = values.A_1",
    "Z_out": "Z_out = values.Z_out",
}
SHARED_SLIPS = {
    "Z_out": "Z_out = W_out @ A_1 + b_out\nZ_out[1, 0] += 10",
    "dW_1": "dZ_1 = grad_A_1(dA_out, Z_out, A_1, W_out) * (Z_1 > 0)\n"
    "dW_1 = dZ_1 @ A_in.T\ndW_1[0, 1] += 3",
    "W_out_new": "W_out_new = W_out - lr * dW_out\nW_out_new[1, 2] -= 0.2",
}


def build_class(factory: NotebookFactory) -> dict[str, Json]:
    """Return five students who show the marks, and twelve for the marking desk."""
    essays = tomllib.loads(Path(__file__).with_name("demo_essays.toml").read_text(encoding="utf-8"))

    def build_student(name: str, *mistakes: str, **answers: str) -> tuple[str, Json]:
        return name, factory.build_independent(name, *mistakes, Q4=essays[name], **answers)

    return {
        "right": factory.build_solved(),
        "blank": factory.build_notebook({}),
        "partial": factory.build_notebook(dict(list(factory.solutions.items())[:11])),
        "one-slip": factory.build_independent(0, "slip", Q4=essays["one-slip"]),
        "wrong": factory.build_independent(
            1,
            *["rows", "slope", "ascent", "case", "edge", "overflow", "sum", "dot", "typo"],
            W_1_shape="W_1_shape = (128, 100)",
            A_out="A_out = [[1, 2], [3]]",
            cbow_step="def cbow_step(W, W_prime, k, j_star, eta):\n    return W, W_prime",
            train_epoch="",
            Q4=essays["wrong"],
        ),
    } | dict(
        [
            build_student("amara"),
            build_student("bao", "rows", "overflow", cosine=SIGN_VOTES),
            build_student("carlos", "no bias", cosine=SIGN_VOTES_BY_LOOP),
            build_student("dalia", one_hot=OTHER_PACKAGE),
            build_student("emeka", **SHARED_SLIPS),
            build_student("farid", **SHARED_SLIPS),
            build_student("greta", "rows", "ascent", "sum", softmax=RANKS),
            build_student("hiro", "edge", cbow_step=FROM_THE_HELPER),
            build_student("ines", "slope", "case", cosine=SIGN_VOTES),
            build_student("jonas", "overflow", **WITH_THE_PASSES),
            build_student("kavya", "mean"),
            build_student("liam", "no mask", "edge"),
        ]
    )


@click.command()
@click.argument(
    "root", metavar="[DIR]", default="demo", type=click.Path(file_okay=False, path_type=Path)
)
def demo(root: Path) -> None:
    """Release the homework into DIR, grade a synthetic class, and plot embeddings."""
    course = Course(root)
    marker = course.state / "demo"
    in_use = course.source.exists() or course.submitted.exists() or course.config_file.exists()
    if in_use and not marker.exists():
        raise KitError(f"{root} is a real course. Give the demo a directory of its own.")
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    release.release_assignment(course, verify_solutions)
    students = build_class(NotebookFactory(course))
    for student, notebook in students.items():
        if not (path := course.get_directory("submitted", student) / NOTEBOOK).exists():
            save_notebook(notebook, path)

    try:
        select_sandbox()
        options = batch.Options(students.__contains__)
    except KitError:
        click.echo("This system cannot confine code. The demo's own notebooks run unconfined.")
        options = batch.Options(students.__contains__, unconfined=True)
    for result in batch.grade_course(course, None, options).results:
        total = "" if result.total is None else f"{result.total:g}"
        click.echo(f"  {result.student:10} {total:>5} / {result.max:g}   {result.status}")

    plot = course.root / "embeddings.png"
    plot_view("male-female").savefig(plot)
    click.echo(f"\nThese {len(students)} students are synthetic. In {course.root}:")
    for label, path in {
        "the students' handout": course.handout,
        "the class report": course.report,
        "one feedback page": course.get_feedback_path("wrong"),
        "the grades": course.grades,
        "shared work": course.similar,
        "an embedding plot": plot,
    }.items():
        click.echo(f"  {label:22} {path.relative_to(course.root)}")
    click.echo(f"\nTo mark their essays and doubts: hw3 mark --course {shlex.quote(str(root))}")
