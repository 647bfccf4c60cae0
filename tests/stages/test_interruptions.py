import os
import resource
import signal
import time
from unittest import mock

import pytest
from distributed import Client, LocalCluster
from filelock import FileLock

from foldwise import api
from foldwise.models.frozen import KernelHead
from foldwise.models.neural import DenseHead
from foldwise.progress import OutOfTime
from runs import REPO, TINY, TINY_FLAGS, command, context_for, experiment_in, output_of, start


def test_twenty_kills_each_end_in_the_unbroken_runs_submission(finished, competition, tmp_path, cache):
    run = ["run", "--input", competition, *TINY_FLAGS]
    output_of(start(REPO / "tests/interrupter.py", tmp_path / "tries", cache, 20, *run))
    submissions = [path.read_bytes() for path in tmp_path.glob("tries/*/submissions/submission.csv")]
    assert submissions == [finished.workspace.submission.read_bytes()] * 21


@pytest.mark.parametrize("largest_file", [1_000, 20_000, 200_000])
def test_a_full_disk_gets_a_message_and_loses_nothing(largest_file, finished, competition, out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    run = ["run", "--input", competition, "--out", out, *TINY_FLAGS]
    said = output_of(start("-B", "-m", "foldwise", *run, preexec_fn=limit), status=1)
    assert "Finished work is kept" in said and "Traceback" not in said
    assert command(*run) == 0
    assert (out / "submissions/submission.csv").read_bytes() == finished.workspace.submission.read_bytes()


def test_a_model_that_runs_out_of_time_is_left_out(competition, out, monkeypatch):
    submitted_before = []

    def too_slow(model, train):
        submitted_before.append((out / "submissions/submission.csv").exists())
        raise OutOfTime

    monkeypatch.setattr(KernelHead, "fit", too_slow)
    result = api.run(competition, out, **TINY | {"model": ["resnet18-frozen", "resnet18-kernel"]}, time_limit=9000)
    assert submitted_before == [True]
    assert list(result.models.index) == ["resnet18-frozen"]


def test_a_model_that_cannot_fit_the_limit_is_not_begun(competition, out, monkeypatch):
    monkeypatch.setattr(DenseHead, "work", lambda *_: (1e9, 0))
    models = ["resnet18-frozen", "resnet18-dense", "resnet18-kernel"]
    result = api.run(competition, out, **TINY | {"model": models}, time_limit=9000, epochs=2)  # for that one
    assert list(result.models.index) == ["resnet18-frozen", "resnet18-kernel"]


@mock.patch.dict(os.environ)  # a cluster leaves its thread limits behind
def test_dask_gives_the_local_submission_even_when_a_worker_is_killed(finished, competition, out):
    experiment_in(context_for(competition, out, **TINY))
    # Holding fold 0's lock keeps its job running on a worker until that worker has been killed.
    fold = next(finished.workspace.folds.glob("data-*/*/fold-0")).relative_to(finished.workspace.root)
    (out / fold).mkdir(parents=True)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        with FileLock(out / fold / ".fold.json.lock"):
            run = ["run", "--input", competition, "--out", out, "--scheduler", cluster.scheduler_address]
            process = start("-m", "foldwise", *run, *TINY_FLAGS)
            while not (busy := [worker for worker, jobs in client.processing().items() if jobs]):
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.05)
            for nanny in cluster.workers.values():
                if nanny.worker_address in busy:
                    os.kill(nanny.pid, signal.SIGKILL)
        output_of(process)
    assert (out / "submissions/submission.csv").read_bytes() == finished.workspace.submission.read_bytes()
