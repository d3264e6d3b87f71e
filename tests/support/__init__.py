"""What the black-box tests are made of. tests/conftest.py turns it into fixtures and markers."""
from . import host
from .bundle import ENGINE_CAPABILITIES, Bundle
from .facts import Facts
from .runtime import Container, Runtime
from .system import DEADLINE, Result, wait_for
from .terminal import DescriptorSocket, Terminal

__all__ = ["DEADLINE", "ENGINE_CAPABILITIES", "Bundle", "Container", "DescriptorSocket", "Facts", "Result",
           "Runtime", "Terminal", "host", "wait_for"]
