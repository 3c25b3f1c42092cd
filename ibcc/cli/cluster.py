"""`ibcc fit --scheduler`: the same fit on a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ibcc.cli import fitting
from ibcc.cli.options import ModelOptions, ReportOptions
from ibcc.cli.reading import ReaderOptions
from ibcc.errors import InputError, require
from ibcc.kernels.threads import available_cores
from ibcc.models.estimator import IBCC, require_cluster_method
from ibcc.project.folder import results_folder
from ibcc.project.results import write_cluster_fit
from ibcc.readers.frames import parquet_files, read_partitioned
from ibcc.readers.reading import read_gold
from ibcc.report.findings import cluster_findings


def fit_on_cluster(
    patterns: list[Path],
    scheduler: str,
    output: ReportOptions,
    gold: Path | None,
    options: ModelOptions,
    reader: ReaderOptions,
) -> None:
    require_cluster_method(options.method)
    files = parquet_files(patterns)
    inputs = fitting.protect([*files, gold], output, ["workers", "confusion"])
    known = None if gold is None else read_gold(gold, **reader.gold_keywords())
    model, reading = IBCC(options.method, **options.settings()), reader.keywords()
    with _connected(scheduler, options.jobs):
        model.fit_partitions(read_partitioned(files), known, **reading)
        with results_folder(output.out, "fit", inputs) as folder:
            write_cluster_fit(model, folder, fitting.settings_for(output))
    fitting.tell(cluster_findings(model))
    fitting.list_files(output.out, "fit")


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
