"""One layer under each way to round, as a module for the compiler."""

from collections.abc import Sequence

# Of each role: its operands, and its result. All have a batch axis first.
ROLES = {
    "fprop": ("input", "weight", "MN"),
    "dgrad": ("grad", "weight", "MK"),
    "wgrad": ("grad", "input", "NK"),
}
_AXES = {"input": "MK", "weight": "NK", "grad": "MN"}


def round_up(rows: int) -> int:
    """So that batches of many sizes share a few modules. Rows of zeros change no scale."""
    step = max(1 << rows.bit_length() >> 3, 32)
    return max(-(-rows // step), 1) * step


def spell_probe(
    roundings: Sequence[str], roles: Sequence[str], sizes: Sequence[int], element: str
) -> tuple[str, dict[str, str]]:
    """The module and its options, for `sizes` of batch, M, N and K.

    It takes an input, a weight and a gradient, and gives each rounding's products in f32.
    """
    size = dict(zip("BMNK", sizes, strict=True))

    def spell_type(axes: str, element: str) -> str:
        return f"tensor<{''.join(f'{size[axis]}x' for axis in 'B' + axes)}{element}>"

    sites, lines, results = [], [], {}
    for index in range(len(roundings)):
        fields = f"batch = {size['B']}, k = {size['K']}, n = {size['N']}"
        sites.append(f'fp8.site @s{index} linear "r{index}" {{{fields}}}')
        for role in roles:
            lhs, rhs, axes = ROLES[role]
            [summed] = set("MNK") - set(axes)
            numbers = ", ".join(
                f"{side}_batching_dimensions = [0], "
                f"{side}_contracting_dimensions = [{1 + _AXES[tensor].index(summed)}]"
                for side, tensor in (("lhs", lhs), ("rhs", rhs))
            )
            results[f"%{role}{index}"] = result = spell_type(axes, "f32")
            operands = ", ".join(spell_type(_AXES[tensor], element) for tensor in (lhs, rhs))
            lines.append(
                f'%{role}{index} = "stablehlo.dot_general"(%{lhs}, %{rhs}) '
                f"{{dot_dimension_numbers = #stablehlo.dot<{numbers}>, "
                f"fp8.use = #fp8.use<@s{index}, {role}, {lhs}, {rhs}>}} : "
                f"({operands}) -> {result}"
            )
    arguments = ", ".join(f"%{name}: {spell_type(x, element)}" for name, x in _AXES.items())
    types = ", ".join(results.values())
    end = f"return {', '.join(results)} : {types}"
    text = "\n".join([*sites, f"func.func @main({arguments}) -> ({types}) {{", *lines, end, "}"])
    layers = " ".join(f"r{index}={{{options}}}" for index, options in enumerate(roundings))
    # Each product then has kernels of its own, and can run alone.
    return text, {"layers": layers, "min-size": "0", "fuse": "off", "gemm": "kernel"}
