"""What fp8-opt made of a description, from the list of ops that it writes."""

import dataclasses
import json
from typing import Any, NamedTuple

import numpy as np

from fp8opt.torch._mlir import DTYPES, Type


@dataclasses.dataclass(eq=False)
class Value:
    type: Type
    # None for an argument.
    op: "Op | None" = None


@dataclasses.dataclass(eq=False)
class Op:
    # Without its dialect.
    name: str
    operands: list[Value]
    attributes: dict[str, Any]
    # The names in its location.
    locations: list[str]
    # The name of the first op in its region.
    body: str
    results: list[Value] = dataclasses.field(default_factory=list)

    def get_elements(self) -> np.ndarray:
        """The bits of a constant's elements, flat. One element stands for all."""
        size = DTYPES[self.results[0].type.element].itemsize
        return np.frombuffer(bytes.fromhex(self.attributes["value"]), f"<i{size}")


class Function(NamedTuple):
    """Each launch is in the place of the call that wraps it."""

    arguments: list[Value]
    ops: list[Op]
    results: list[Value]


class Module:
    """Its arguments, ops and results are those of the entry function."""

    def __init__(self, op_list: str) -> None:
        module = json.loads(op_list)
        self.attributes: dict[str, Any] = module["attributes"]
        functions = [each for each in module["blocks"][0]["ops"] if each["blocks"]]
        self._bodies = {each["attributes"]["sym_name"]: each["blocks"][0] for each in functions}
        self._values: dict[int, Value] = {}
        self.arguments, self.ops, self.results = self.read("main")

    def read(self, name: str) -> Function:
        arguments = [self._define(argument) for argument in self._bodies[name]["arguments"]]
        *ops, end = map(self._read_op, self._bodies[name]["ops"])
        return Function(arguments, ops, end.operands)

    def _define(self, value: dict[str, Any], op: Op | None = None) -> Value:
        self._values[value["id"]] = Value(Type(tuple(value["shape"]), value["element"]), op)
        return self._values[value["id"]]

    def _read_op(self, listed: dict[str, Any]) -> Op:
        is_call = listed["name"] == "func.call"
        inner = self._bodies[listed["attributes"]["callee"]]["ops"][0] if is_call else listed
        op = Op(
            _get_name(inner),
            [self._values[number] for number in listed["operands"]],
            inner["attributes"],
            listed["locations"],
            _get_name(inner["blocks"][0]["ops"][0]) if inner["blocks"] else "",
        )
        op.results = [self._define(result, op) for result in listed["results"]]
        return op


def _get_name(listed: dict[str, Any]) -> str:
    return str(listed["name"]).partition(".")[2]
