"""`python -m dq_assets` is the `dq` command."""

from dq_assets.cli.app import main

if __name__ == "__main__":
    main()
