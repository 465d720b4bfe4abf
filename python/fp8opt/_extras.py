"""Says which of the package's extras a missing module belongs to."""

import importlib.util
import sys

from fp8opt._errors import Error


class MissingExtraError(Error, ImportError):
    """Also an ImportError, for code that probes for an optional feature."""


def require(module: str, user: str) -> None:
    """Each extra has the name of its package."""
    if not sys.modules.get(module) and not importlib.util.find_spec(module):
        extra = module.replace("_", "-")
        raise MissingExtraError(
            f"{user} needs {extra}, which {sys.executable} does not have; "
            f"install the extra `fp8opt[{extra}]`",
            name=module,
        )
