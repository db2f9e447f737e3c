"""`python -m rowfeed`, which is also how `torchrun -m rowfeed train` starts."""

from rowfeed.cli.main import main

if __name__ == "__main__":
    main()
