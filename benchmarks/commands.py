"""The seconds of each command and API call, from an empty cache on, each in a process of its own.

python benchmarks/commands.py COMPETITION [any flags of run_all.sh]
"""

import sys
import tempfile
from pathlib import Path

from measuring import show, timed

from foldwise.competition.inventory import list_images

if __name__ == "__main__":
    given, flags = Path(sys.argv[1], "input"), sys.argv[2:]
    rows: list[dict[str, object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        out, image = Path(scratch), list_images([given])[0]

        def command(title: str, *arguments: object, cache: str = "cache") -> None:
            rows.append({"what": title, **timed(["-m", "foldwise", *arguments, "--out", out], out / cache)})

        def call(title: str, code: str) -> None:
            program = f"import sys; from foldwise import api; out, image = sys.argv[1:]; {code}"
            rows.append({"what": title, **timed(["-c", program, out, image], out / "cache")})

        command("--help", "run", "--help")
        command("folds", "folds", "--input", given, *flags)
        command("fold 0", "train", "--fold", 0, *flags)
        command("fold 1", "train", "--fold", 1, *flags)
        command("the other folds", "train", *flags)
        command("ensemble, with its report", "ensemble")
        command("a rerun", "run", "--input", given, *flags)
        command("predict one image", "predict", image, "--to", out / "predictions.csv")
        command("the same, no cache", "predict", image, "--to", out / "predictions.csv", cache="empty")
        call("api.make_submission, unchanged", "api.make_submission(out=out).submission")
        call("api.predict, the same image", "api.predict(image, out)")
    show(rows)
