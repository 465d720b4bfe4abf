"""Has XLA compile for a GPU that is not here, and reads who does the work. Nothing runs."""

import math
import re
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

# The compute capability and the multiprocessors.
CARDS = {"A100": (8, 108), "H100": (9, 132), "B200": (10, 148)}
_LIMITS = {
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65535,
    "block_dim_limit_z": 65535,
    "thread_dim_limit_x": 1024,
    "thread_dim_limit_y": 1024,
    "thread_dim_limit_z": 64,
    "registers_per_core_limit": 65536,
    "registers_per_block_limit": 65536,
    "fpus_per_core": 128,
    "clock_rate_ghz": 2,
    "memory_bandwidth": 3 * 10**12,
    "l2_cache_size": 50 << 20,
    "device_memory_size": 80 << 30,
    **dict.fromkeys(
        ["driver_version", "runtime_version", "compile_time_toolkit_version"], '"13.0.0"'
    ),
    "dnn_version": '"9.13.0"',
}
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?(%\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)", re.M)
_ARRAY = re.compile(r"(\w+)\[([\d,]*)\]")
_MOVES = "fusion", "custom-call", "copy", "transpose"


def make_devices(card, count=1):
    major, cores = CARDS[card]
    features = "feature_extension: ACCELERATED_FEATURES" if major >= 9 else ""
    fields = " ".join(f"{name}: {value}" for name, value in _LIMITS.items())
    config = (
        f'gpu_device_info {{ name: "NVIDIA {card}" core_count: {cores} {fields} '
        f"cuda_compute_capability {{ major: {major} {features} }} }} "
        f'platform_name: "CUDA" device_description_str: "NVIDIA {card}" '
        "dnn_version_info { major: 9 minor: 13 }"
    )
    return topologies.get_topology_desc(
        card, "cuda", target_config=config, topology=f"1x1x{count}"
    ).devices


def describe(shapes, card, specs=None, dtype="bfloat16"):
    """Arguments on one such card or, with a spec for each, on a 2x2 mesh of them."""
    if specs:
        mesh = jax.sharding.Mesh(np.reshape(make_devices(card, 4), (2, 2)), ("data", "model"))
        shardings = [jax.NamedSharding(mesh, spec) for spec in specs]
    else:
        shardings = [jax.sharding.SingleDeviceSharding(make_devices(card)[0])] * len(shapes)
    return [
        jax.ShapeDtypeStruct(shape, dtype, sharding=where)
        for shape, where in zip(shapes, shardings, strict=True)
    ]


class Product(NamedTuple):
    # "cublas", "xla", or "ours".
    who: str
    operands: str
    result: str
    text: str


def _count_bytes(types):
    widths = ((re.search(r"\d+", name), sizes) for name, sizes in _ARRAY.findall(types))
    return sum(
        (int(bits[0]) // 8 if bits else 1) * math.prod(int(n) for n in sizes.split(",") if n)
        for bits, sizes in widths
    )


def read(compiled):
    """The products of the entry function, and the bytes that its other kernels read and write."""
    *others, entry = re.split(r"\n(?=%|ENTRY )", compiled.as_text())
    bodies = {body.split()[0]: body for body in others}
    types, products, traffic = {}, [], 0
    for name, result, kind, operands, rest in _INSTRUCTION.findall(entry):
        types[name] = result
        inputs = [types.get(operand, "") for operand in re.findall(r"%[\w.-]+", operands)]
        called = re.search(r"calls=(%[\w.-]+)", rest)
        inner = _INSTRUCTION.findall(bodies[called[1]]) if called else []
        dots = [each for each in inner if each[2] in ("dot", "scaled-dot")]
        if "__cublas" in rest or re.search(r"entry\W+(22)?:\W+(22)?product_", rest):
            who, first = "cublas" if "__cublas" in rest else "ours", inputs[0]
        elif dots:
            who, first = (
                "xla",
                next(each[1] for each in inner if each[0] == dots[0][3].split(",")[0]),
            )
        else:
            traffic += sum(map(_count_bytes, [result, *inputs])) if kind in _MOVES else 0
            continue
        products.append(Product(who, _ARRAY.search(first)[1], _ARRAY.search(result)[1], rest))
    return products, traffic
