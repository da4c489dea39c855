"""The refilter command."""

from typing import Annotated, Any

from typer import Argument

from cnfmce._base.files import as_path
from cnfmce._base.settings import Recipe
from cnfmce._base.settings.training import CHANGEABLE
from cnfmce._base.text import printable
from cnfmce._cli.options import Output, Overwrite, flags_of, with_settings

_VOCAB = "A folder, or a version of a store, that was trained with --keep-usage."


@with_settings(flags_of(Recipe, *CHANGEABLE))
def refilter(
    vocab: Annotated[str, Argument(metavar="VOCAB", help=_VOCAB)],
    output: Output,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Choose the tokens again, without the corpus.

    A setting that is not given stays as it was. --ban and --force add to the earlier ones.
    """
    from cnfmce._training.run.refilter import refilter_into

    vocabulary, _ = refilter_into(vocab, settings, as_path(output), overwrite=overwrite)
    print(f"{printable(output)}: {len(vocabulary):,} tokens, fingerprint {vocabulary.fingerprint}")
