"""Train an agent: `python run.py --pg_estimator BQ --UAPG`. See `python run.py --help`."""

import sys

from bqpg.cli import main

if __name__ == "__main__":
    sys.exit(main())
