"""Runs a kit: builds libfp8rt, checks the kernels on this machine's GPU, then times them."""

import argparse
import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

from . import targets, worker

# A check that is silent for this long has hung.
_PATIENCE = 120


def _receive(pipe, process, deadline):
    """The worker's next message, or an error for the check that it hung or died in."""
    patience = min(_PATIENCE, deadline - time.monotonic())
    if patience <= 0 or not pipe.poll(patience):
        reason = f"no answer in {_PATIENCE} s" if patience == _PATIENCE else "out of time"
        return {"error": reason, "fatal": True}
    try:
        return pipe.recv()
    except EOFError:
        process.join()
        return {"error": f"the process ended with status {process.exitcode}", "fatal": True}


@contextlib.contextmanager
def _start_worker(deadline, *arguments):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=worker.main, args=(theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield lambda: _receive(ours, process, deadline)
    finally:
        process.kill()
        process.join()


def _run_group(kit, group, simulate, deadline):
    """Yields each check's name and result. After a fault, a new process takes the next check."""
    done, names = 0, None
    while (names is None or done < len(names)) and time.monotonic() < deadline:
        with _start_worker(deadline, kit, group, done, simulate) as receive:
            message = receive()
            if "error" in message:
                yield "starting", message
                return
            names = message["names"]
            while done < len(names) and "fatal" not in message:
                message = receive()
                yield names[done], message
                done += 1
    if names is None or done < len(names):
        yield "the rest", {"error": "out of time; raise --minutes"}


def _build_runtime(kit):
    """The handlers must be built against this machine's jaxlib."""
    configure = [
        *("-S", kit / "source", "-B", kit / "build"),
        *("-DFP8_BUILD_COMPILER=OFF", "-DFP8_BUILD_TESTS=OFF", f"-DFP8_PYTHON={sys.executable}"),
        f"-Dnlohmann_json_DIR={kit / 'source/json'}",
    ]
    for arguments in configure, ["--build", kit / "build", "-j", str(os.cpu_count())]:
        try:
            subprocess.run(["cmake", *arguments], check=True, capture_output=True, text=True)
        except FileNotFoundError:
            sys.exit("error: cannot build libfp8rt: install CMake")
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error.stdout}{error.stderr}error: cannot build libfp8rt")


def _describe_gpu(kit, target, simulate, deadline):
    with _start_worker(deadline, kit, None, 0, simulate) as receive:
        gpu = receive()
    if "error" in gpu:
        sys.exit(f"error: {gpu['error']}")
    if gpu["target"] != target:
        sys.exit(
            f"error: this kit is for {target}, but the GPU ({gpu['name']}) is {gpu['target']}; "
            f"run `make gpu-kit TARGET={gpu['target']}`"
        )
    return f"{'SIMULATED: ' if simulate else ''}{gpu['name']}, {target}, CUDA {gpu['cuda']}"


def _timing_row(name, timing):
    seconds = timing["seconds"]
    peers = (
        f"{peer} {other / seconds:.2f}x" if isinstance(other, float) else f"{peer} n/a ({other})"
        for peer, other in timing["peers"].items()
    )
    return f"| {name} | {seconds * 1e6:.1f} | {timing['rate']} | {', '.join(peers)} |"


def _report_group(group, results, timings):
    """Prints results as they come, so that a run that is cut short loses none."""
    start, passed, failed = time.monotonic(), 0, []
    if "times" in group:
        print(f"\n| {group} | µs | rate | speed-up over |\n|---|--:|--:|---|", flush=True)
    for name, result in results:
        if "error" in result:
            failed.append(name)
            print(f"FAILED {group}, {name}: {result['error']}", flush=True)
            continue
        passed += 1
        if result["timing"]:
            timings.append(result["timing"])
            print(_timing_row(name, result["timing"]), flush=True)
    seconds = time.monotonic() - start
    print(f"{group}: {passed} passed, {len(failed)} failed, in {seconds:.0f} s", flush=True)
    return passed, len(failed)


def main(kit: Path):
    parser = argparse.ArgumentParser(prog="python3 gpu-kit", description=__doc__)
    parser.add_argument("--only", choices=worker.GROUPS, action="append", help="run this group")
    parser.add_argument("--minutes", type=float, default=20, help="fail what is not done by then")
    parser.add_argument("--simulate", action="store_true", help="rehearse with the tests' driver")
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes
    target = json.loads((kit / "kit.json").read_text())["target"]
    simulate = target if arguments.simulate else None

    os.environ |= {"FP8_HOME": str(kit / "build"), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if simulate:
        os.environ["JAX_PLATFORMS"] = "cpu"
    print("Building libfp8rt", flush=True)
    _build_runtime(kit)
    gpu = _describe_gpu(kit, target, simulate, deadline)
    print(gpu, flush=True)

    timings = []
    counts = [
        _report_group(group, _run_group(kit, group, simulate, deadline), timings)
        for group in arguments.only or worker.GROUPS
    ]
    passed, failed = map(sum, zip(*counts, strict=True))
    table, missed = targets.judge(timings, bool(simulate))
    print(f"\n{table}")
    # The targets bind on the one card that they were set for.
    failed += missed if "H100" in gpu else 0
    print(f"\n{gpu}: {passed} passed, {failed} failed")
    sys.exit(1 if failed or not passed else 0)
