"""Trains the small GPT in FP8 on several processes of this machine, under jax.distributed.

On a cluster, keep `train`, and replace `launch` and `connect` by jax.distributed.initialize().
"""

import argparse
import dataclasses
import functools
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import NamedSharding, P

import fp8opt
from examples import gpt, tasks
from examples.training import Options, loss_function, make_optimizer, make_train_step

LOOPBACK = "127.0.0.1"


def choose_specs(params: gpt.Params, is_fully_sharded: bool) -> Any:
    """Each dense layer's weight is divided by rows, or else every device has everything."""
    return jax.tree.map_with_path(
        lambda path, _: P("data") if is_fully_sharded and path[-1].key == "kernel" else P(), params
    )


def shard_loss(task: tasks.Task, mesh: jax.sharding.Mesh, specs: Any) -> Any:
    """The mean loss over all devices. JAX adds the sums of the gradients by itself."""

    def gather(weight: jax.Array, spec: P) -> jax.Array:
        if spec == P():
            return weight
        return jax.lax.all_gather(weight.astype(jnp.bfloat16), "data", tiled=True)

    @jax.shard_map(mesh=mesh, in_specs=(specs, P("data")), out_specs=P())
    def loss(params: gpt.Params, tokens: jax.Array) -> jax.Array:
        whole = jax.tree.map(gather, params, specs)
        return jax.lax.pmean(loss_function(task)(whole, tokens), "data")

    return loss


def train(
    task: tasks.Task, is_fully_sharded: bool, options: Options, checkpoint: Path
) -> dict[str, Any]:
    """Every process runs this."""
    mesh = jax.sharding.Mesh(jax.devices(), "data")

    def place(array: np.ndarray, spec: P) -> jax.Array:
        return jax.make_array_from_callback(
            array.shape, NamedSharding(mesh, spec), array.__getitem__
        )

    params = task.init(0)
    specs = choose_specs(params, is_fully_sharded)
    optimizer = make_optimizer(task)
    train_step = make_train_step(shard_loss(task, mesh, specs), optimizer)
    step = fp8opt.jit(train_step, donate_argnums=(0, 1), **options)
    batches = [place(tokens, P("data")) for tokens in task.train_batches(seed=0)]
    params = jax.tree.map(place, params, specs)
    opt_state = jax.tree.map(
        lambda array: array if array.ndim else place(np.asarray(array), P()), optimizer.init(params)
    )
    params, opt_state, _ = step.pack(params, opt_state, batches[0])
    losses = []
    for tokens in batches:
        params, opt_state, value = step(params, opt_state, tokens)
        losses.append(float(value))
    step.state.save(checkpoint)
    return {"losses": losses, "scales": step.state.scales(), "report": step.report}


def connect(port: int, processes: int, rank: int) -> None:
    """Keeps every socket on loopback. JAX has no public option for those of gloo."""
    from jaxlib import _jax

    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname=LOOPBACK
    )
    address = f"{LOOPBACK}:{port}"
    jax.distributed.initialize(
        address,
        processes,
        rank,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )


def launch(processes: int, flags: list[str]) -> None:
    """Runs this program once for each rank, on one CPU device. One failure ends them all."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    # gRPC would send even its loopback traffic through a proxy.
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="1")
    command = [sys.executable, "-m", "examples.distributed", *flags, f"--port={port}"]
    workers = [
        subprocess.Popen([*command, f"--rank={rank}"], env=environment) for rank in range(processes)
    ]
    try:
        while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
            time.sleep(0.1)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    if any(codes):
        raise SystemExit(f"a rank failed; the exit codes are {codes}")


def print_summary(results: list[dict[str, Any]]) -> None:
    first = results[0]
    print(f"The loss went from {first['losses'][0]:.4f} to {first['losses'][-1]:.4f}.")
    is_equal = all(result["scales"] == first["scales"] for result in results)
    verdict = "the same" if is_equal else "DIFFERENT"
    print(f"All {len(results)} processes hold {verdict} {len(first['scales'])} scales.")
    if traffic := first["report"].get("communication"):
        before, after = traffic["bytes_before"], traffic["bytes_after"]
        print(f"Each sends {after} bytes a step, against {before} in BF16.")


def parse_arguments(flags: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=2, choices=(1, 2, 4, 8))
    parser.add_argument("--steps", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--fully-sharded", action="store_true", help="divide the weights too")
    parser.add_argument("--output", type=Path, default=Path("build/distributed"), metavar="FOLDER")
    parser.add_argument("options", nargs="*", metavar="OPTION=VALUE", help="fp8-opt's options")
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args(flags)
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    if not all("=" in option for option in arguments.options):
        parser.error("an option is written as in param-gather=on")
    return arguments


def main(flags: list[str]) -> None:
    arguments = parse_arguments(flags)
    folder, rank = arguments.output, arguments.rank
    paths = [folder / f"rank_{each}.json" for each in range(arguments.processes)]
    if rank is None:
        folder.mkdir(parents=True, exist_ok=True)
        launch(arguments.processes, flags)
        print_summary([json.loads(path.read_text()) for path in paths])
        return
    connect(arguments.port, arguments.processes, rank)
    task = dataclasses.replace(tasks.small_gpt(), steps=arguments.steps)
    options = dict(option.split("=", 1) for option in arguments.options)
    if not options.keys() & {"config", "msamp-level"}:
        options.setdefault("recipe", "delayed")
    result = train(task, arguments.fully_sharded, options, folder / "scales.safetensors")
    paths[rank].write_text(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1:])
