"""The speeds that an H100 must reach, and whether a run's timings do."""

from typing import NamedTuple


class Target(NamedTuple):
    subject: str
    peer: str
    speed_up: float


TARGETS = {
    "per-tensor": Target("per-tensor GEMM with epilogue", "cuBLASLt", 0.95),
    "blockwise": Target("blockwise GEMM", "cuBLASLt per tensor", 0.75),
    "cast": Target("fused quantize kernels", "copy", 0.85),
    "mlp": Target("Llama-3-8B MLP, forward and backward", "BF16", 1.6),
}


def of_kernel(case, kernel):
    """The target that binds a kernel of a timed case, or None."""
    ops = {op["op"]: op for op in kernel["body"]["ops"]}
    if case["options"].get("format") == "hif8":
        return None
    if "dot" not in ops:
        return "cast" if "quantize" in ops else None
    return {None: "per-tensor", 128: "blockwise"}.get(ops["dot"].get("lhs_block", [None])[-1])


def of_step(case):
    """The published figure that the target follows is for delayed scaling."""
    is_delayed = case["options"]["recipe"] == "delayed" and "gemm" not in case["options"]
    return "mlp" if case["model"] == "mlp" and is_delayed else None


def judge(timings, simulated):
    """A Markdown table, and how many targets the slowest of their `timings` misses."""
    lines, missed = ["| H100 target | must reach | least | most | |", "|---|---|--:|--:|---|"], 0
    for name, (subject, peer, wanted) in TARGETS.items():
        others = [(t["peers"].get(peer), t["seconds"]) for t in timings if t.get("target") == name]
        ratios = [other / ours for other, ours in others if isinstance(other, float)]
        cells = " | | not measured"
        if ratios and not simulated:
            missed += min(ratios) < wanted
            verdict = f"{sum(ratio >= wanted for ratio in ratios)} of {len(others)} reach it"
            cells = f"{min(ratios):.2f}x | {max(ratios):.2f}x | {verdict}"
        lines.append(f"| {subject} | {wanted}x {peer} | {cells} |")
    return "\n".join(lines), missed
