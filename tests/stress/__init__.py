"""What the tests of faults and load share. `make stress` sets AGENTBOX_TEST_STRESS, for their long form."""
import os
import re

from support import host

LONG = "AGENTBOX_TEST_STRESS" in os.environ
# With sanitizers or line counters.
INSTRUMENTED = host.BINARY.is_file() and bool(re.search(b"__asan_init|__llvm_prf", host.BINARY.read_bytes()))
