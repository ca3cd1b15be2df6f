"""Letting the engines' user reach what it needs inside private folders, and nothing beside it.

The prefix is usually in the login's home, and a container cannot mount it elsewhere. So the user may pass through
each private folder on the way without listing it, and is denied that folder's other entries.

This runs as root. It therefore changes nothing, and follows no link, that the user could have put in its way.
"""

import contextlib
import errno
import os
import shlex
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import acl
from .acl import ENTER, READ, WRITE
from .home import AgentError

MOST_LINKS = 40  # in one path, as in the kernel


@dataclass(frozen=True)
class Needs:
    uid: int
    trees: list[str]  # all that is in them, or that they link to, becomes readable and not writable
    models: list[str]  # the same, but their links are followed only into the blobs of their own Hub cache
    named: list[str]  # these can be reached, and their own modes say the rest. A Hub snapshot counts as a model.
    closed: list[str]  # these are private, whatever their modes
    own: list[str]  # no other user has a use for these, so their modes may change on a disk without ACLs


def arrange(needs: Needs) -> None:
    """Raises OSError if something cannot be closed or needs an ACL, and AgentError for a model's link that is refused.

    Whatever else cannot be opened shows in the engine's own error.
    """
    closed, own = ({Path(path).resolve() for path in paths} for paths in (needs.closed, needs.own))
    access = _Access(needs.uid, closed, own)
    for path in needs.trees:
        access.open_tree(Path(path))
    for path in needs.models:
        access.open_model(Path(path))
    for path in needs.named:
        access.reach(Path(path))
    access.reopen_named()
    access.close_the_rest()
    access.check_other_links()


def explain(error: OSError, prefix: Path) -> str:
    """Return a failure of `arrange` with its remedy."""
    if not error.filename:
        return f"{error}."
    path = Path(error.filename)
    if prefix.resolve().is_relative_to(path):
        return f"{error}. Set rentbench_prefix to a folder on a local disk outside {path}, such as /opt/rentbench."
    if path.exists() and not path.stat().st_mode & stat.S_IRWXO:
        return f"{error}. The engines need this path. Let other users read it, or move it to a local disk."
    return f"{error}. Close it to other users with `chmod o= {shlex.quote(str(path))}`."


def belongs_to_model(folder: Path, target: Path) -> bool:
    """Return whether the target of a link is in a model's folder, or is a file of that model's Hub cache.

    Whoever published the model may have chosen its links, so any other could lead to a key.
    """
    return target.is_relative_to(folder) or (target.is_file() and not _hub_blobs(folder).isdisjoint(target.parents))


def _hub_blobs(path: Path) -> set[Path]:
    """Return the folders that hold a Hub snapshot's files: its repository's, and the whole cache's."""
    for folder in path.parents:
        if folder.match("models--*/snapshots"):
            return {folder.parent / "blobs", folder.parent.parent / "blobs"}
    return set()


def _rights_in_a_tree(mode: int) -> int:
    return READ | ENTER if mode & stat.S_IXUSR else READ


def _is_open_file(entry: os.DirEntry[str]) -> bool:
    """Return whether this is a file that needs no change. An engine has some 50,000, so this avoids pathlib."""
    try:
        mode = entry.stat(follow_symlinks=False).st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and mode & stat.S_IRWXO == _rights_in_a_tree(mode) and not acl.has_list(entry.path)


class _Access:
    def __init__(self, uid: int, closed: set[Path], own: set[Path]) -> None:
        self._uid, self._closed, self._own = uid, closed, own
        self._passed: set[Path] = set()
        self._trees: set[Path] = set()
        self._named: set[Path] = set()
        self._other_links: dict[Path, Path] = {}  # the targets of models' links that were not followed

    def open_tree(self, path: Path) -> None:
        top = self._follow(path)
        if top and not self._is_in_a_tree(top):
            self._trees.add(top)
            for link in list(self._open_all(top)):
                self.open_tree(link)

    def open_model(self, path: Path) -> None:
        top = self._follow(path)
        if not top or self._is_in_a_tree(top):
            return
        self._trees.add(top)
        for link in list(self._open_all(top)):
            target = Path(os.path.realpath(link))
            if belongs_to_model(top, target):
                self.open_tree(link)
            elif target.exists():
                self._other_links[link] = target

    def reach(self, path: Path) -> None:
        target = self._follow(path)
        if target and _hub_blobs(target):
            self.open_model(target)
        elif target:
            self._named.add(target)

    def reopen_named(self) -> None:
        for path in self._named:
            self._reopen(path)

    def close_the_rest(self) -> None:
        needed, private = self._passed | self._trees | self._named, set[Path]()
        for folder in sorted(self._passed):
            is_hidden = (folder.parent in private and folder not in self._named) or not folder.stat().st_mode & ENTER
            if folder in self._closed or (is_hidden and not self._is_in_a_tree(folder)):
                private.add(folder)
                if acl.rights(folder, self._uid) != ENTER and not self._is_own(folder):
                    acl.add_entry(folder, self._uid, 0)  # without ACLs, the error names it and not one of its entries
                for entry in set(folder.iterdir()) - needed:
                    self._close(entry)
                self._set_rights(folder, ENTER)
        for path in self._closed - self._passed:
            self._close(path)

    def check_other_links(self) -> None:
        """They are left alone where the user can read their targets anyway."""
        for link, target in sorted(self._other_links.items()):
            is_reached = all(acl.rights(folder, self._uid) & ENTER for folder in target.parents)
            if not (is_reached and acl.rights(target, self._uid) & READ):
                raise AgentError(
                    f"The model's link {link} leads out of its folder to {target}, which is private. Delete the link."
                    " If the model needs what it leads to, put a copy in its place."
                )

    def _reopen(self, path: Path) -> None:
        """Undo what earlier starts have closed. They marked each folder on their way, so no other is searched."""
        with contextlib.suppress(OSError):
            found = path.lstat()
            if stat.S_ISLNK(found.st_mode) or found.st_uid == self._uid or not acl.has_entry(path, self._uid):
                return
            is_kv_folder = acl.rights(path, self._uid) & WRITE
            if is_kv_folder or path in self._closed or self._is_in_a_tree(path):
                return
            if path in self._passed and not found.st_mode & ENTER:  # it stays private
                return
            if stat.S_ISDIR(found.st_mode):
                for entry in path.iterdir():
                    self._reopen(entry)
            if path in self._passed and found.st_mode & WRITE:  # it stays fixed
                acl.add_entry(path, self._uid, found.st_mode & (READ | ENTER))
            else:
                acl.remove_entry(path, self._uid)

    def _set_rights(self, path: Path, given: int) -> None:
        acl.set_rights(path, self._uid, given, may_chmod=self._is_own(path))

    def _is_own(self, path: Path) -> bool:
        return not self._own.isdisjoint((path, *path.parents))

    def _close(self, path: Path) -> None:
        try:
            found = path.lstat()
        except OSError:  # it has gone, or is a mount that admits only its owner
            return
        if not stat.S_ISLNK(found.st_mode) and found.st_uid != self._uid:
            with contextlib.suppress(FileNotFoundError):
                self._set_rights(path, 0)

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
        try:
            found = path.lstat()
            if found.st_uid == self._uid or path in self._closed:
                return
            if stat.S_ISLNK(found.st_mode):
                yield path
                return
            self._set_rights(path, _rights_in_a_tree(found.st_mode))
            if stat.S_ISDIR(found.st_mode) and self._is_fixed(path):
                for entry in list(os.scandir(path)):
                    if not _is_open_file(entry):
                        yield from self._open_all(path / entry.name)
        except OSError as error:
            if error.errno == errno.ENOTSUP and not acl.rights(Path(error.filename), self._uid) & READ:
                raise
