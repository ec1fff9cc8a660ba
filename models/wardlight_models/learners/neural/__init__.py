"""The networks themselves, in PyTorch. Only training imports this package."""
