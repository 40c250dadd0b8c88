class InputError(ValueError):
    """Where the command would exit with 2: bad input or options, or no Node to run it. It has the command's message."""

    __module__ = "precision_scan"
