"""What each choice is worth, on English and on code."""

from pyspark.sql import SparkSession

from benchmarks.common import figures, parser, print_table, sample_for, trained

SIZE = 32_768
ROOM = SIZE - 257
CHOICES = {
    "the preset (`savings`, raw size 8x)": {},
    "no filter (raw size 1x)": {"filter": "usage", "raw_size": ROOM},
    "`usage`, raw size 4x": {"filter": "usage", "raw_size": 4 * ROOM},
    "`usage`, raw size 8x": {"filter": "usage"},
    "`savings`, raw size 2x": {"raw_size": 2 * ROOM},
    "`savings`, raw size 4x": {"raw_size": 4 * ROOM},
    "`savings`, raw size 16x": {"raw_size": 16 * ROOM},
    "`portable`": {"cost": "portable"},
    "`cross_lines = false`": {"cross_lines": False},
    "`max_digits = 1`": {"max_digits": 1},
}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--megabytes", type=float, default=20, help="of each kind, at most")
    given = arguments.parse_args()
    SparkSession.builder.config("spark.driver.bindAddress", "127.0.0.1").config(
        map={"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False}
    ).getOrCreate()

    def ratio(kind: str, settings: dict[str, object]) -> float:
        folder = given.corpus / "train" / kind
        vocab = trained(
            given.work,
            folder,
            SIZE,
            sample_for(folder, given.megabytes),
            preset="paper",
            **settings,
        )
        return figures(vocab, given.corpus / "heldout" / kind)["bytes_per_token"]

    def cell(kind: str, settings: dict[str, object]) -> str:
        value = ratio(kind, settings)
        return f"{value:.3f} ({value / ratio(kind, {}) - 1:+.1%})"

    print_table(
        ["choice", "en", "code"],
        ((name, cell("en", chosen), cell("code", chosen)) for name, chosen in CHOICES.items()),
    )
