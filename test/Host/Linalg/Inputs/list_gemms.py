"""Prints a line for each product of a report."""

import json
import sys
from pathlib import Path

for gemm in json.loads(Path(sys.argv[1]).read_text())["gemms"]:
    print(gemm["site"], gemm["role"], gemm["runs"], gemm.get("reason", "converted"))
