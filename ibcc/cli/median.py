"""`ibcc median`: the consensus of answers that are not categories."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from ibcc.cli.console import say, show_table, tell
from ibcc.cli.options import OUTPUT, LabelFiles, Positive, ReaderFlags, given

Kind = Literal[
    "text", "string", "number", "point", "clustering", "contour", "outline", "segmentation", "graph"
]


@Parameter(name="*", group=Group("Consensus", sort_key=2))
@dataclass(kw_only=True)
class ConsensusOptions:
    """The kind of answer, and its settings."""

    kind: Kind
    "text is for transcriptions, and string for plain edit distance."
    unweighted: bool = False
    "Count every worker the same."
    unit: Literal["word", "character"] | None = None
    "For text (by default word) and string (by default character)."
    skip_blanks: bool | None = None
    "For text: keep words that nobody confirms even where most answers are blank."
    costs: tuple[float, float, float] | None = None
    "For string: the costs of a substitution, an insertion and a deletion."
    average: Literal["robust", "majority", "mean", "median", "geometric", "harmonic"] | None = None
    "For number. robust, the default, is the mean without wild answers. majority prefers the number that most gave."
    n_clusters: Annotated[str | None, Parameter(alias="--clusters")] = None
    "For clustering: a number, or `gap` to cut in the tree's widest gap. By default, the cut of least cost."
    linkage: Literal["average", "single"] | None = None
    "For clustering."
    closed: bool | None = None
    "For contour: the values are radii round a full turn."
    max_step: int | None = None
    "For contour: the most columns between neighbouring rows. By default 1."
    n_regions: Annotated[Positive, Parameter(alias="--regions")] = None
    "For segmentation. By default, the number that agrees best with the inputs."
    jobs: Annotated[Positive, Parameter(alias="--n-jobs")] = None
    "Threads to use for text. By default, all cores."

    def settings(self) -> dict[str, Any]:
        """The settings under the library's names."""
        settings = dict(vars(self))
        settings |= {"weighted": not settings.pop("unweighted"), "n_jobs": settings.pop("jobs")}
        if self.costs:
            from ibcc.median import EditCosts

            settings["costs"] = EditCosts(*self.costs)
        if self.n_clusters and self.n_clusters.isdecimal():
            settings["n_clusters"] = int(self.n_clusters)
        return settings


def median(
    answers: LabelFiles,
    /,
    *,
    out: Annotated[Path, Parameter(group=OUTPUT)],
    plots: Annotated[bool, Parameter(group=OUTPUT)] = False,
    anonymise: Annotated[bool, Parameter(group=OUTPUT, alias="--anonymize")] = False,
    consensus: ConsensusOptions,
    reader: ReaderFlags | None = None,
) -> None:
    """Combine transcriptions, numbers, points, groupings, outlines, segmentations or graphs.

    Parameters
    ----------
    answers
        Tables or exports, as for fit. For the structured kinds: JSON Lines, image or array files, or a folder.
    out
        The table of items (.csv, .tsv, .parquet or .jsonl). The workers' table goes beside it.
    plots
        Draw each item, for contours, outlines and segmentations.
    anonymise
        Replace workers' names in every output.
    """
    from ibcc.median import Consensus, read_answers
    from ibcc.median.reading import Objects
    from ibcc.project.anonymise import anonymise as disguise

    reading = given(reader)
    model = Consensus(
        **consensus.settings(), decimal=reading.get("decimal", "auto") if consensus.kind == "number" else None
    )
    model.check_output(out, plots, answers)
    said = read_answers(answers, model.kind, **reading)
    if anonymise:
        said = replace(said, labels=disguise(said.labels)) if isinstance(said, Objects) else disguise(said)
    written = model.fit(said).write(out, plots)
    tell(f"{model.summary()} The least agreed items:")
    show_table(model.least_agreed())
    say("Wrote " + ", ".join(map(str, written)))
