"""Runs a kit: builds libfp8rt, times whole steps on this machine's GPU, then checks their parts."""

import argparse
import contextlib
import importlib.util
import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from . import step_times, worker

# A check that is silent for this long has hung.
_PATIENCE = 120
_MINUTES = {"quick": 8, "full": 30}
_GROUPS = "step times", *worker.GROUPS
# These go through a framework that must see a real GPU.
_UNSIMULATED = "step times", *worker.FRONTS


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


def _run_share(paths, group, share, simulate, deadline):
    """Yields each check's name and result. After a fault, a new process takes the next check."""
    done, names = 0, None
    while (names is None or done < len(names)) and time.monotonic() < deadline:
        with _start_worker(deadline, paths, group, share, done, simulate) as receive:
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


def _run_group(paths, group, simulate, deadline):
    """Checks spend most of their time on the CPU, so several run at once. Timings do not."""
    count = 1 if simulate or "times" in group else max(1, min(os.cpu_count() // 2, 8))
    if count == 1:
        yield from _run_share(paths, group, slice(None), simulate, deadline)
        return
    shares = (
        _run_share(paths, group, slice(i, None, count), simulate, deadline) for i in range(count)
    )
    with ThreadPoolExecutor(count) as pool:
        for results in pool.map(list, shares):
            yield from results


def _compile_cases(kit, target, is_timed, is_quick):
    """Returns their files, and the failures. What an earlier run has compiled is kept."""
    from . import compiling

    (kit / "cases").mkdir(exist_ok=True)
    chosen = {
        kit / f"cases/{target}-{'timed' if is_timed else 'checked'}-{number:03}.json.xz": case
        for number, case in enumerate(json.loads((kit / "cases.json").read_text()))
        if case["timed"] == is_timed and (case["quick"] or is_timed or not is_quick)
    }
    with ProcessPoolExecutor(
        max(1, os.cpu_count() // 2), multiprocessing.get_context("spawn")
    ) as pool:
        jobs = {
            path: pool.submit(compiling.save_case, case, target, path)
            for path, case in chosen.items()
            if not path.exists()
        }
    errors = {path: error for path, job in jobs.items() if (error := job.exception())}
    failures = [
        (chosen[path]["name"], {"error": f"compiling: {error}"}) for path, error in errors.items()
    ]
    return [path for path in chosen if path not in errors], failures


def _list_results(kit, group, target, arguments, deadline):
    if time.monotonic() >= deadline:
        yield "all", {"error": "out of time; raise --minutes"}
    elif group == "step times":
        yield from step_times.run(target)
    else:
        paths = []
        if group not in _UNSIMULATED:
            paths, failures = _compile_cases(
                kit, target, "times" in group, arguments.profile == "quick"
            )
            yield from failures
        yield from _run_group(paths, group, arguments.simulate, deadline)


def _build_runtime(kit):
    """The handlers must be built against this machine's jaxlib."""
    configure = [
        *("-S", kit / "source", "-B", kit / "build", "-G", "Ninja"),
        *("-DFP8_BUILD_COMPILER=OFF", "-DFP8_BUILD_TESTS=OFF", f"-DFP8_PYTHON={sys.executable}"),
        f"-Dnlohmann_json_DIR={kit / 'source/json'}",
    ]
    for arguments in configure, ["--build", kit / "build", "-j", str(os.cpu_count())]:
        try:
            subprocess.run(["cmake", *arguments], check=True, capture_output=True, text=True)
        except FileNotFoundError:
            sys.exit("error: cannot build libfp8rt: install CMake and Ninja")
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error.stdout}{error.stderr}error: cannot build libfp8rt")


def _describe_gpu(simulate, deadline):
    """Returns its target, and a line about it."""
    with _start_worker(deadline, [], None, None, 0, simulate) as receive:
        gpu = receive()
    if "error" in gpu:
        sys.exit(f"error: {gpu['error']}")
    return gpu[
        "target"
    ], f"{'SIMULATED: ' if simulate else ''}{gpu['name']}, {gpu['target']}, CUDA {gpu['cuda']}"


def _timing_row(name, timing):
    seconds = timing["seconds"]
    peers = (
        f"{peer} {other / seconds:.2f}x" if isinstance(other, float) else f"{peer} n/a ({other})"
        for peer, other in timing["peers"].items()
    )
    return f"| {name} | {seconds * 1e6:.1f} | {timing['rate']} | {', '.join(peers)} |"


def _report_group(group, results):
    """Prints results as they come, so that a run that is cut short loses none."""
    start, passed, failed = time.monotonic(), 0, []
    if group.endswith("times") and group != "step times":
        print(f"\n| {group} | µs | rate | speed-up over |\n|---|--:|--:|---|", flush=True)
    for name, result in results:
        if "error" in result:
            failed.append(name)
            print(f"FAILED {group}, {name}: {result['error']}", flush=True)
            continue
        passed += 1
        if "row" in result or result["timing"]:
            print(result.get("row") or _timing_row(name, result["timing"]), flush=True)
    seconds = time.monotonic() - start
    print(f"{group}: {passed} passed, {len(failed)} failed, in {seconds:.0f} s", flush=True)
    return passed, len(failed)


def _choose_groups(arguments):
    left_out = {}
    if arguments.profile == "quick":
        left_out |= dict.fromkeys(["jax times", "torch times", "kernel times"], "the quick profile")
    if not importlib.util.find_spec("torch"):
        left_out |= dict.fromkeys(["torch", "torch times"], "PyTorch is not installed")
    if arguments.simulate:
        left_out |= dict.fromkeys(_UNSIMULATED, "it needs a real GPU")
    if arguments.only:
        return arguments.only
    for group, reason in left_out.items():
        print(f"Left out: {group} ({reason})")
    return [group for group in _GROUPS if group not in left_out]


def main(kit: Path):
    parser = argparse.ArgumentParser(prog="python3 gpu-kit", description=__doc__)
    parser.add_argument("--profile", choices=_MINUTES, default="quick")
    parser.add_argument("--only", choices=_GROUPS, action="append", help="run this group")
    parser.add_argument("--minutes", type=float, help="fail what is not done by then")
    parser.add_argument("--simulate", metavar="TARGET", help="rehearse with the tests' driver")
    arguments = parser.parse_args()
    minutes = _MINUTES[arguments.profile] if arguments.minutes is None else arguments.minutes
    start = time.monotonic()
    deadline = start + 60 * minutes

    os.environ |= {
        "FP8_HOME": str(kit / "build"),
        "FP8_PYTHON": sys.executable,
        "FP8_CACHE_DIR": str(kit / "cache"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(kit), os.environ.get("PYTHONPATH")])),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    if arguments.simulate:
        os.environ["JAX_PLATFORMS"] = "cpu"
    print("Building libfp8rt", flush=True)
    _build_runtime(kit)
    target, gpu = _describe_gpu(arguments.simulate, deadline)
    print(gpu, flush=True)

    counts = [
        _report_group(group, _list_results(kit, group, target, arguments, deadline))
        for group in _choose_groups(arguments)
    ]
    passed, failed = map(sum, zip(*counts, strict=True))
    print(f"\n{gpu}: {passed} passed, {failed} failed, in {time.monotonic() - start:.0f} s")
    sys.exit(1 if failed or not passed else 0)
