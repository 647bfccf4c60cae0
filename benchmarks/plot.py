"""Draws score against time from recorded results.

python benchmarks/plot.py benchmarks/results.jsonl docs/score-against-time.png

The lines are those that competitions.py recorded.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

MARKERS = {"quick": "o", "standard": "s", "probe": "x", "finetune": "+"}
ERRORS = {"log_loss": "log loss", "accuracy": "error rate", "auc": "1 - AUC", "micro-f1": "1 - micro F1"}

if __name__ == "__main__":
    results = pd.read_json(sys.argv[1], lines=True)
    results["who"] = results.peer.fillna(results["flags"].map({"--preset quick": "quick", "": "standard"}))
    results = results.dropna(subset="who")
    rows = -(-results.competition.nunique() // 4)
    figure, panels = plt.subplots(rows, 4, figsize=(12, 2.6 * rows + 0.6), layout="constrained")
    drawn = {}
    for panel, (name, runs) in zip(panels.flat, results.groupby("competition"), strict=False):
        metric = runs.metric.iloc[0]
        losses = runs.test_score if metric == "log_loss" else 1 - runs.test_score
        for who, seconds, loss, ours in zip(runs.who, runs.seconds, losses, runs.peer.isna(), strict=True):
            colour = "#1565a8" if ours else "#777777"
            drawn[who] = panel.scatter(seconds, loss, color=colour, marker=MARKERS.get(who, "*"), clip_on=False)
        panel.set(title=name, xlabel="seconds", ylabel=ERRORS[metric])
        panel.set(xlim=(0, 1.2 * runs.seconds.max()), ylim=(0, 1.2 * losses.max()))
        panel.spines[["top", "right"]].set_visible(False)
    for unused in panels.flat[results.competition.nunique() :]:
        unused.remove()
    figure.suptitle("Test score against time: foldwise's presets in blue, peers in grey; lower left is better")
    figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=len(drawn), frameon=False)
    figure.savefig(sys.argv[2], dpi=90)
