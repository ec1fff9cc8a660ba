"""How a deployment behaves, read from its audit trail."""
