"""Draws score against time from recorded results.

python benchmarks/plot.py benchmarks/results.jsonl docs/score-against-time.png

A line is one that competitions.py recorded, or a peer's with `peer`, `competition`, `test_score` and `seconds`.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

MARKERS = {"quick": "o", "standard": "s", "probe": "x", "autogluon": "^", "fastai": "D"}

if __name__ == "__main__":
    results = pd.read_json(sys.argv[1], lines=True)
    results["who"] = results.peer.fillna(results["flags"].str.contains("quick").map({True: "quick", False: "standard"}))
    figure, panels = plt.subplots(1, results.competition.nunique(), figsize=(14, 3.4), layout="constrained")
    drawn = {}
    for panel, (name, runs) in zip(panels, results.groupby("competition", sort=False), strict=True):
        by_accuracy = (runs.metric == "accuracy").any()
        losses = 1 - runs.test_score if by_accuracy else runs.test_score
        for who, seconds, loss, ours in zip(runs.who, runs.seconds, losses, runs.peer.isna(), strict=True):
            colour = "#1565a8" if ours else "#777777"
            drawn[who] = panel.scatter(seconds, loss, color=colour, marker=MARKERS.get(who, "*"), clip_on=False)
        panel.set(title=name, xlabel="seconds", ylabel="error rate" if by_accuracy else "log loss")
        panel.set(xlim=(0, 1.2 * runs.seconds.max()), ylim=(0, 1.2 * losses.max()))
        panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Test score against time: foldwise's presets in blue, peers in grey; lower left is better")
    figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=len(drawn), frameon=False)
    figure.savefig(sys.argv[2], dpi=90)
