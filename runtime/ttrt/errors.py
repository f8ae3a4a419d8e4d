"""The errors a user can cause, and how untrusted text gets into them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def abridged(text: str, length: int = 160) -> str:
    """One printable line of about `length` characters at most."""
    return printable(text if len(text) <= length else text[: length - 3] + "...")


class Error(Exception):
    """Something a user can cause and mend. The message says where, and what to try."""

    def __str__(self) -> str:
        return printable(super().__str__())

    def within(self, place: str) -> Self:
        """Put `place` in front of the message."""
        self.args = (f"{place}: {self.args[0]}", *self.args[1:])
        return self


class UnsupportedError(Error):
    """A well-formed program asks for something that ttrt does not do."""


class OutOfMemoryError(Error):
    """A tensor does not fit in a device's memory, or a program in the host's."""


def out_of_memory(error: BaseException) -> OutOfMemoryError | None:
    """The error to raise if `error` is a failed allocation. torch has no type for those."""
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return OutOfMemoryError("the host is out of memory; raise its limit, or use a larger host")
    return None


@contextmanager
def located(place: object) -> Iterator[None]:
    """Name `place` in any error from the block, and make failed I/O or allocation such an error."""
    try:
        yield
    except Error as error:
        error.within(str(place))
        raise
    except OSError as error:
        raise (out_of_memory(error) or Error(error.strerror or error)).within(str(place)) from error
    except (MemoryError, RuntimeError) as error:
        if exhausted := out_of_memory(error):
            raise exhausted.within(str(place)) from error
        raise
