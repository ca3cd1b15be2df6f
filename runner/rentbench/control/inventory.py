"""The hosts of an inventory, and the command's flags, which override their variables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from ..plugins.plugin_utils.config import catalogue, documents, pasted, study, variable_names, yaml_text
from ..plugins.plugin_utils.config.offers import offer_id
from ..plugins.plugin_utils.config.price_list import PriceList, by_family, read_price_flags
from ..plugins.plugin_utils.config.settings import FLAG_SETTINGS, MERGED_BY_KEY, Settings, merge
from ..plugins.plugin_utils.engines import known
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.planning import machine
from ..plugins.plugin_utils.scheduling.host_plan import HostPlan
from .login import Login
from .playbooks import Playbooks

_PRIVATE = (variable_names.OTHERS, "rentbench_on_finish", "rentbench_on_idle")  # these two may hold a provider's key

# What --tune stands for. A study's batch limit was chosen for its own loads, and would hide the machine's peak.
NO_LIMITS = {engine.names.batch_limit: False for engine in known.ENGINES.values() if engine.has_limits}
TUNE = {"layout": "search", "concurrency": "auto", "num_prompts": "auto", "server_args": NO_LIMITS}


@dataclass(frozen=True)
class Overrides:
    """Flags, as the variables that `ansible-playbook -e` would set."""

    variables: dict[str, Any] = field(default_factory=dict)
    prices: Sequence[str] = ()  # each --price, which is read once the inventory's GPU types are known
    settings: Settings = field(default_factory=Settings)

    @classmethod
    def parse(
        cls,
        study_name: str | None,
        out: Path | None = None,
        only: Sequence[str] | None = None,
        tune: bool = False,
        prices: Sequence[str] | None = None,
        settings: Sequence[str] | None = None,
    ) -> "Overrides":
        given = read_settings(settings or (), TUNE if tune else {})
        checked = documents.check(given, Settings, "--set")
        given |= {
            "study": study_name and str(study.find(study_name)),
            "results": out and str(out),
            "only": only or None,
        }
        variables = {variable_names.PREFIX + name: value for name, value in given.items() if value is not None}
        return cls(variables, prices or (), checked)

    def over(self, host: machine.Machine, price: float | None = None) -> dict[str, Any]:
        """The variables for one host. Ansible replaces a variable whole, so those that merge are merged here."""
        merged = merge([host.variables, self.settings])
        own = {key: merged[key] for key in MERGED_BY_KEY & self.settings.model_fields_set}
        own |= {"price": float(price)} if price else {}
        return self.variables | {variable_names.PREFIX + key: value for key, value in own.items()}


def read_settings(flags: Sequence[str], before: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that were given `before`, with each `--set` applied, as a study would write them."""
    return reduce(_with_setting, flags, dict(before))


def _with_setting(given: dict[str, Any], item: str) -> dict[str, Any]:
    """Apply one `--set`. Flags and mappings add to what an earlier `--set` gave. Any other value replaces it."""
    key, equals, text = (part.strip() for part in item.partition("="))
    if not (key and equals):
        raise InputError(f"--set {item}: expected a name and a value, as in --set repeats=3.")
    try:
        ((name, value),) = _setting(key, text).items()
    except InputError as error:
        raise InputError(f"--set {key}, {error}") from None
    later = documents.check({name: value}, Settings, "--set")
    if name in given and name in (*FLAG_SETTINGS, "per_engine"):
        value = merge([Settings.model_validate({name: given[name]}), later])[name]
    elif isinstance(value, dict) and isinstance(given.get(name), dict):
        value = given[name] | value
    return given | {name: value}


def _setting(key: str, text: str) -> dict[str, Any]:
    name, dot, inner = key.partition(".")
    if name == "per_engine" and "." in inner:
        engine, _, own = inner.partition(".")
        return {name: {engine: _setting(own, text)}}
    is_flags = text.startswith("-") or pasted.is_command(text) or (key == "command" and not text.startswith("["))
    value = text if is_flags else yaml_text.construct(yaml_text.compose(text))
    return {name: {inner: value} if dot else value}


@dataclass(frozen=True)
class Host:
    name: str
    inventories: Sequence[Path]
    variables: dict[str, Any]  # from the inventory, group_vars/ and host_vars/
    overrides: dict[str, Any]
    login: Login = field(default_factory=Login)

    def sweep(self) -> HostPlan:
        return HostPlan.of(self.name, self.variables | self.overrides)

    def among(self, hosts: Iterable["Host"]) -> "Host":
        """Told of the sweep's other hosts, with which it may form a team."""
        others = {other.name: other._as_seen() for other in hosts if other.name != self.name}
        return replace(self, overrides=self.overrides | {variable_names.OTHERS: others})

    def _as_seen(self) -> dict[str, Any]:
        return {name: value for name, value in (self.variables | self.overrides).items() if name not in _PRIVATE}


def load(inventories: Sequence[Path], overrides: Overrides, limit: str | None = None) -> list[Host]:
    for path in inventories:
        if not path.exists():
            raise InputError(f"There is no inventory {path}. Check the path; `rentbench init` writes some to edit.")
    outcome = Playbooks(inventories, limit).run("variables", {})
    names = ", ".join(map(str, inventories))
    if problem := outcome.crash or next(iter(outcome.failures.values()), None):
        raise InputError(f"The inventory {names} cannot be read. Ansible says:\n{problem}")
    if not outcome.results:
        raise InputError(f"The inventory {names} has no hosts. List them under a group named for their GPU type.")

    variables = {name: result["variables"] for name, (result,) in sorted(outcome.results.items())}
    logins = {name: Login(told["ssh"], told["local"], str(Path.cwd())) for name, (told,) in outcome.results.items()}
    machines = [machine.from_inventory(name, own) for name, own in variables.items()]
    prices = _flagged_prices(overrides.prices, machines)
    unpriced = [gpu for gpu, price in prices.items() if price is None]
    if unpriced:
        raise InputError(f"--price gives no amount for {unpriced[0]}. Give dollars above zero, or leave the flag out.")
    flagged = {one.host: prices.get(offer_id(one.gpu, one.offer)) or prices.get(one.gpu) for one in machines}
    hosts = [
        Host(one.host, inventories, variables[one.host], overrides.over(one, flagged[one.host]), logins[one.host])
        for one in machines
    ]
    return [host.among(hosts) for host in hosts]


def _flagged_prices(flags: Sequence[str], machines: Sequence[machine.Machine]) -> PriceList:
    types, offers = {one.gpu for one in machines}, {offer_id(one.gpu, one.offer) for one in machines}
    families = filter(None, (catalogue.gpu_type(gpu).stands_for for gpu in types))
    return by_family(read_price_flags(flags, {*types, *families, *offers}, "the inventory has"), types)


def require_addresses(hosts: Sequence[Host]) -> None:
    for host in hosts:
        machine.require_address(host.name, host.variables)
