from cdshooks.cli import main

main()
