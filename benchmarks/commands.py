"""The seconds of each command and API call that follows a run, each in a process of its own.

python benchmarks/commands.py COMPETITION OUT [the flags of that run]

OUT is the run, as `competitions.py --keep` leaves it. Its last fold and its ensemble are made again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from measuring import show, timed

from foldwise.stages.request import resolve
from foldwise.stages.study import load_study

if __name__ == "__main__":
    given, out, flags = Path(sys.argv[1], "input"), Path(sys.argv[2]), sys.argv[3:]
    study = load_study(resolve(out, given, out, {}, afresh=False))
    rows: list[dict[str, object]] = []
    workspace, last, image = study.request.workspace, study.data.fold_count - 1, study.test.album.paths[0]

    def command(title: str, *arguments: object, cache: Path = workspace.cache) -> None:
        rows.append({"what": title, **timed(["-m", "foldwise", *arguments, "--out", out], cache)})

    def call(title: str, code: str) -> None:
        program = f"import sys; from foldwise import api; out, image = sys.argv[1:]; {code}"
        rows.append({"what": title, **timed(["-c", program, out, image], workspace.cache)})

    command("--help", "run", "--help")
    command("a rerun", "run", "--input", given, *flags)
    for folder in workspace.folds.rglob(f"fold-{last}"):
        shutil.rmtree(folder)
    command("a further fold", "train", "--fold", last, *flags)
    workspace.ensemble_record.unlink()
    workspace.report.unlink()
    command("ensemble, with its report", "ensemble")
    with tempfile.TemporaryDirectory() as scratch:
        to = Path(scratch, "predictions.csv")
        command("predict one image", "predict", image, "--to", to)
        command("predict one image, no cache", "predict", image, "--to", to, cache=Path(scratch, "cache"))
    call("api.make_submission, unchanged", "api.make_submission(out=out).submission")
    call("api.predict one image", "api.predict(image, out)")
    show(rows)
