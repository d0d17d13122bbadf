"""`python -m scalejudge.instrument c|c++|fortran ARGS...`: the wrappers, where they are not on PATH."""

import sys

from scalejudge.instrument.toolchain import LANGUAGES
from scalejudge.instrument.wrapper import main

language = next((known for known in LANGUAGES if [known] == sys.argv[1:2]), None)
sys.exit(main(language, sys.argv[2:]) if language else __doc__)
