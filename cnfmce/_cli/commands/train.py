"""The train command."""

from typing import Any

from cnfmce._base.files import as_path
from cnfmce._base.settings import make_settings
from cnfmce._base.text import printable
from cnfmce._cli.options import READING, TRAINING, Inputs, Output, Overwrite, with_settings


@with_settings(TRAINING | READING)
def train(
    output: Output, inputs: Inputs = None, overwrite: Overwrite = False, **settings: Any
) -> None:
    """Train a vocabulary. If it is stopped, the same command resumes."""
    from cnfmce._training.run.job import open_training

    with open_training(make_settings(**settings), None, as_path(output), overwrite) as training:
        vocabulary, provenance = training.on_files(inputs)
    if len(mixture := provenance.manifest["mixture"]) > 1:
        for portion in mixture:
            print(f"{printable(portion['name'])}: {portion['share']:.1%} of the weighted text")
    for kind, count in provenance.manifest.get("secrets_cut", {}).items():
        if count:
            print(f"{kind} cut out of the training text: {count:,}")
    print(f"{printable(output)}: {len(vocabulary):,} tokens, fingerprint {vocabulary.fingerprint}")
