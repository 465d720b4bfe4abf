"""`make gpu-check`: the generated kernels on a real GPU. See docs/gpu-check.md."""
