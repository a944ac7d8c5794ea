"""Per-machine tasks on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from prefect.task_runners import TaskRunner

from rca.model.errors import ConfigError
from rca.pipeline import Job
from rca.store.sql_snapshot import shared_snapshots

WAIT_SECONDS = 30


@contextmanager
def dask_runner(address: str) -> Iterator[TaskRunner[Any]]:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise ConfigError("`cluster` needs Dask. Install shopfloor-rca with its `dask` extra.") from None
    from flows.worker import Setup

    with DaskTaskRunner(address=address, client_kwargs={"timeout": WAIT_SECONDS}) as runner:
        try:
            client = runner.client
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"cluster: no Dask scheduler with workers answers at {address} ({error}). "
                "Start it, or remove `cluster` to run on this machine."
            ) from error
        client.register_plugin(Setup())
        yield runner


@contextmanager
def jobs_for_workers(job: Job) -> Iterator[list[Job]]:
    """A job for each machine, which reads that machine's Parquet files in place of the store."""
    groups = [[*machine.tags.values(), *job.frame.ambient.values()] for machine in job.machines]
    with shared_snapshots(job.store, job.plant.path.parent, groups, job.frame.since, job.frame.until) as snapshots:
        yield [replace(job, store=cast(Any, snapshot)) for snapshot in snapshots]
