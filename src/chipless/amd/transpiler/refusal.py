"""What the transpiler will not translate."""

from chipless.report import InputError


class Refusal(Exception):
    """Raised inside the transpiler, where only the address is known."""

    def __init__(self, address: int | None, reason: str) -> None:
        super().__init__(reason)
        self.address = address


class Untranslatable(InputError):
    """A code object has no exact translation. The message names each kernel's instruction and address."""
