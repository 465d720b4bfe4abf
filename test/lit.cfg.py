# ruff: noqa: F821 (lit provides `config`)
import os

import lit.formats

config.name = "fp8-opt"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.excludes = ["data", "fuzz", "python", "Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.fp8_binary_dir, "test")

tools = [os.path.join(config.fp8_binary_dir, "bin"), config.llvm_tools_dir]
config.environment["PATH"] = os.pathsep.join([*tools, os.environ["PATH"]])
for name in ("HOME", "PYTHONPATH"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
config.substitutions.append(("%data", os.path.join(config.test_source_root, "data")))
config.substitutions.append(("%python", config.python))
config.substitutions.append(("%docs", os.path.join(config.test_source_root, "..", "docs")))
config.substitutions.append(("%examples", os.path.join(config.test_source_root, "..", "examples")))
config.substitutions.append(("%generated", os.path.join(config.fp8_binary_dir, "include", "fp8")))
