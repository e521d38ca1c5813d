import sys

from vc4rt.cli import main

sys.exit(main())
