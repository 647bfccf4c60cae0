"""A generated fishing fleet: the model case in small, for a first run with no data."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from foldwise.storage import made_once

WIDTH, HEIGHT = 400, 224
EMPTY = "NoF"
# Colour, girth and markings.
SPECIES = {
    "ALB": ((170, 185, 205), 0.30, ""),
    "BET": ((70, 90, 160), 0.42, ""),
    "DOL": ((150, 195, 70), 0.24, "spots"),
    "LAG": ((215, 95, 85), 0.62, "spots"),
    "YFT": ((205, 190, 90), 0.32, "stripes"),
}


@dataclass(frozen=True)
class Fleet:
    training_boats: int = 12
    test_boats: int = 3
    bursts: int = 12  # for each boat
    burst_frames: int = 3
    scale: float = 1  # of the frames
    seed: int = 0


def ensure_demo(folder: Path) -> Path:
    return made_once(folder, lambda partial: write_fleet(partial, Fleet()))


def write_fleet(folder: Path, fleet: Fleet) -> dict[str, str]:
    """Writes a competition in the fisheries layout, and returns the test images' labels."""
    random, classes = np.random.default_rng(fleet.seed), sorted([*SPECIES, EMPTY])
    answers, annotations = {}, []
    boats = fleet.training_boats + fleet.test_boats
    numbers = iter(random.permutation(boats * fleet.bursts * fleet.burst_frames))
    for boat in range(boats):
        deck, catch = _deck(random), random.dirichlet(np.full(len(classes), 0.5))
        for _ in range(fleet.bursts):
            label, night = str(random.choice(classes, p=catch)), random.random() < 0.2
            place = random.uniform((40, 35, 32, 0), (WIDTH - 40, HEIGHT - 35, 52, 360))
            for _ in range(fleet.burst_frames):
                name = f"img_{next(numbers):05}.jpg"
                pixels, box = _frame(deck, label, place + random.normal(0, (3, 3, 0.5, 8)), night, random)
                path = folder / (f"train/{label}" if boat < fleet.training_boats else "test") / name
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(cv2.resize(pixels, None, fx=fleet.scale, fy=fleet.scale)).save(path, quality=88)
                if boat >= fleet.training_boats:
                    answers[name] = label
                elif box:
                    marked = dict(zip(("x", "y", "width", "height"), (fleet.scale * side for side in box), strict=True))
                    annotations.append({"filename": name, "annotations": [marked | {"class": "rect"}]})
    (folder / "boxes.json").write_text(json.dumps(annotations), encoding="utf-8")
    rows = [["image", *classes], *([name] + [f"{1 / len(classes):.4f}"] * len(classes) for name in sorted(answers))]
    (folder / "sample_submission.csv").write_text("".join(",".join(row) + "\n" for row in rows), encoding="utf-8")
    return answers


def _deck(random: np.random.Generator) -> np.ndarray:
    def smooth(cells: int) -> np.ndarray:
        return cv2.resize(random.normal(size=(cells, 2 * cells)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)

    shading = 14 * smooth(3) + 9 * smooth(14) + 6 * smooth(40)
    deck = (random.uniform(70, 150, 3) + shading[..., None]).clip(0, 255).astype(np.uint8)
    for _ in range(26):
        corner = random.integers((0, 0), (WIDTH, HEIGHT))
        colour = (random.uniform(30, 190) + random.uniform(-30, 50, 3)).tolist()
        if random.random() < 0.5:
            cv2.rectangle(deck, corner.tolist(), (corner + random.integers(8, 50, 2)).tolist(), colour, -1)
        else:
            cv2.line(deck, corner.tolist(), (corner + random.integers(-150, 150, 2)).tolist(), colour, 2, cv2.LINE_AA)
    return deck


def _frame(
    deck: np.ndarray, label: str, place: np.ndarray, night: bool, random: np.random.Generator
) -> tuple[np.ndarray, tuple[int, ...]]:
    pixels = deck.copy()
    crew = random.integers((0, 0), (WIDTH, HEIGHT)).tolist()
    cv2.circle(pixels, crew, int(random.integers(9, 15)), (235, 120, 30), -1, cv2.LINE_AA)
    box = _draw_fish(pixels, label, place) if label != EMPTY else ()
    lit = pixels * random.uniform(0.9, 1.1)
    if night:
        lit = (0.3 * lit + 0.7 * lit.mean(axis=2, keepdims=True)) * (0.4, 0.7, 0.45)
    return (lit + 3 * random.standard_normal(lit.shape, np.float32)).clip(0, 255).astype(np.uint8), box


def _draw_fish(pixels: np.ndarray, species: str, place: np.ndarray) -> tuple[int, ...]:
    (colour, girth, markings), (x, y, length, degrees) = SPECIES[species], place
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))

    def at(points: object) -> np.ndarray:
        return np.rint(np.array(points) * length @ np.array([[cos, sin], [-sin, cos]]) + (x, y)).astype(np.int32)

    turn = np.linspace(0, 2 * np.pi, 24)
    body = at(np.column_stack([0.1 + 0.4 * np.cos(turn), girth / 2 * np.sin(turn)]))
    tail = at([(-0.25, 0), (-0.5, 0.17), (-0.5, -0.17)])
    for shape in (tail, body):
        cv2.fillPoly(pixels, [shape], colour, cv2.LINE_AA)
        cv2.polylines(pixels, [shape], True, (30, 35, 45), 1, cv2.LINE_AA)
    for along in (-0.1, 0.05, 0.2):
        if markings == "stripes":
            cv2.polylines(pixels, [at([(along, -girth / 2.6), (along, girth / 2.6)])], False, (40, 50, 70), 2)
        elif markings == "spots":
            cv2.circle(pixels, at((along, along * girth)).tolist(), 2, (245, 245, 245), -1)
    cv2.circle(pixels, at((0.38, 0)).tolist(), 2, (10, 10, 10), -1)
    return tuple(cv2.boundingRect(np.vstack([body, tail])))
