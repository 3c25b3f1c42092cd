"""Fitting one question on a Dask cluster, whose workers write its table of items themselves."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ibcc.crowd.skills import worker_table
from ibcc.crowd.view import CrowdView
from ibcc.data.question import Question
from ibcc.errors import InputError, require
from ibcc.kernels.threads import available_cores
from ibcc.kinds.base import QuestionModel, Update, rows_sentence
from ibcc.kinds.tables import confusion_table
from ibcc.models.estimator import require_cluster_method
from ibcc.progress import track
from ibcc.project.folder import MODEL, Folder
from ibcc.project.inputs import paths_in
from ibcc.project.results import write_files
from ibcc.project.task import READING, Task, among, settings_in
from ibcc.readers.options import FOR_GOLD
from ibcc.readers.partitions import parquet_files, read_partitioned
from ibcc.text import count

_LOCAL = ("scores", "cut", "anonymise", "groups", "gold_sample", "by")


def fit_on_cluster(
    patterns: Sequence[Path], gold: Any, scheduler: str, folder: Folder, options: Mapping[str, Any]
) -> list[str]:
    """Fit Parquet files, write the tables and the model, and return the findings."""
    settings, reading = settings_in(options), among(options, READING)
    if local := [name for name in _LOCAL if (value := options.get(name)) is not None and value is not False]:
        raise InputError(f"--{local[0].replace('_', '-')} runs on one machine. Leave out --scheduler.")
    require_cluster_method(settings.method)
    files = parquet_files(patterns)
    known = None if gold is None else QuestionModel.read_gold(gold, **among(options, FOR_GOLD))
    model: Any = settings.estimator()
    if model.confusion_prior is None and settings.confusion_prior is not None:
        raise InputError("On a cluster, --confusion-prior takes a row per class, as '4,1;1,4'.")
    with _connected(scheduler, settings.n_jobs):
        model.fit_partitions(read_partitioned(files), known, **reading)
        with folder.writing("fit", False, paths_in(files, gold)) as scratch:
            items = (scratch / "items.parquet").absolute()
            items.mkdir()
            with track("Writing items"):
                model.items_.to_parquet(items, write_index=False)
            if len(list(items.iterdir())) != model.items_.npartitions:
                raise InputError(
                    "The cluster's workers wrote to disks of their own. Give --out a folder that all share."
                )
            matrices = confusion_table(CrowdView(model, matrices_suffice=True))
            write_files([("workers", worker_table(model)), ("confusion", matrices)], scratch, settings.format)
            labels, size = model.problem_.labels, model.cluster_
            Task(Question(labels), options).save(scratch / MODEL, model.contents())
    return [
        rows_sentence(labels, Update(size["labels"], labels.left_out, 0)),
        f"The model ({model.method}) was fitted on {count(size['items'], 'item')} and "
        f"{count(len(labels.workers), 'worker')}, in {count(model.items_.npartitions, 'partition')}. "
        "A fit on a cluster has no report.",
        *model.choices_.values(),
    ]


@contextmanager
def _connected(scheduler: str, n_processes: int | None) -> Iterator[None]:
    """Make the scheduler at this address, or a new "local" one that listens on loopback alone, Dask's default."""
    distributed = require("distributed", "dask")
    with ExitStack() as stack:
        if scheduler == "local":
            scheduler = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=n_processes or available_cores(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            stack.enter_context(distributed.Client(scheduler, timeout=10))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
        yield
