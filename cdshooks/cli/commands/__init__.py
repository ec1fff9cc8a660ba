"""One module per subcommand. Each imports its heavy parts when run, to keep `--help` quick."""
