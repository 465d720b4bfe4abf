"""Prints each scale of a state file."""

import sys

from safetensors.numpy import load_file

for name, value in sorted(load_file(sys.argv[1]).items()):
    if name.endswith("/scale"):
        print(name.removesuffix("/scale"), f"{value:g}")
