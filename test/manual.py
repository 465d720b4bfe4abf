"""Reads the examples in the README and docs/, and runs them.

A page's examples run in order, in one folder. docs/architecture.md lists the comments that change
how an example is checked.
"""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from fp8opt import _runtime

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
BUILD = _runtime.compiler_path().parents[1]
FENCE = re.compile(
    r"^(?: *<!-- (?P<mark>[^\n]*) -->\n)?(?P<indent> *)(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n"
    r"(?P<code>.*?)^ *(?P=fence)$",
    re.DOTALL | re.MULTILINE,
)
_MARK = re.compile(r"(not run:|after|excerpt of|file) (\S.*)|(exhaustive|output)")
_PYTORCH = {"docs/pytorch.md", "docs/serving.md"}


@dataclass
class Example:
    page: str
    line: int
    language: str
    code: str
    mark: str
    argument: str

    @property
    def needs_pytorch(self) -> bool:
        is_marked = bool(_PYTORCH & {self.page, self.argument})
        return is_marked or "import fp8opt.torch" in self.code


def parse(page: str, text: str) -> list[Example]:
    """Fails for an example that nothing would check."""
    examples = []
    for block in FENCE.finditer(text):
        line = text.count("\n", 0, block.start("code"))
        mark = _MARK.fullmatch(block["mark"] or "")
        assert mark or not block["mark"], f"{page}:{line}: unknown comment '{block['mark']}'"
        kind, argument = (mark[1] or mark[3], mark[2] or "") if mark else ("", "")
        assert kind in ("not run:", "excerpt of", "output") or block["language"] in _CHECKS, (
            f"{page}:{line}: no test runs {block['language']}; say why in <!-- not run: ... -->"
        )
        code = re.sub(rf"(?m)^{block['indent']}", "", block["code"])
        examples.append(Example(page, line, block["language"], code, kind, argument))
    return examples


def read(page: str) -> list[Example]:
    return parse(page, (ROOT / page).read_text())


def list_cases(needs_pytorch: bool) -> list[object]:
    """For each page, the examples of one environment; and again with the slow ones, if any."""
    cases = []
    for page in PAGES:
        # Reading is a test of its own, so that one bad page does not stop the collection.
        with contextlib.suppress(AssertionError):
            examples = [each for each in read(page) if each.needs_pytorch == needs_pytorch]
            examples = [each for each in examples if each.mark != "not run:"]
            quick = [each for each in examples if each.mark != "exhaustive"]
            if quick:
                cases.append(pytest.param(quick, id=page))
            if quick != examples:
                cases.append(pytest.param(examples, id=f"{page}-all", marks=pytest.mark.exhaustive))
    return cases


class Session:
    """The working folder of a reader who has built a checkout, and has a module of their own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._variables: dict[str, object] = {"__name__": "example"}
        self._printed = ""
        (folder / "build").symlink_to(BUILD)
        (folder / "examples").symlink_to(ROOT / "examples")
        shutil.copy(ROOT / "examples/integration/sgd.mlir", folder / "step.mlir")
        mlir = re.search(r"^MLIR_DIR:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]
        tools = BUILD / "bin", Path(sys.executable).parent, Path(mlir, "../../../bin")
        self._path = os.pathsep.join([*map(str, tools), os.environ["PATH"]])

    def run(self, example: Example) -> None:
        with contextlib.chdir(self._folder):
            try:
                self._check(example)
            except Exception as error:
                error.add_note(f"in the example at {example.page}:{example.line}")
                raise

    def _check(self, example: Example) -> None:
        if example.mark == "output":
            _check_has_lines(self._printed, example.code)
        elif example.mark == "excerpt of":
            _check_has_lines((ROOT / example.argument).read_text(), example.code)
        else:
            if example.mark == "after":
                self._check(read(example.argument)[0])
            if example.mark == "file":
                Path(example.argument).write_text(example.code)
            self._printed = _CHECKS[example.language](self, example)

    def _call(self, *command: str | Path, stdin: str = "") -> str:
        done = subprocess.run(
            command,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, "PATH": self._path},
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def _run_python(self, example: Example) -> str:
        code = compile("\n" * example.line + example.code, ROOT / example.page, "exec")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self._variables)
        return printed.getvalue()

    def _run_shell(self, example: Example) -> str:
        if "libFP8Plugin" in example.code and not (BUILD / "lib/libFP8Plugin.so").exists():
            pytest.skip("the plugin needs a shared MLIR")
        return self._call("bash", "-euo", "pipefail", "-c", example.code)

    def _run_c(self, example: Example) -> str:
        compiler = shutil.which("cc") or "clang"
        command = compiler, "-std=c99", "-Werror", f"-I{ROOT}/runtime/include", "example.c"
        if "main(" not in example.code:
            # So a declaration must agree with the runtime's own.
            headers = "#include <fp8rt/module.h>\n#include <fp8rt/step.h>\n"
            Path("example.c").write_text(headers + example.code)
            return self._call(*command, "-fsyntax-only")
        Path("example.c").write_text(example.code)
        library = _runtime.library_path()
        self._call(*command, library, f"-Wl,-rpath,{library.parent}")
        return self._call("./a.out")

    def _read_config(self, example: Example) -> str:
        Path("example.yaml").write_text(example.code)
        options = "config=example.yaml target=dialect"
        module = self._call("fp8-opt", "step.mlir", f"--fp8-pipeline={options}")
        assert "fp8.dot" in module, "the file does not turn FP8 on"
        return ""

    def _read_json(self, example: Example) -> str:
        return repr(json.loads(example.code))

    def _verify_mlir(self, example: Example) -> str:
        text = example.code
        if re.match(r"%|fp8\.(?!site)", text):
            site = 'fp8.site @s0 linear "w" {slices = array<i64: 2>}\n' if "@s0" in text else ""
            text = site + _wrap_op(text)
        return self._call("fp8-opt", stdin=text)

    def _ignore(self, example: Example) -> str:
        return ""


_CHECKS = {
    "python": Session._run_python,
    "sh": Session._run_shell,
    "c": Session._run_c,
    "yaml": Session._read_config,
    "json": Session._read_json,
    "mlir": Session._verify_mlir,
    # Diagrams, and the grammars of the generated pages.
    "": Session._ignore,
}


def _check_has_lines(text: str, excerpt: str) -> None:
    """In order, and apart from the amount of white space."""
    lines = (line.split() for line in text.splitlines())
    for line in filter(str.strip, excerpt.splitlines()):
        assert line.split() in lines, f"'{line}' is not in:\n{text}"


def _wrap_op(op: str) -> str:
    """A function whose arguments are the op's operands."""
    operands = re.findall(r"%\w+", re.sub(r"^%[^=]*=", "", op).partition("^bb")[0])
    # Operands of one type may share its spelling, as the first and the last of an expansion do.
    types = (2 * re.findall(r"tensor<\w+>", op))[: len(operands)]
    arguments = ", ".join(dict.fromkeys(map(": ".join, zip(operands, types, strict=True))))
    if kernel_only := re.match(r"(%\w+) = fp8\.(?:broadcast|reduce) .*-> (\S+)", op, re.DOTALL):
        result, result_type = kernel_only.groups()
        return f"""func.func @main(%outer: {types[0]}) {{
          fp8.kernel(%outer) : ({types[0]}) -> {result_type} {{
          ^bb0({arguments}):
            {op} fp8.yield {result} : {result_type}
          }}
          return
        }}"""
    return f"func.func @main({arguments}) {{\n{op} return\n}}"


def run_in_order(examples, folder):
    session = Session(folder)
    for example in examples:
        session.run(example)
