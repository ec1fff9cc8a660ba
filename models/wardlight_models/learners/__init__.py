"""The ways to fit a model. Each gives a `Predictor`, so each is served alike."""
