"""The CDS Hooks server: protocol, cards, store, settings and command line."""
