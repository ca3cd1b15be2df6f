"""An installation in the safe order: add sources, resolve, download, copy what will be lost, and only then change."""

import contextlib
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import apt_changes
from .apt_changes import Changes, Packages
from .apt_journal import Journal, read_sources, restore_sources
from .apt_tools import Apt, AptError, tail
from .commands import read

_DEBIAN_SOURCES = (Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources"))
_PIN_PREFIX = "nvidia-driver-pinning-"
_NO_HEADERS = (
    "If apt cannot find the kernel's headers, the archive has dropped this kernel. Upgrade it, reboot, and run again."
)


@dataclass(frozen=True)
class Order:
    """The options of the module `packages`, which describes them."""

    names: Sequence[str]
    if_offered: Sequence[str]
    replaces: Sequence[str]
    allow_removal: Sequence[str]
    removal_remedy: str
    keyring: Path | None
    contrib: bool
    pin: str | None
    uninstaller: str | None


class Installation:
    def __init__(self, apt: Apt, journal: Journal, order: Order) -> None:
        self._apt, self._journal, self._order = apt, journal, order
        self._complaints: list[str] = []
        self.uninstalled = False  # whether NVIDIA's uninstaller ran, which cannot be undone

    def _install_file(self, deb: Path, instead_of: Collection[str] = ()) -> str:
        """With dpkg, which works while another package is broken."""
        name, installed = self._apt.run("dpkg-deb", "--field", str(deb), "Package").strip(), self._apt.installed()
        self._journal.prepare([name], {name, *instead_of} & installed.keys(), installed)
        if instead_of:
            self._apt.run("dpkg", "--purge", "--force-depends,hold", *instead_of)
        self._apt.run("dpkg", "--install", "--force-confmiss,confnew", str(deb))
        return name

    def _pin(self, pin: str) -> None:
        others = [name for name in self._apt.installed() if name.startswith(_PIN_PREFIX) and name != pin]
        with tempfile.TemporaryDirectory() as folder:
            self._apt.run("apt-get", "download", "-oAPT::Cmd::Pattern-Only=true", pin, cwd=folder)
            self._install_file(next(Path(folder).glob("*.deb")), others)

    def _afresh(self) -> Changes:
        """Fabric Manager alone may need the installed driver, which no source offers any more."""
        names = self._order.names
        try:
            return self._apt.simulate_afresh(*(spec for spec in names if "{version}" not in spec))
        except AptError:
            if any("{version}" in spec for spec in names):
                raise
            return Changes({}, [])

    def resolve(self, installed: Packages, old: set[str]) -> tuple[list[str], Changes]:
        """The arguments for `apt-get install`, and what they would do."""
        order = self._order
        afresh = self._afresh() if old else Changes({}, [])
        filled = apt_changes.fill_version([*order.names, *order.if_offered], afresh)
        required, optional = filled[: len(order.names)], filled[len(order.names) :]
        wanted = [*required, *filter(self._apt.offers, optional)]
        specs = [spec for spec in wanted if spec in old or spec not in installed or not installed[spec].whole]
        expendable = old | apt_changes.with_architectures(order.allow_removal, installed)
        objections, errors = [], []
        for request in apt_changes.requests(specs, old, installed, afresh):
            try:
                changes = self._apt.simulate(*request)
            except AptError as error:
                errors.append(str(error))
                continue
            objection = apt_changes.objection(changes, installed, expendable)
            if not objection:
                return request, changes
            objections.append(f"{objection} {order.removal_remedy}".strip())
        raise AptError((objections or errors)[-1])

    def _change(self, request: Sequence[str], changes: Changes) -> None:
        # No --purge: it runs the old packages' scripts last, which delete the user and services of their successors.
        done = self._apt.attempt(*self._apt.install_command(*request))
        # apt also fails for a package that was broken before, which does not affect this change.
        failed = apt_changes.unfinished(changes, self._apt.installed()) if done.returncode else None
        if failed:
            logs = [f"{log} ends:\n{tail(read(log))}" for log in Path("/var/lib/dkms").glob("nvidia*/*/build/make.log")]
            raise AptError("\n".join([f"apt could not finish {', '.join(failed)}. It said:", tail(done.stdout), *logs]))

    def _fetch(self) -> tuple[list[str], Changes, set[str]]:
        order = self._order
        self._complaints = self._apt.update()
        if order.pin:
            self._pin(order.pin)
        installed = self._apt.installed()
        old = apt_changes.with_architectures(order.replaces, installed) - {order.pin or ""}
        request, changes = self.resolve(installed, old)
        self._apt.run(*self._apt.install_command("--download-only", *request))
        self._journal.prepare(changes.installs, {*changes.removals, *(old & changes.touched)}, installed)
        return request, changes, old

    def run(self) -> Changes:
        order = self._order
        sources_before, installed_before = read_sources(), self._apt.installed()
        keyring = self._install_file(order.keyring) if order.keyring else None
        for sources in _DEBIAN_SOURCES if order.contrib else ():
            with contextlib.suppress(FileNotFoundError):
                sources.write_text(apt_changes.with_contrib(sources.read_text()))
        try:
            request, changes, old = self._fetch()
        except AptError as error:
            hints = [_NO_HEADERS] if "package linux-headers-" in str(error).lower() else []
            if self._complaints:
                hints += ["While it updated its lists, apt said:", *self._complaints]
            raise AptError("\n".join([str(error), *hints])) from None
        if old:
            self._journal.keep_built_modules()
        if order.uninstaller:
            self.uninstalled = True
            self._apt.run(order.uninstaller, "--silent")
        self._change(request, changes)
        self._journal.restore_holds()
        # Without a pin, NVIDIA's repository would give the next `apt upgrade` another driver.
        if keyring and not order.pin:
            if keyring not in installed_before:
                self._apt.run("dpkg", "--purge", keyring)
            restore_sources(sources_before)
        return changes
