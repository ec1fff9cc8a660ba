"""The HTTP server: who may call, what they are shown, and what is recorded."""
