"""What tests/wasm/install-engine makes, where tests/isolated shows it."""
from pathlib import Path

DIRECTORY = Path("/run/wasm")
MODULE = DIRECTORY / "module.wasm"
ENGINE = DIRECTORY / "wasmedge/usr/bin/wasmedge"


def words(output: str) -> list[str]:
    """The arguments or variables that the module printed."""
    return [line[1:-1] for line in output.splitlines()]
