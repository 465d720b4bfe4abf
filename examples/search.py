"""Searches pretrained models under a budget, and holds each plan against simpler choices.

The many rivals and one-layer trials go through the search's own eager runner, which is private,
since compiling each would take hours. The plan itself is compiled from its recipe file.
"""

import argparse
import importlib.util
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional

import fp8opt.torch
from examples import text
from fp8opt._search.planner import Choice
from fp8opt._search.request import read_request
from fp8opt._search.survey import WIDE, find_units
from fp8opt.torch._search import open_front

MODELS = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M", "google/vit-base-patch16-224"
# Of scikit-image's.
PHOTOS = (
    *("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png"),
    *("hubble_deep_field.jpg", "motorcycle_left.png", "rocket.jpg"),
)
BUDGET, LENGTH, ROWS, DRAWS = 0.002, 128, 4, 3
LEAST_CORRELATION, MOST_STEPS = 0.8, 30


def count_seconds() -> float:
    """Of the processor, the compiler's included, since the clock also counts other programs."""
    return sum(os.times()[:4])


class Task:
    """A model, its loss, and batches: some for the search, and others that it never sees."""

    def __init__(self, name: str, count: int) -> None:
        self.random = np.random.default_rng(0)
        self.is_vision = hasattr(transformers.AutoConfig.from_pretrained(name), "image_size")
        kind: Any = transformers.AutoModelForCausalLM
        if self.is_vision:
            kind = transformers.AutoModelForImageClassification
        self.model = kind.from_pretrained(name, dtype=torch.float32)
        if self.is_vision:
            # Their labels are free of chance, so fewer will do.
            batches = self._crop(count)
            count //= 2
        else:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer
            rows = torch.tensor(tokenizer.encode(text.read_text()[0]).ids).unfold(0, LENGTH, LENGTH)
            batches = [*rows[self.random.permutation(len(rows))].split(ROWS)]
        self.batches, self.held_out = batches[:count], batches[count : 2 * count]

    def _crop(self, count: int) -> list[Any]:
        """Random crops, each labelled with the wide model's own probabilities."""
        from PIL import Image

        spec: Any = importlib.util.find_spec("skimage")
        photos = [Image.open(Path(spec.origin).parent / "data" / x).convert("RGB") for x in PHOTOS]
        crops, size = [], self.model.config.image_size
        for index in self.random.integers(len(photos), size=count * ROWS):
            photo = photos[index]
            side = self.random.uniform(0.3, 1) * min(photo.size)
            left, top = (self.random.uniform(0, each - side) for each in photo.size)
            crops.append(
                np.array(photo.resize((size, size), box=(left, top, left + side, top + side)))
            )
        pixels = torch.tensor(np.stack(crops)).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
        with torch.no_grad():
            return [(x, self.model(x).logits.softmax(-1)) for x in pixels.split(ROWS)]

    def loss(self, model: Any, batch: Any) -> torch.Tensor:
        if self.is_vision:
            logits, targets = model(batch[0]).logits, batch[1]
        else:
            logits = model(batch, use_cache=False).logits[:, :-1].flatten(0, 1)
            targets = batch[:, 1:].flatten()
        self.logits = logits.detach()
        return functional.cross_entropy(logits, targets)

    def time_step(self) -> float:
        def step() -> float:
            start = count_seconds()
            torch.autograd.grad(self.loss(self.model, self.batches[0]), [*self.model.parameters()])
            return count_seconds() - start

        return min(step() for _ in range(3))

    @torch.no_grad()
    def measure_loss(self) -> float:
        return float(np.mean([self.loss(self.model, batch).item() for batch in self.held_out]))


def compare(task: Task, front: Any, choices: Sequence[Choice], batches: Sequence[Any]) -> Any:
    """For each choice: the loss's rise and the predictions' divergence, over the wide loss."""
    sums, total = np.zeros((len(choices), 2)), 0.0
    for batch in batches:
        with torch.no_grad():
            total += task.loss(task.model, batch).item()
        wide = task.logits.log_softmax(-1)
        # The first run of a batch ends with a wide pass, which would leave its logits behind.
        front.run(choices[0], batch)
        for index, choice in enumerate(choices):
            run = front.run(choice, batch)
            divergence = (wide.exp() * (wide - task.logits.log_softmax(-1))).sum(-1).mean()
            sums[index] += run.loss - run.wide_loss, divergence.item()
    return sums / total


def list_rivals(task: Task, survey: Any, plan: Choice) -> list[tuple[str, Choice]]:
    seconds = np.stack([layer.seconds for layer in survey.layers.values()])
    rows = [row for unit in find_units(survey) for row in unit]
    blocks = [int(next(filter(str.isdecimal, name.split("/")), -1)) for name in survey.layers]

    def keep_wide(order: Sequence[int]) -> Choice:
        """As many rows as come closest to the plan's time."""
        picks, choices = np.full(len(seconds), plan.base), []
        for index in order:
            choices.append(Choice(plan.base, tuple(picks.tolist())))
            picks[rows[index]] = WIDE
        return min(choices, key=lambda each: abs(each.total(seconds) - plan.total(seconds)))

    fastest = int(seconds.sum(0)[:WIDE].argmin())
    ends = tuple(WIDE if block in (0, max(blocks)) else plan.base for block in blocks)
    inwards = sorted(range(len(rows)), key=lambda index: min(index, len(rows) - 1 - index))
    return [
        ("the plan", plan),
        (f"all {survey.candidates[fastest]}", Choice(fastest, (fastest,) * len(seconds))),
        ("first and last block wide", Choice(plan.base, ends)),
        ("both ends wide, at equal time", keep_wide(inwards)),
        *(
            ("random, at equal time", keep_wide(task.random.permutation(len(rows)).tolist()))
            for _ in range(DRAWS)
        ),
    ]


def correlate(first: Any, second: Any) -> float:
    """Spearman's, of values with no ties."""
    return statistics.correlation(*np.argsort(np.argsort([first, second])).tolist())


def check_ranks(task: Task, front: Any, options: dict[str, Any]) -> list[str]:
    """Each layer takes a pass for each batch, so this is of a search that weighs only one."""
    if task.is_vision:
        # Classes that are drawn from the labels, as a data set would have them.
        torch.manual_seed(0)
        batches = [(x[:2], labels[:2].multinomial(1)[:, 0]) for x, labels in task.batches[:2]]
    else:
        batches = [rows[:2] for rows in task.batches[:2]]
    plan = fp8opt.torch.search(task.model, task.loss, batches, quiet=True, **options)
    found = plan.report["search"]
    # With one batch, `loss` has no luck in it.
    layers = found["layers"]
    alone = [Choice(0, tuple(0 if x is y else WIDE for y in layers)) for x in layers]
    trials = compare(task, front, alone, [batches[i] for i in found["batches"]["choosing"]])
    ranks = [
        correlate(trials[:, column], [layer[key][0] for layer in layers])
        for column, key in enumerate(("own_loss", "loss"))
    ]
    print(f"Rank correlation with {len(layers)} trials of one layer each: ", end="")
    print(f"{ranks[0]:.2f} for the loss, {ranks[1]:.2f} for the divergence")
    return ["the estimates rank the layers badly"] * (ranks[0] < LEAST_CORRELATION)


def check_rivals(task: Task, front: Any, found: dict[str, Any]) -> list[str]:
    places = {each["name"]: place for place, each in enumerate(found["candidates"])}
    picks = tuple(places.get(layer["choice"], WIDE) for layer in found["layers"])
    rivals = list_rivals(task, front.survey, Choice(places[found["plan"]["base"]], picks))
    looser = [
        (f"for {each['multiple']:g} times the budget", Choice(0, tuple(each["choices"])))
        for each in found["front"][::-1]
        if each["multiple"] in (2, 4) and WIDE in each["choices"]
    ]
    names, choices = zip(*rivals, *looser, strict=True)
    seconds = np.stack([layer.seconds for layer in front.survey.layers.values()])
    gains = np.array([found["wide_seconds"] - choice.total(seconds) for choice in choices])
    results = compare(task, front, choices, task.held_out)
    print(f"{'held out':32}{'gain':>8}{'loss':>10}{'divergence':>12}")
    for name, gain, (rise, divergence) in zip(names, gains / gains[1], results, strict=True):
        print(f"{name:32}{gain:8.0%}{rise:+10.3%}{divergence:12.3%}")
    # A plan with no layer set apart is its own rival.
    is_beaten = results[3 : len(rivals), 1].min() < results[0, 1]
    return ["a rival of equal time has less error"] * int(is_beaten)


def check(name: str, count: int, options: dict[str, Any]) -> list[str]:
    print(f"\n{name}")
    task = Task(name, count)
    step, start = task.time_step(), count_seconds()
    plan = fp8opt.torch.search(task.model, task.loss, task.batches, budget=BUDGET, **options)
    steps = (count_seconds() - start) / step / len(task.batches)
    print(f"\nThe search took {steps:.1f} wide steps for each of {len(task.batches)} batches")
    faults = ["the search is too slow"] * (steps >= MOST_STEPS)
    if not plan.gain:
        return [*faults, "the plan gains nothing"]
    with open_front(
        task.model, task.loss, task.batches[0], read_request(BUDGET, **options)
    ) as front:
        faults += check_rivals(task, front, plan.report["search"])
        faults += check_ranks(task, front, options)

    wide = task.measure_loss()
    with tempfile.TemporaryDirectory() as folder:
        plan.save(path := Path(folder, "recipe.yaml"))
        print(path.read_text())
        fp8opt.torch.compile(task.model, config=path)
    rise = task.measure_loss() / wide - 1
    print(f"Compiled from that file, the held-out loss of {wide:.4f} changes by {rise:+.3%}")
    return faults + ["the plan misses its budget"] * (not rise <= BUDGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="of text or of images")
    parser.add_argument("--batches", type=int, default=24, help=f"of {ROWS} rows of text")
    parser.add_argument("--target", help="the device to estimate times for")
    parser.add_argument("--batch-scale", type=float, default=1)
    arguments = parser.parse_args()
    options = {"target": arguments.target, "batch_scale": arguments.batch_scale}
    faults = [
        f"{name}: {fault}"
        for name in arguments.models
        for fault in check(name, arguments.batches, options)
    ]
    if faults:
        sys.exit(f"error: {'; '.join(faults)}")


if __name__ == "__main__":
    main()
