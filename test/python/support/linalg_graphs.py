"""Writes small linalg functions, and runs linalg modules with fp8-run."""

import string
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fp8opt import _runtime


def run(module, arrays, count, *flags):
    """The first `count` results. Types that NumPy lacks come back as raw bytes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "module.mlir").write_text(module)
        for i, array in enumerate(arrays):
            raw = array.view(f"V{array.itemsize}") if array.dtype.isbuiltin != 1 else array
            np.save(folder / f"in{i}.npy", raw)
        command = [
            _runtime.compiler_path().with_name("fp8-run"),
            folder / "module.mlir",
            *(f"--input=@{folder}/in{i}.npy" for i in range(len(arrays))),
            *(f"--output=@{folder}/out{i}.npy" for i in range(count)),
            *flags,
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:4000]
        return [np.load(folder / f"out{i}.npy") for i in range(count)]


@dataclass
class Tensor:
    """Its axes are letters, whose sizes the function knows."""

    name: str
    axes: str
    element: str
    type: str


class Function:
    """A size of None is dynamic, and is read off the first argument that has its axis."""

    def __init__(self, **sizes):
        self.sizes, self._arguments, self._lines, self._dims = sizes, [], [], {}

    def _type(self, axes, element):
        sizes = (str(self.sizes[axis] or "?") for axis in axes)
        return f"tensor<{'x'.join([*sizes, element])}>"

    def _emit(self, text):
        self._lines.append(f"%v{len(self._lines)} = {text}")
        return f"%v{len(self._lines) - 1}"

    def _write(self, text, inputs, init, more=""):
        names, types = (", ".join(getattr(x, key) for x in inputs) for key in ("name", "type"))
        name = self._emit(f"{text} ins({names} : {types}) outs({init.name} : {init.type}) {more}")
        return Tensor(name, init.axes, init.element, init.type)

    def argument(self, name, axes):
        x = Tensor(f"%arg{len(self._arguments)}", axes, "f32", self._type(axes, "f32"))
        self._arguments.append(f'{x.name}: {x.type} {{fp8.name = "{name}"}}')
        for i, axis in enumerate(axes):
            if not self.sizes[axis] and axis not in self._dims:
                index = self._emit(f"arith.constant {i} : index")
                self._dims[axis] = self._emit(f"tensor.dim {x.name}, {index} : {x.type}")
        return x

    def empty(self, axes, element="f32"):
        dims = ", ".join(self._dims[axis] for axis in axes if axis in self._dims)
        type_ = self._type(axes, element)
        return Tensor(self._emit(f"tensor.empty({dims}) : {type_}"), axes, element, type_)

    def zeros(self, axes):
        zero, init = Tensor(self._emit("arith.constant 0.0 : f32"), "", "", "f32"), self.empty(axes)
        return self._write("linalg.fill", [zero], init, f"-> {init.type}")

    def _maps(self, *tensors):
        loops = [a for a in string.ascii_lowercase if any(a in x.axes for x in tensors)]
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x.axes)})>" for x in tensors)
        return loops, f"indexing_maps = [{', '.join(maps)}]"

    def generic(self, inputs, init, body):
        """The body reads %a, %b and %c, the last of which is the output, and defines %r."""
        loops, maps = self._maps(*inputs, init)
        kinds = ", ".join('"parallel"' if loop in init.axes else '"reduction"' for loop in loops)
        elements = [f"%{n}: {x.element}" for n, x in zip("abc", [*inputs, init], strict=False)]
        end = f"linalg.yield {'%r' if body else '%a'} : {init.element}"
        region = f"{{\n^bb0({', '.join(elements)}):\n{body}\n{end}\n}} -> {init.type}"
        head = f"linalg.generic {{{maps}, iterator_types = [{kinds}]}}"
        return self._write(head, inputs, init, region)

    def copy(self, x, axes):
        """A transposition or a broadcast."""
        return self.generic([x], self.empty(axes, x.element), "")

    def transpose(self, x, axes):
        order = [x.axes.index(axis) for axis in axes]
        init = self.empty(axes, x.element)
        return self._write("linalg.transpose", [x], init, f"permutation = {order}")

    def convert(self, x, element):
        op = "extf" if element == "f32" else "truncf"
        body = f"%r = arith.{op} %a : {x.element} to {element}"
        return self.generic([x], self.empty(x.axes, element), body)

    def sum(self, x, axes):
        return self.generic([x], self.zeros(axes), "%r = arith.addf %a, %b : f32")

    def product(self, op, lhs, rhs, init):
        """`init` is a tensor, or the axes of one of zeros."""
        init = self.zeros(init) if isinstance(init, str) else init
        if op == "generic":
            body = "%p = arith.mulf %b, %a : f32\n%r = arith.addf %p, %c : f32"
            return self.generic([lhs, rhs], init, body)
        maps = self._maps(lhs, rhs, init)[1] if op == "contract" else ""
        return self._write(f"linalg.{op} {maps}", [lhs, rhs], init, f"-> {init.type}")

    def text(self, results):
        names, types = (", ".join(getattr(x, key) for x in results) for key in ("name", "type"))
        head = f"func.func @main({', '.join(self._arguments)}) -> ({types}) {{"
        return "\n".join([head, *self._lines, f"return {names} : {types}", "}"])
