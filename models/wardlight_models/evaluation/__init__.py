"""How well a model does on patients that it did not learn from."""
