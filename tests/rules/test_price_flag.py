"""`--price` means the same to a sweep and to a report."""

import pytest

from rentbench.analysis.pricing.in_force import resolve
from rentbench.control.inventory import Overrides, load
from rentbench.plugins.plugin_utils.config.price_list import by_family, read_price_flags
from rentbench.plugins.plugin_utils.errors import InputError
from support.records import runs_of


@pytest.fixture(params=["sweep", "report"])
def price_of_h100(request, project):
    def read(*flags):
        if request.param == "report":
            return resolve(runs_of("h100"), [], None, flags).usd_per_gpu_hour["h100"]
        project.inventory("h100", ("a", {}))
        (host,) = load([project.folder / "hosts.yml"], Overrides.parse(None, prices=flags))
        return host.overrides["rentbench_price"]

    return read


def test_the_last_price_wins_in_any_spelling(price_of_h100):
    assert price_of_h100("h100=1", "NVIDIA H100 = $2,50") == 2.5


def test_a_type_that_is_not_in_use_is_refused(price_of_h100):
    with pytest.raises(InputError, match=r"--price h1000=2: .*Did you mean 'h100'"):
        price_of_h100("h1000=2")


@pytest.mark.parametrize(("flag", "told"), [("h100=", "A shell drops"), ("h100=0", "not a price")])
def test_a_mistake_names_the_flag(flag, told):
    with pytest.raises(InputError, match=f"--price {flag}: .*{told}"):
        read_price_flags([flag], ["h100"], "the inventory has")


@pytest.mark.parametrize(
    ("family", "product", "price"), [("h100", "h100pcie", 1.1), ("a100", "a10040gb", None), ("a100", "a10080gb", None)]
)
def test_a_familys_price_goes_only_to_products_that_take_its_settings(family, product, price):
    assert by_family({family: 1.1}, {product}).get(product) == price
