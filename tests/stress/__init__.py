"""What the tests of faults and load share. `make stress` sets AGENTBOX_TEST_STRESS, for their long form."""
import os

from support import host

LONG = "AGENTBOX_TEST_STRESS" in os.environ
SANITIZED = host.BINARY.is_file() and b"__asan_init" in host.BINARY.read_bytes()
