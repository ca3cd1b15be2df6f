"""Recognising a full disk, whichever library met it."""

import errno
import os

ERRORS = (errno.ENOSPC, errno.EDQUOT)


def explain(error: BaseException) -> str | None:
    """Return the cause and the remedy, if a full disk or quota led to this error."""
    found = _disk_error(error)
    if not found:
        return None
    problem = "The disk quota is used up" if found.errno == errno.EDQUOT else "The disk is full"
    if found.filename:
        cause = f"{problem}, so {found.filename} cannot be written ({found.strerror}). Free some room there"
    else:
        temporary = os.environ.get("TMPDIR") or "/tmp"
        cause = f"{problem} ({found.strerror}). Free some room for the results folder, the output and {temporary}"
    return f"{cause}, and run the same command again. Finished runs are kept."


def _disk_error(error: BaseException | None) -> OSError | None:
    while error:
        if isinstance(error, OSError) and error.errno in ERRORS:
            return error
        error = error.__cause__ or error.__context__
    return None
