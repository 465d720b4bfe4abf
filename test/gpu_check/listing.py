"""Lists the body of an `fp8.kernel`, parsed from generic syntax, as body.py takes it."""

import json
import re

from jaxlib.mlir import ir

_BLOCKS = "block", "lhs_block", "rhs_block"
_SCALES = "rule", "target", "epsilon", "pow2", "limit", "update"
_ATTRIBUTES = *_BLOCKS, *_SCALES, "split_accumulator", "depth_first", "kind", "predicate", "value"


def find(module, name):
    found = []

    def visit(op):
        if op.name == name:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def _to_json(attribute):
    if isinstance(attribute, ir.DenseI64ArrayAttr):
        return list(attribute)
    if isinstance(attribute, ir.DenseElementsAttr):
        return attribute.get_splat_value().value
    if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr):
        return attribute.value
    # A unit attribute has no fields. Those of #fp8.update are the reference's arguments.
    fields = re.findall(r"(\w+) = (\w+)", str(attribute))
    return {name: json.loads(value) for name, value in fields if name != "history_len"}


def list_body(kernel):
    [block] = kernel.regions[0].blocks
    *operations, last = block.operations
    values, ops = list(block.arguments), []
    for op in operations:
        fields = {key: _to_json(op.attributes[key]) for key in _ATTRIBUTES if key in op.attributes}
        ops.append(
            {
                "op": op.operation.name.partition(".")[2],
                "operands": [values.index(value) for value in op.operands],
                "type": str(op.results[0].type.element_type),
                "shape": op.results[0].type.shape,
                **fields,
            }
        )
        values += op.results
    parts = list(kernel.attributes["parts"]) if "parts" in kernel.attributes else []
    return {
        "ops": ops,
        "yields": [values.index(value) for value in last.operands],
        "parts": [parts[start : start + 4] for start in range(0, len(parts), 4)],
    }
