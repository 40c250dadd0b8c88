"""The library's door to the command: it hands over tensors or a recording, and wraps the answer."""
