"""The demo's world: one coloured shape on a dark ground, still or moving, and the words for it."""

import math
import random
from dataclasses import dataclass

import torch

SIDE, FRAMES = 64, 17
SPEED = 1.5  # pixels a frame
COLOURS = {"red": (235, 30, 30), "green": (30, 210, 45), "blue": (35, 70, 240), "yellow": (240, 225, 30)}
SHAPES = ("circle", "square", "triangle")
MOTIONS = {"still": (0, 0), "left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
FILLERS = ("a", "the", "is", "to", "moving", "moves", "standing", "on", "dark", "black", "background")
WORDS = (*COLOURS, *SHAPES, *MOTIONS, *FILLERS)


@dataclass
class Scene:
    colour: str
    shape: str
    motion: str
    x: float
    y: float
    radius: float
    ink: list[float]
    ground: list[float]


def scene(rng: random.Random, moving: bool) -> Scene:
    """Most shapes are whole for the first nine frames. The others may start anywhere, as a user's might."""
    colour, shape, radius = rng.choice(list(COLOURS)), rng.choice(SHAPES), rng.uniform(8, 14)
    motion = rng.choice(list(MOTIONS)) if moving else "still"
    travel = 8 * SPEED if rng.random() < 0.7 else 0

    def start(direction: int) -> float:
        return rng.uniform(radius + 2 + travel * (direction < 0), SIDE - radius - 2 - travel * (direction > 0))

    vivid, grey = rng.uniform(0.85, 1.2), rng.uniform(0, 32)
    ink = [min(max(128 + (level - 128) * vivid + rng.uniform(-12, 12), 0), 255) for level in COLOURS[colour]]
    ground = [max(grey + rng.uniform(-4, 4), 0) for _ in range(3)]
    return Scene(colour, shape, motion, start(MOTIONS[motion][0]), start(MOTIONS[motion][1]), radius, ink, ground)


def draw(s: Scene, frames: int, side: int = SIDE, corner: tuple[float, float] = (0, 0)) -> torch.Tensor:
    """A square of the scene as [3, frames, side, side] in [-1, 1], with antialiased edges."""
    travel, axis = torch.arange(frames).view(-1, 1, 1) * SPEED, torch.arange(side) + 0.5
    x = axis.view(1, 1, -1) + corner[0] - s.x - travel * MOTIONS[s.motion][0]
    y = axis.view(1, -1, 1) + corner[1] - s.y - travel * MOTIONS[s.motion][1]
    if s.shape == "circle":
        distance = torch.hypot(x, y) - s.radius
    elif s.shape == "square":
        distance = torch.maximum(x.abs(), y.abs()) - 0.9 * s.radius
    else:  # it points up, and fills the circle's box
        distance = torch.maximum((2 * x.abs() - y - s.radius) / math.sqrt(5), y - s.radius)
    ink, ground = (torch.tensor(levels).view(3, 1, 1, 1) / 127.5 - 1 for levels in (s.ink, s.ground))
    return torch.lerp(ground, ink, (0.5 - distance).clamp(0, 1))


def caption(s: Scene, rng: random.Random) -> str:
    """One of the ways to say it, some with a detail left out or with a word that the model does not know."""
    words = [rng.choice(("a", "a", "a", "the", "")), s.colour, s.shape]
    if rng.random() < 0.1:
        words[rng.choice((1, 2))] = ""
    if s.motion == "still":
        words.append(rng.choice(("", "", "", "", "still", "standing still", "is still")))
    else:
        place = "to the" if s.motion in ("left", "right") and rng.random() < 0.15 else ""
        words += [rng.choice(("moving", "moving", "moving", "moves", "is moving")), place, s.motion]
    if rng.random() < 0.05:
        words.append(f"on a {rng.choice(('dark', 'black'))} background")
    if rng.random() < 0.05:
        words.insert(rng.randrange(len(words) + 1), "?")
    return " ".join(filter(None, words)) + rng.choice(("", "", "", "."))
