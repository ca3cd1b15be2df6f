"""Letting the engines' user reach what it needs inside private folders, and nothing beside it.

The prefix is usually in the login's home, and a container cannot mount it elsewhere. So the user may pass through
each private folder on the way without listing it, and is denied that folder's other entries.

This runs as root. It therefore changes nothing, and follows no link, that the user could have put in its way.
"""

import contextlib
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import acl
from .acl import ENTER, READ, WRITE

MOST_LINKS = 40  # in one path, as in the kernel


@dataclass(frozen=True)
class Needs:
    uid: int
    trees: list[str]  # all that is in them, or that they link to, becomes readable and not writable
    named: list[str]  # these can be reached, and their own modes say the rest
    closed: list[str]  # these are private, whatever their modes


def arrange(needs: Needs) -> None:
    """Raises OSError if something cannot be closed. What cannot be opened shows in the engine's own error."""
    access = _Access(needs.uid, {Path(path).resolve() for path in needs.closed})
    for path in needs.trees:
        access.open_tree(Path(path))
    for path in needs.named:
        access.reach(Path(path))
    access.close_the_rest()


class _Access:
    def __init__(self, uid: int, closed: set[Path]) -> None:
        self._uid, self._closed = uid, closed
        self._passed: set[Path] = set()
        self._trees: set[Path] = set()
        self._named: set[Path] = set()

    def open_tree(self, path: Path) -> None:
        top = self._follow(path)
        if top and not self._is_in_a_tree(top):
            self._trees.add(top)
            for link in list(self._open_all(top)):
                self.open_tree(link)

    def reach(self, path: Path) -> None:
        if target := self._follow(path):
            self._named.add(target)
            if not acl.rights(target, self._uid):
                with contextlib.suppress(OSError):
                    acl.set_rights(target, self._uid, target.stat().st_mode & stat.S_IRWXO)

    def close_the_rest(self) -> None:
        needed, private = self._passed | self._trees | self._named, set[Path]()
        for folder in sorted(self._passed):
            is_hidden = folder.parent in private or not folder.stat().st_mode & ENTER
            if folder in self._closed or (is_hidden and folder not in self._named and not self._is_in_a_tree(folder)):
                private.add(folder)
                for entry in set(folder.iterdir()) - needed:
                    self._close(entry)
                acl.set_rights(folder, self._uid, ENTER)
        for path in self._closed - self._passed:
            self._close(path)

    def _close(self, path: Path) -> None:
        try:
            found = path.lstat()
        except OSError:  # it has gone, or is a mount that admits only its owner
            return
        if not stat.S_ISLNK(found.st_mode) and found.st_uid != self._uid:
            with contextlib.suppress(FileNotFoundError):
                acl.set_rights(path, self._uid, 0)

    def _is_in_a_tree(self, path: Path) -> bool:
        return not self._trees.isdisjoint((path, *path.parents))

    def _follow(self, path: Path) -> Path | None:
        """Return what a path leads to, and note the folders on the way. None if it is absent, closed or not trusted."""
        place, ahead, way, links = Path("/"), list(path.parts[1:]), [], 0
        while ahead:
            way.append(place)
            step = ahead.pop(0)
            entry = place.parent if step == ".." else place / step
            try:
                found = entry.lstat()
            except OSError:
                return None
            if not self._is_fixed(place):
                self._passed.update(way[:-1])
                self._named.add(place)
                return None
            if found.st_uid == self._uid:
                self._passed.update(way)
                return None
            if not stat.S_ISLNK(found.st_mode):
                place = entry
            elif (links := links + 1) > MOST_LINKS:
                return None
            else:
                place, ahead = Path("/"), [*(place / entry.readlink()).parts[1:], *ahead]
        if place in self._closed:
            return None
        self._passed.update(way)
        return place

    def _is_fixed(self, folder: Path) -> bool:
        """Keep the user from replacing others' entries of a folder. Return whether that holds."""
        if folder.stat().st_mode & stat.S_ISVTX:
            return True
        if (rights := acl.rights(folder, self._uid)) & WRITE:
            with contextlib.suppress(OSError):
                acl.add_entry(folder, self._uid, rights & ~WRITE)
        return not acl.rights(folder, self._uid) & WRITE

    def _open_all(self, path: Path) -> Iterator[Path]:
        """Yield the links that it finds."""
        with contextlib.suppress(OSError):
            found = path.lstat()
            if found.st_uid == self._uid or path in self._closed:
                return
            if stat.S_ISLNK(found.st_mode):
                yield path
                return
            acl.set_rights(path, self._uid, READ | ENTER if found.st_mode & stat.S_IXUSR else READ)
            if stat.S_ISDIR(found.st_mode) and self._is_fixed(path):
                for entry in path.iterdir():
                    yield from self._open_all(entry)
