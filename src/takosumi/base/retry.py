"""Errors that pass: storage that is out of reach, or a disk that is full."""

import errno

from sqlalchemy import exc

from takosumi.base.errors import Unavailable

TRANSIENT = (Unavailable, exc.OperationalError, exc.InterfaceError, exc.TimeoutError, OSError)


_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM}


def is_transient(error: BaseException) -> bool:
    """A full disk may be mended in a minute. A file that is missing stays missing."""
    return error.errno in _SHORTAGES if isinstance(error, OSError) else isinstance(error, TRANSIENT)


def safe_summary(error: object) -> str:
    """Only errors of storage are quoted: another's text could hold a value."""
    text = str(error).partition("\n")[0] if isinstance(error, TRANSIENT) else ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
