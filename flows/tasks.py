"""The pipeline's stages as Prefect tasks."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

from prefect import State, Task, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner
from prefect.utilities.annotations import quote
from threadpoolctl import threadpool_limits

from flows.cluster import dask_runner, jobs_for_workers
from rca import pipeline
from rca.model.errors import RcaError, StoreError
from rca.model.graph import CausalGraph
from rca.model.history import History
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.run import RunResult
from rca.model.table import UnitTable
from rca.report.words import Words, headline

Result = TypeVar("Result")

MARKUP = r"[\\`*_\[\]<>#|~&!]"
RETRY_SECONDS = [2.0, 20.0]

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def progress(message: str) -> None:
    get_run_logger().info("%s", message)
    if tell := listener.get():
        tell(message)


def warn(message: str) -> None:
    get_run_logger().warning("%s", message)
    if listener.get():
        print(f"rca: {message}", file=sys.stderr)


def is_transient(_task: Any, _run: Any, state: State[Any]) -> bool:
    """A mistake in the config or the data will still be there; a full disk or a lost connection may not."""
    error = state.data
    return not isinstance(error, RcaError) or (isinstance(error, StoreError) and error.__cause__ is not None)


def as_task(function: Callable[..., Any], name: str) -> Task[..., Any]:
    return Task(
        function,
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=is_transient,
    )


def stage(function: Callable[..., Result], name: str, *arguments: Any) -> Result:
    """Runs the function as a task. Quoting keeps Prefect from searching large arguments for futures."""
    return cast(Result, as_task(function, name)(*map(quote, arguments)))


def survey(plant: Plant, request: Request) -> tuple[pipeline.Job, UnitTable, CausalGraph]:
    """`pipeline.survey`, with a task for each machine."""
    progress("Joining routes and results")
    job = stage(pipeline.prepare, "prepare", plant, request)
    with ExitStack() as stack:
        runner: TaskRunner[Any]
        if plant.cluster and job.machines:
            runner = stack.enter_context(dask_runner(plant.cluster))
            progress("Writing the readings for the workers")
            jobs = stack.enter_context(jobs_for_workers(job))
        else:
            stack.enter_context(threadpool_limits(1, "blas"))
            runner = stack.enter_context(ThreadPoolTaskRunner(max_workers=os.cpu_count()))
            jobs = [job] * len(job.machines)
        futures = [
            runner.submit(
                as_task(pipeline.study, f"study {machine.name or machine.step}"),
                {"job": quote(own), "machine": quote(machine)},
            )
            for own, machine in zip(jobs, job.machines, strict=True)
        ]
        studies = []
        for future in futures:
            studies.append(future.result())
            progress(f"Studied {len(studies)} of {len(futures)} machines")
    progress("Building the causal graph")
    return job, *stage(pipeline.combine, "combine", job, studies)


def explain(plant: Plant, request: Request) -> tuple[RunResult, UnitTable]:
    job, table, graph = survey(plant, request)
    progress("Looking for causes")
    return stage(pipeline.conclude, "conclude", job, table, graph), table


def slug(name: str) -> str:
    """A name that is easy to type after `prefect deployment run`."""
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-") or "plant"


def leave_artifact(title: str, lines: Iterable[str], description: str) -> None:
    """What the run shows in Prefect's UI. Users' names are escaped, so that they stay text."""
    heading, *paragraphs = (re.sub(MARKUP, r"\\\g<0>", " ".join(line.split())) for line in (title, *lines))
    create_markdown_artifact("\n\n".join([f"# {heading}", *paragraphs]), key="summary", description=description)


def summarise(result: RunResult, folder: Path) -> None:
    words, lines = Words(result), headline(result).splitlines()
    history = result.history or History()
    lines += [f"#{s.id} {words.subject(s)}: {s.state}." for s in history.standings]
    lines += [f"Fix of #{check.id}: {check.text}" for check in history.fixes]
    leave_artifact(result.plant, [*lines, f"Report: {folder / 'report.html'}"], "What the run found")
