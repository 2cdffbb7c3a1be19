"""`python -m unleak` is the `unleak` command."""

from ._cli import main

if __name__ == "__main__":
    main(prog_name="unleak")
