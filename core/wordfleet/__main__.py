"""The entry point of `python -m wordfleet`."""

from wordfleet.cli import main

main()
