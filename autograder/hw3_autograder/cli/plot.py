"""`hw3 plot`: write a query's figure, or the explorer as one HTML file."""

from pathlib import Path

import click

from hw3_autograder.errors import KitError
lazy from hw3.embeddings import Embeddings, explain_unknown_word, load
lazy from hw3.embeddings.table import format_word
lazy from hw3.plots.figure import SIGNATURES, validate_figure_path
lazy from hw3.plots.query import Query, describe_query, parse_query
lazy from hw3.plots.views import plot_query, rank_answers
lazy from hw3.plots.widget import Explorer


class SignedWordsCommand(click.Command):
    """Parses "-horse" in "king -horse +woman" as a word. Only a separate -h shows the help."""

    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, ["--help" if arg == "-h" else arg for arg in args])


@click.command(cls=SignedWordsCommand, context_settings={"help_option_names": ["--help"]})
@click.argument("words", metavar="[QUERY]", nargs=-1)
@click.option(
    "--vectors",
    metavar="NAME|FILE",
    default="shipped",
    help="minilm, glove-50, glove-100, glove-200 or glove-300, which are downloaded once. Or a "
    "GloVe, word2vec or fastText .vec file, compressed or not.  [default: shipped]",
)
@click.option(
    "--compare", default="", metavar="NAME|FILE", help="A second table, for an .html file."
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Read only the first N vectors.")
@click.option("--tsne/--no-tsne", default=True, help="Whether an .html file has the t-SNE map.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The .png, .svg or .pdf figure to write, or the .html explorer.",
)
def plot(
    words: tuple[str, ...], vectors: str, compare: str, limit: int | None, tsne: bool, out: Path
) -> None:
    """Plot a query, or write the interactive explorer as one page.

    \b
    king                            a word's nearest neighbours
    cat dog                         the angle between two words
    king queen man woman            these words
    man:woman king:queen            pairs, joined by arrows
    "pets = cat dog; wild = lion"   groups
    king - man + woman              an analogy
    he to she: nurse pilot          words along an axis
    male-female                     a ready view; also verb-tense, country-capital
    """
    if options := [word for word in words if word.startswith("--")]:
        raise click.NoSuchOption(options[0])
    text, is_page = " ".join(words), out.suffix.lower() == ".html"
    try:
        validate_figure_path(out, [".html"] if compare else list(SIGNATURES))
        embeddings = load(vectors, limit)
        if text or not is_page:
            query = parse_query(text, embeddings)
            _report_query(query, embeddings, vectors)
        if not is_page:
            click.echo(f"Wrote {plot_query(embeddings, query).save(out)}")
            return
        tables = {Path(vectors).name: embeddings}  # a page that is shared shows no directory
        name = Path(compare).name + (" (2)" if Path(compare).name in tables else "")
        tables |= {name: load(compare, limit)} if compare else {}
        explorer = Explorer(tables, text, compare=name)
        for name in tables if tsne else ():
            click.echo(f"Computing t-SNE of {name}. --no-tsne skips it.")
            explorer.add_tsne(name)
        click.echo(f"Wrote {(path := explorer.save(out))} ({path.stat().st_size / 1e6:.1f} MB)")
    except ValueError as error:
        raise KitError(str(error)) from error


def _report_query(query: Query, embeddings: Embeddings, table_name: str) -> None:
    """Print the reading of `query` and its ranking. Raise KitError if it has unknown words."""
    click.echo(f"Read as {describe_query(query)}")
    missing = [word for word in query.words if not (query.view or embeddings.has_vector(word))]
    if errors := [embeddings.create_unknown_word_error(word) for word in missing[:3]]:
        raise KitError("\n".join(explain_unknown_word(e, table_name, True) for e in errors))
    for name in query.words:
        if not query.view and name not in embeddings:
            parts = " and ".join(embeddings.words[i] for i in embeddings.get_part_indices(name))
            click.echo(f"“{name}” has no vector, so the mean of {parts} is used.")
    if query.kind in ("neighbours", "sum"):
        for rank, word, cosine in rank_answers(embeddings, query):
            click.echo(f"{rank:3}. {format_word(word):24} {cosine:.2f}")
