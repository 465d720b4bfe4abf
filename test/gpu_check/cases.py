"""What a kit holds: train steps that, between them, need every variety of kernel."""

from emulation import RECIPES

# Tokens, features and hidden features. Sizes that are multiples of 16 get kernels of their own.
ALIGNED, ODD, LARGE = (512, 384, 640), (301, 203, 135), (8192, 4096, 4096)

# Options beyond each recipe's defaults that change a kernel.
_VARIANTS = [
    {"recipe": "current", "pow2": True, "amax_epsilon": 0.5},
    {"recipe": "current", "split_accumulator": ["fprop"]},
    {"recipe": "delayed", "keep_gemms": ["dgrad", "wgrad"]},
    {"recipe": "delayed", "amax_compute_algo": "most_recent", "amax_history_len": 3, "interval": 2},
    {"recipe": "delayed", "margin": 1, "pow2": True, "fuse": False},
    {"recipe": "rowwise", "pow2": False},
    {"recipe": "mxfp8", "fuse": False},
    {"recipe": "blockwise", "pow2": False, "input_block_dim": 2, "weight_block_dim": 1},
]
# One recipe for each way that the kernels are built.
_FAMILIES = [{"recipe": name} for name in ("delayed", "current", "rowwise", "mxfp8", "blockwise")]


def case(options, sizes, dtype="bfloat16", batch=(), timed=False):
    """`batch` is a leading axis of every tensor, weights included, as experts have."""
    settings = (f"{name}={spell(value)}" for name, value in options.items())
    label = " ".join(settings)
    name = f"{label} {dtype} {'x'.join(map(str, (*batch, *sizes)))}"
    fields = {"options": options, "sizes": sizes, "dtype": dtype, "batch": batch, "timed": timed}
    return {"name": name, "label": label, **fields}


def spell(value):
    """An option's value as the pipeline takes it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return ",".join(value) if isinstance(value, list) else str(value)


CASES = [
    *(case(options, sizes) for options in RECIPES for sizes in (ALIGNED, ODD)),
    *(case(options, ALIGNED) for options in _VARIANTS),
    *(case(options, ALIGNED, "float32", batch=(3,)) for options in _FAMILIES),
    *(case(options, ODD, "float16") for options in _FAMILIES),
    *(case(options, LARGE, timed=True) for options in _FAMILIES),
    case({"recipe": "current", "format": "hif8"}, LARGE, timed=True),
]
