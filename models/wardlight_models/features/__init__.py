"""From a History to a matrix, by the same code for a hook and for training."""
