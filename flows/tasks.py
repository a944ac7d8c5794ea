"""The pipeline's stages as Prefect tasks."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.states import State
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote

from rca import pipeline
from rca.model.errors import RcaError
from rca.model.plant import Plant
from rca.model.request import Request
from rca.model.run import RunResult

RETRY_SECONDS = [2.0, 20.0]

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def progress(message: str) -> None:
    get_run_logger().info("%s", message)
    if tell := listener.get():
        tell(message)


def is_transient(_task: Any, _run: Any, state: State[Any]) -> bool:
    return not isinstance(state.data, RcaError)


def stage(function: Callable[..., Any], name: str, *arguments: Any) -> Any:
    """Runs the function as a task. Quoting keeps Prefect from searching large arguments for futures."""
    return as_task(function, name)(*map(quote, arguments))


def as_task(function: Callable[..., Any], name: str) -> Any:
    return task(
        function,
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=is_transient,
    )


def explain(plant: Plant, request: Request) -> RunResult:
    job = stage(pipeline.prepare, "prepare", plant, request)
    study = as_task(pipeline.study, "study")
    with ThreadPoolTaskRunner[Any](max_workers=os.cpu_count()) as runner:
        futures = [runner.submit(study, {"job": quote(job), "machine": quote(machine)}) for machine in job.machines]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress(f"Studied {done} of {len(futures)} machines")
        studies = [future.result() for future in futures]
    table, graph = stage(pipeline.combine, "combine", job, studies)
    progress("Looking for causes")
    result: RunResult = stage(pipeline.conclude, "conclude", job, table, graph)
    return result
