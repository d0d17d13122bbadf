"""`python -m scalejudge.instrument c|c++ ARGS...`: the wrappers, where they are not on PATH."""

import sys

from scalejudge.instrument.wrapper import main

sys.exit(main("c++" if sys.argv[1:2] == ["c++"] else "c", sys.argv[2:]))
