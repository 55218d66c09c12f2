"""`hw3 train`: from a text to a file of word vectors."""

import sys
from pathlib import Path
from typing import Any

import click

from hw3_autograder.errors import KitError
lazy from hw3 import embeddings, training
lazy from hw3.embeddings.vector_files import validate_projector_paths, validate_vectors_path
lazy from hw3.files import DATA, read_text_blocks, replace_atomically
lazy from hw3.plots.curves import loss_curve
lazy from hw3.plots.figure import validate_figure_path

FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("text", required=False, type=EXISTING_FILE)
@click.option(
    "--out",
    type=FILE,
    required=True,
    help="The vectors: word2vec binary if .bin, else word2vec text. Add .gz to compress.",
)
@click.option("--vocab", default=5000, show_default=True, help="How many words, up to 50,000.")
@click.option("--dim", default=128, show_default=True, help="Hidden units, up to 1,000.")
@click.option("--window", type=int, help="Context words on each side.  [default: 5]")
@click.option(
    "--model", type=click.Choice(["skipgram", "cbow"]), default="skipgram", show_default=True
)
@click.option("--plain", is_flag=True, help="The homework's plain descent, up to 20,000 tokens.")
@click.option("--epochs", type=int, help="[default: 3; more for a long text or a small vocabulary]")
@click.option("--lr", type=float, help="The learning rate.  [default: 0.1, or 1 with --plain]")
@click.option("--min-count", type=click.IntRange(1), help="Minimum word frequency.  [default: 5]")
@click.option("--keep-lines", is_flag=True, help="Do not join hard-wrapped lines.")
@click.option("--outputs", type=click.IntRange(2), help="Words to predict.  [default: 5000]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--input-vectors", is_flag=True, help="Write W_1's columns, without W_out's rows.")
@click.option("--glove", is_flag=True, help="Write GloVe text, which has no header line.")
@click.option("--loss-plot", type=FILE, help="Also draw the loss curve, as .png, .svg or .pdf.")
@click.option("--projector", type=DIRECTORY, help="Also write the Projector's TSV files there.")
@click.option("--encoding", help="The text's encoding, such as cp1252.  [default: detected]")
def train(text: Path | None, out: Path, **options: Any) -> None:
    """Train word vectors on a text.

    TEXT is plain text in any script, compressed or not, or saved pair counts (.npz). Without it,
    the shipped counts for 5,000 English words are used.
    """
    loss_plot, projector = options["loss_plot"], options["projector"]
    try:
        if text and out.exists() and out.samefile(text):
            raise ValueError(f"--out would overwrite the text, {text}: choose another name")
        file_format = validate_vectors_path(out, "glove" if options["glove"] else None)
        if loss_plot:
            validate_figure_path(loss_plot)
        if projector:
            validate_projector_paths(projector)
        with replace_atomically(out) as temporary_path:  # an unwritable directory fails early
            run = _run_training(text or DATA / "counts.npz", options)
            table = run.input_embeddings if options["input_vectors"] else run.embeddings
            embeddings.save(table, temporary_path, file_format)
        click.echo(
            f"Wrote {out}: {len(table):,} words, {options['dim']} dimensions. "
            f"The loss went from {run.losses[0, 0]:.2f} to {run.epoch_losses[-1]:.2f}."
        )
        if projector:
            embeddings.save_projector_files(table, projector)
            click.echo(f"Wrote vectors.tsv and metadata.tsv in {projector}")
        if loss_plot:
            click.echo(f"Wrote {loss_curve(run).save(loss_plot)}")
    except ValueError as error:
        raise KitError(str(error)) from error


def _run_training(source: Path, options: dict[str, Any]) -> training.Run:
    """Train on `source`, a text or saved counts, with the command's `options`."""

    def select_options(*names: str) -> dict[str, Any]:
        given = {name: options[name] for name in names if options[name] is not None}
        return given | {"seed": options["seed"], "progress": sys.stderr.isatty()}

    settings = select_options("dim", "model", "epochs", "lr", "outputs")
    vocab_size, window = options["vocab"], 5 if options["window"] is None else options["window"]
    training.counts.validate_sizes(vocab_size, window)
    training.run.validate_settings(
        settings["model"], settings["dim"], settings.get("epochs", 1), settings.get("lr", 1)
    )
    reading = {"vocab_size": vocab_size, "window": window, "join_lines": not options["keep_lines"]}
    if source.suffix == ".npz":
        if options["plain"] or options["min_count"] or options["keep_lines"]:
            raise ValueError("--plain, --min-count and --keep-lines need a text: name a text file")
        counts = training.load_counts(source)
        if options["window"] not in (None, counts.window):
            raise ValueError(f"these counts have a window of {counts.window}: give a text")
        return training.train(counts.limit_vocabulary(vocab_size), **settings)
    if options["plain"]:
        if options["min_count"] or options["outputs"]:
            raise ValueError("--plain uses every word, so it takes no --min-count or --outputs")
        blocks = read_text_blocks(source, options["encoding"])
        return training.train_plain(blocks, **reading, **settings)
    counts = training.count_file(source, **reading, **select_options("encoding", "min_count"))
    return training.train(counts, **settings)
