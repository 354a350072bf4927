import sys

from relayidx.cli import main

sys.exit(main())
