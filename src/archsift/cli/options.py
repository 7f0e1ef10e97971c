"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SpaceName = Annotated[
    str, Option("--space", metavar="SPACE", help="nasbench101, nasbench201 or a TOML file.")
]
Metric = Annotated[str, Option(metavar="NAME", help="The name of the score.")]
Minimize = Annotated[bool, Option("--minimize", help="Lower scores are better.")]
Seed = Annotated[int, Option(help="The same seed gives the same choices.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Run = Annotated[Path, Argument(metavar="RUN", help="The study's folder.")]
