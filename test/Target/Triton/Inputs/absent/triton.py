raise ModuleNotFoundError("No module named 'triton'")
