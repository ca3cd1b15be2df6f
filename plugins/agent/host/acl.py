"""One user's rights to a file, by its POSIX access control list. Small images lack `setfacl`."""

import errno
import os
import stat
import struct
from pathlib import Path

READ, WRITE, ENTER = stat.S_IROTH, stat.S_IWOTH, stat.S_IXOTH

# The kernel's format, from linux/posix_acl_xattr.h
_ATTRIBUTE, _HEADER, _ENTRY = "system.posix_acl_access", struct.pack("<I", 2), struct.Struct("<HHI")
_NO_ID = 2**32 - 1
_USER = 2
_OWNER, _GROUP, _MASK, _OTHERS = ((tag, _NO_ID) for tag in (1, 4, 16, 32))

Entries = dict[tuple[int, int], int]  # the rights, by tag and id


def _read(path: Path) -> Entries:
    try:
        packed = os.getxattr(path, _ATTRIBUTE)
    except OSError:
        mode = path.stat().st_mode
        return {_OWNER: mode >> 6 & 7, _GROUP: mode >> 3 & 7, _OTHERS: mode & 7}
    return {(tag, who): given for tag, given, who in _ENTRY.iter_unpack(packed[len(_HEADER) :])}


def _write(path: Path, entries: Entries) -> None:
    packed = (_ENTRY.pack(tag, value, who) for (tag, who), value in sorted(entries.items()))
    os.setxattr(path, _ATTRIBUTE, _HEADER + b"".join(packed))


def rights(path: Path, uid: int) -> int:
    """Return those of a user who does not own the file, and is not in its group."""
    entries = _read(path)
    if (_USER, uid) in entries and entries[_MASK]:
        return entries[_USER, uid] & entries[_MASK]
    return entries[_OTHERS]


def add_entry(path: Path, uid: int, given: int) -> None:
    """Give the user exactly these rights, and leave everybody else's as they are."""
    before = _read(path)
    mask = before.get(_MASK, before[_GROUP])
    entries = {key: value if key in (_OWNER, _OTHERS) else value & mask for key, value in before.items()}
    entries[_USER, uid] = given
    entries[_MASK] = (mask | given) or before[_OTHERS]  # the kernel ignores a list whose mask is empty
    _write(path, entries)


def has_list(path: str) -> bool:
    try:
        os.getxattr(path, _ATTRIBUTE)
    except OSError:
        return False
    return True


def has_entry(path: Path, uid: int) -> bool:
    return (_USER, uid) in _read(path)


def remove_entry(path: Path, uid: int) -> None:
    entries = _read(path)
    del entries[_USER, uid]
    if set(entries) == {_OWNER, _GROUP, _MASK, _OTHERS}:  # a plain mode says the same
        entries[_GROUP] &= entries.pop(_MASK)
    _write(path, entries)


def set_rights(path: Path, uid: int, given: int, *, may_chmod: bool) -> None:
    """Like `add_entry`, where a change is needed. On a disk without lists, chmod gives all other users these rights."""
    if rights(path, uid) == given:
        return
    try:
        add_entry(path, uid, given)
    except OSError as error:
        if error.errno != errno.ENOTSUP or not may_chmod:
            raise
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~7 | given)
