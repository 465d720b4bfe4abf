"""The package's exceptions."""


class Error(Exception):
    """A failure in the compiler or the runtime. The message names the cause."""
