"""`python -m bqpg`."""

import sys

from bqpg.cli import main

sys.exit(main())
