"""Must not import Prefect: it reaches a Dask cluster's processes before Prefect does."""

from distributed import Worker, WorkerPlugin
from threadpoolctl import threadpool_limits


class Setup(WorkerPlugin):
    """Unpickling this, on the scheduler and on every worker, imports `flows`, which turns telemetry off there."""

    name = "rca"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        import rca.pipeline  # noqa: F401  # loads the libraries that the next line limits

        threadpool_limits(1, "blas")  # sums then round as they do in a local run
