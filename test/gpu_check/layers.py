"""The experts and the attention that are timed, and how."""

import types

import numpy as np

from fp8opt import _race

from .compare import Mismatch

# Experts, rows for each on average, features and hidden features: Mixtral's, and Qwen3-30B's.
EXPERTS = (8, 2048, 4096, 14336), (128, 1024, 2048, 768)
# Tokens, heads of queries, heads of keys, and a head's width: Llama-3-8B's.
HEADS = 8192, 32, 8, 128
# Whether it is causal, and whether it has a backward pass.
ATTENTIONS = {
    "attention, forward": (False, False),
    "attention, step": (False, True),
    "causal attention, forward": (True, False),
    "causal attention, step": (True, True),
}


def draw_loads(experts, rows):
    """Uneven, with one expert idle. They are multiples of 16, which PyTorch's BF16 op needs."""
    shares = np.random.default_rng(0).dirichlet(np.full(experts - 1, 3.0))
    ends = np.round(np.cumsum([0, *shares]) * experts * rows / 16).astype(np.int32) * 16
    return np.diff(ends, prepend=0)


def count_expert_flops(experts, rows, width, hidden):
    return 18 * experts * rows * width * hidden


def count_attention_flops(is_causal, has_backward):
    tokens, heads, _, width = HEADS
    return (14 if has_backward else 4) * tokens**2 * heads * width / (2 if is_causal else 1)


def compare(step, peers, flops, wait, find_drift):
    """Checks `step` against the first of the BF16 `peers`, and times them all in turns."""
    results = [step() for _ in range(2)][-1]
    if not 0 < (drift := find_drift(results, next(iter(peers.values()))())) < 0.25:
        raise Mismatch(f"a result is {drift:.1%} off BF16's")
    ours, *theirs = _race.time_in_turns(types.SimpleNamespace(wait=wait), [step, *peers.values()])
    rate = f"{flops / ours / 1e12:.0f} TFLOP/s, {drift:.1%} off"
    return {"seconds": ours, "rate": rate, "peers": dict(zip(peers, theirs, strict=True))}
