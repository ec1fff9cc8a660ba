"""From Charts to risks: bedside scores, features, training and model bundles."""
