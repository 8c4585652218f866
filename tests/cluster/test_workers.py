"""What the local pool and Dask both promise."""

import functools
import socket
from contextlib import closing

import psutil
import pytest

from anytimerec.builder.remote import DaskWorkers
from anytimerec.builder.slices import Job
from anytimerec.builder.workers import LocalWorkers
from anytimerec.cli.logs import configure_logging
from anytimerec.evaluation.synthetic import generate
from anytimerec.store import tenants
from anytimerec.store.recording import record
from anytimerec.store.store import Store
from tests.servers import DaskScheduler
from tests.service import eventually

PREPARE = functools.partial(configure_logging, "warning", "build worker")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A slice that uses its whole allowance, as the shop needs more."""
    folder = tmp_path_factory.mktemp("shop")
    store = Store(str(folder / "anytimerec.db"), str(folder / "models"))
    tenant = tenants.create(store.database, "shop", method="slim", settings={"l1": 0.01, "neighbors": 500})
    record(store.database, tenant.id, generate(200_000, 4_000, 20_000).changes())
    return Job(store, tenant.id, 500_000)


@pytest.fixture(scope="module", params=["local", "dask"])
def pool(request, tmp_path_factory):
    """One worker, and the process that it descends from."""
    if request.param == "local":
        with closing(LocalWorkers(1, PREPARE)) as workers:
            yield workers, psutil.Process()
    else:
        with (
            DaskScheduler(tmp_path_factory.mktemp("dask")) as scheduler,
            scheduler.worker() as nanny,
            scheduler.worker("--nthreads=2", "--no-nanny"),  # must be left unused
            closing(DaskWorkers(scheduler.address, PREPARE)) as workers,
        ):
            yield workers, nanny.process


@pytest.fixture
def workers(pool):
    assert eventually(pool[0].idle, 240) == 1
    return pool[0]


@pytest.fixture
def process(pool, workers):
    [process] = [child for child in pool[1].children() if "--multiprocessing-fork" in child.cmdline()]
    return process


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def test_a_slice_is_charged_what_its_process_used_and_stops_on_time(workers, process, job):
    workers.submit(job).result(120)  # loads the kernels that the rehearsal did not need
    before_s = cpu_s(process)
    future = workers.submit(job)
    assert workers.idle() == 0
    outcome = future.result(60)
    charged_s = sum(outcome.cpu_us.values()) / 1e6
    assert (outcome.error, outcome.complete) == ("", False)
    assert len(job.store.files.read(outcome.version.base_file)) > 0
    assert charged_s == pytest.approx(cpu_s(process) - before_s, abs=0.05)
    assert 0.25 < charged_s < 0.55


def test_a_slice_whose_worker_dies_fails_and_is_not_run_again(workers, process, job):
    files, before_s = job.store.files.list(job.tenant_id), cpu_s(process)
    future = workers.submit(job._replace(cpu_us=10**8))
    eventually(lambda: cpu_s(process) > before_s + 0.1)
    process.kill()
    assert future.exception(60)
    assert eventually(workers.idle) == 1
    assert job.store.files.list(job.tenant_id) == files


def test_a_slice_that_hangs_can_be_aborted(workers, process, job):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/shop?connect_timeout=600"
        future = workers.submit(job._replace(store=Store(url, job.store.models_url)))
        with silent.accept()[0]:
            workers.abort(future)
            assert future.exception(60)
    eventually(lambda: not process.is_running())
    assert eventually(workers.idle) == 1
