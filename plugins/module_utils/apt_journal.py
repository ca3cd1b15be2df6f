"""A folder that holds what is needed to undo changes to a host's packages, even after a reboot."""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .apt_changes import Packages, lacking
from .apt_tools import Apt
from .repack import repack

_SOURCES = ("sources.list", "sources.list.d/*", "preferences.d/*")
_BUILT_MODULES = "*/updates/dkms/nvidia*.ko*"


def read_sources() -> dict[str, str]:
    """The text of each of apt's sources and pins."""
    paths = (path for pattern in _SOURCES for path in Path("/etc/apt").glob(pattern) if path.is_file())
    return {str(path): path.read_text(errors="surrogateescape") for path in paths}


def restore_sources(then: dict[str, str]) -> None:
    now = read_sources()
    for path in now.keys() - then.keys():
        Path(path).unlink()
    for path, text in then.items() - now.items():
        Path(path).write_text(text, errors="surrogateescape")


@dataclass
class _Record:
    sources: dict[str, str]
    automatic: list[str]
    held: list[str]
    added: list[str] = field(default_factory=list)
    saved: dict[str, str] = field(default_factory=dict)  # the version of each package that there is a copy of


class Journal:
    def __init__(self, folder: Path, apt: Apt) -> None:
        """Continues the journal in `folder`, or begins one."""
        self._folder, self._apt, self._file = folder, apt, folder / "journal.json"
        if self._file.exists():
            self._record = _Record(**json.loads(self._file.read_text()))
        else:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            automatic, held = (apt.run("apt-mark", question).split() for question in ("showauto", "showhold"))
            self._record = _Record(read_sources(), automatic, held)
            self._write()

    def _write(self) -> None:
        self._file.write_text(json.dumps(asdict(self._record)))

    def _deb(self, name: str) -> Path:
        return self._folder / f"{name}.deb"

    def prepare(self, adding: Iterable[str], losing: Iterable[str], installed: Packages) -> None:
        """Call before a change. It copies the packages in `losing`, which the change removes or replaces."""
        record = self._record
        record.added += [name for name in adding if name not in installed and name not in record.saved]
        for name in set(losing) - {*record.added, *record.saved}:
            repack(self._apt, installed[name].dpkg_name, self._deb(name))
            record.saved[name] = installed[name].version
        self._write()

    def keep_built_modules(self) -> None:
        """Whatever stops DKMS from building the new driver may stop it from building the old one again."""
        kept = self._folder / "modules"
        if not kept.exists():
            kept.mkdir()
            for module in Path("/lib/modules").glob(_BUILT_MODULES):
                copy = kept / module.relative_to("/lib/modules")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(module, copy)

    def _restore_built_modules(self) -> None:
        kept = self._folder / "modules"
        for kernel in kept.glob("*"):
            shutil.copytree(kernel, Path("/lib/modules", kernel.name), dirs_exist_ok=True)
            self._apt.run("depmod", kernel.name)

    def restore_holds(self) -> None:
        """dpkg forgets the hold on a package that it replaces."""
        installed = self._apt.installed()
        if lost := [name for name in self._record.held if name in installed and not installed[name].held]:
            self._apt.run("apt-mark", "hold", *lost)

    def _dpkg(self, *options: str, on: Collection[str]) -> None:
        """dpkg goes on after a package fails, and the outcome is judged at the end."""
        if present := [package.dpkg_name for name, package in self._apt.installed().items() if name in on]:
            self._apt.attempt("dpkg", *options, *present)

    def _restore_packages(self) -> None:
        """With dpkg, since apt does nothing while a package is half installed."""
        record = self._record
        changed = lacking(record.saved, self._apt.installed())
        force = "--force-depends,hold,remove-reinstreq"
        # A new driver's scripts would delete the old one's files if they ran later. Compilers stay for the rebuild.
        self._dpkg("--purge", force, on=[name for name in record.added if "nvidia" in name or "cuda" in name])
        self._dpkg("--remove", force, on=changed)
        if changed:
            options = f"{force},conflicts,breaks,overwrite,confmiss,confnew"
            self._apt.attempt("dpkg", "--install", options, *(str(self._deb(name)) for name in changed))
        self._dpkg("--purge", on=record.added)  # dpkg keeps any that an upgraded library now needs
        self._apt.attempt("dpkg", "--configure", "--pending", "--force-confold")

    def undo(self) -> str:
        """Restores the host, and says how far that worked. The copies are kept if they are still needed."""
        record = self._record
        restore_sources(record.sources)  # first, since this needs no lock
        if record.added or record.saved:
            self._restore_packages()
            self._restore_built_modules()
            restore_sources(record.sources)
        installed = self._apt.installed()
        if stayed := [installed[name].dpkg_name for name in record.added if name in installed]:
            self._apt.run("dpkg", "--set-selections", stdin="".join(f"{name} install\n" for name in stayed))
        if automatic := [name for name in record.automatic if name in record.saved and name in installed]:
            self._apt.run("apt-mark", "auto", *automatic)
        self.restore_holds()
        if broken := lacking(record.saved, installed):
            copies = Path(tempfile.mkdtemp(prefix="rentbench-old-packages-", dir=self._folder.parent))
            self._folder.replace(copies)
            return (
                f"The old files are back, but dpkg could not finish setting up: {', '.join(broken)}. "
                f"Fix the cause, then run `dpkg --configure --pending`. Copies of the packages are in {copies}."
            )
        shutil.rmtree(self._folder)
        return "The host's packages and apt sources are as they were."
