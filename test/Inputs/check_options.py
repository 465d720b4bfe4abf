"""Fails if an option in fp8-opt's --help is missing from a page."""

import re
import sys
from pathlib import Path

usage, page = (Path(name).read_text() for name in sys.argv[1:])
listed = re.search(r"--fp8-pipeline .*\n((?: {8}--.*\n)+)", usage).group(1)
missing = [name for name in re.findall(r"^ +--([\w-]+)=", listed, re.M) if f"`{name}`" not in page]
sys.exit(f"not in the manual: {missing}" if missing else 0)
