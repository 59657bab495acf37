"""`python tests/stand_in GPUS ARGUMENTS...` runs will's command line on the stand-in."""

import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(TESTS), str(TESTS.parent)]

from stand_in import installed  # noqa: E402
from will.cli.main import main  # noqa: E402

with installed(int(sys.argv.pop(1))):
    main()
