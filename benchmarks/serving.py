"""`generate` on a Llama of 309M parameters, with each rival in a process of its own."""

import argparse
import json
import multiprocessing
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

import fp8opt.torch
from benchmarks import gguf_llama, timing
from fp8opt import convert

CONFIG = transformers.LlamaConfig(
    vocab_size=32000,
    hidden_size=1024,
    intermediate_size=4096,
    num_hidden_layers=16,
    num_attention_heads=16,
    num_key_value_heads=4,
)
PROMPT, TOKENS, OURS = 128, 32, "fp8opt"


class Figures(NamedTuple):
    # Tokens a second.
    decode: float
    prefill: float
    # Beyond the idle process.
    megabytes: float | None = None
    first_seconds: float | None = None
    logits: Any = None


def _load(name: str, folder: Path) -> Any:
    if name == OURS:
        return fp8opt.torch.from_pretrained(folder / "fp8", quiet=True, strict=True)
    kind, wide = name.split()
    dtype = torch.float32 if wide == "f32" else torch.bfloat16
    model = transformers.LlamaForCausalLM.from_pretrained(folder / "wide", dtype=dtype)
    if kind == "Inductor":
        model.forward = torch.compile(model.forward, dynamic=True)
    return model


def _read_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _time(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _measure(name: str, folder: Path) -> Figures:
    transformers.utils.logging.disable_progress_bar()
    ids, idle = torch.arange(PROMPT)[None] * 7, _read_megabytes("VmRSS")
    model = _load(name, folder)

    def generate(prompt: int, count: int) -> Any:
        options = {"min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
        wanted = {"output_logits": True, "return_dict_in_generate": True}
        return model.generate(
            ids[:, :prompt], attention_mask=torch.ones_like(ids[:, :prompt]), **options, **wanted
        )

    first = _time(lambda: generate(PROMPT, 4))
    logits = generate(8, 4).logits[0].float()

    def time_best(prompt: int, count: int) -> float:
        return min(_time(lambda: generate(prompt, count)) for _ in range(3))

    prefill = time_best(PROMPT, 1)
    # The difference leaves out the prompt.
    short, long = time_best(8, 1), time_best(8, TOKENS + 1)
    peak = _read_megabytes("VmHWM") - idle
    return Figures(TOKENS / (long - short), PROMPT / prefill, peak, first, logits.numpy())


def _measure_llama_cpp(model: Any, folder: Path) -> Figures:
    gguf_llama.write(model, path := folder / "q8_0.gguf")
    flags = ["-t", torch.get_num_threads(), "-p", PROMPT, "-n", TOKENS, "-r", 3, "-o", "json"]
    command = ["llama-bench", "-m", str(path), *map(str, flags)]
    prefill, decode = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return Figures(max(decode["samples_ts"]), max(prefill["samples_ts"]))


def _print_tables(rivals: dict[str, Figures]) -> None:
    columns = "decoding, tokens/s", f"prefill of {PROMPT}, tokens/s", "peak MiB", "first call, s"
    timing.print_header(f"Serving, {torch.get_num_threads()} threads", "", *columns)
    for name, figures in rivals.items():
        timing.print_row(name, *("" if x is None else f"{x:.1f}" for x in figures[:4]))
    ours, wide = rivals[OURS], [x for name, x in rivals.items() if name[-3:] in ("f32", "F16")]
    ratios = {
        "decoding, against the fastest wide PyTorch": (
            ours.decode / max(x.decode for x in wide),
            1.5,
        ),
        "prefill, against the same": (ours.prefill / max(x.prefill for x in wide), 1.0),
    }
    if theirs := rivals.get("llama.cpp Q8_0"):
        ratios["decoding, against llama.cpp"] = ours.decode / theirs.decode, 0.9
    timing.print_header("Ratios", "", "measured", "target")
    for name, (ratio, target) in ratios.items():
        timing.print_row(name, f"{ratio:.2f}x", timing.judge(f"{target}x", ratio >= target))
    share = (ours.megabytes or 0) / (rivals["eager BF16"].megabytes or 1)
    timing.print_row("peak memory, of BF16's", f"{share:.2f}", timing.judge("0.65", share <= 0.65))
    if not theirs:
        print("\nllama.cpp is absent: no llama-bench is on PATH.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.serving", description=__doc__)
    parser.add_argument("--no-inductor", action="store_true", help="it takes minutes to compile")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(CONFIG).bfloat16()
    with tempfile.TemporaryDirectory() as name:
        model.save_pretrained((folder := Path(name)) / "wide")
        convert.main([str(folder / "wide"), str(folder / "fp8")])
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            rivals = {x: pool.apply(_measure, (x, folder)) for x in ("eager f32", "eager BF16")}
            wide = max(rivals, key=lambda x: rivals[x].decode).split()[1]
            for each in [OURS] + [f"Inductor {wide}"] * (not arguments.no_inductor):
                rivals[each] = pool.apply(_measure, (each, folder))
        exact, ours = (torch.from_numpy(rivals[x].logits) for x in ("eager f32", OURS))
        # Random weights pass each layer's rounding on in full.
        timing.check(bool((ours - exact).norm() < 0.25 * exact.norm()), "fp8opt's logits")
        if shutil.which("llama-bench"):
            rivals["llama.cpp Q8_0"] = _measure_llama_cpp(model, folder)
    _print_tables(rivals)


if __name__ == "__main__":
    main()
