"""Adding a price to a prices.yml that the user has edited."""

import re

import pytest
import yaml

from rentbench.plugins.plugin_utils.config.price_edits import add_prices
from rentbench.plugins.plugin_utils.config.price_list import read_price_list
from rentbench.plugins.plugin_utils.errors import InputError

OWNED = "{purchase_usd: 17532, years: 1, utilization: 1, watts: 0, usd_per_kwh: 0}"  # $2 an hour
OWNED_IN_LINES = "".join(f"\n  {term}" for term in OWNED.strip("{}").split(", "))
EMPTY = [
    *("", "# mine", "---\n", "--- # mine\n...\n", "null\n", "{}", "{ # mine\n}\n"),
    *("prices:", "prices: # mine\n", "prices: ~\n", "prices: {}\n", "{prices: }", "  prices:\n    # h100: 9\n"),
]
WITH_H100 = [
    "h100: 2",
    "# 5 m² … mine\nH100: $2/hr # agreed in May\n# the end\n",
    "  h100: 2\n",
    "%YAML 1.1\n---\nh100: 2\n...\n# the end\n",
    "{h100: 2} # mine",
    '{\n  "h100": 2, # mine\n}\n',
    "prices:\n    h100: 2,00 # mine\n",
    "prices:\n\th100:\u00a02\n",
    "prices: {h100: 2}\n",
    "{prices: {h100: 2}}",
    "prices:\n  h100: 2\nrtx4090: 1\n",
    "? h100\n: 2\n",
    "h100: >\n  2\n",
    "h100: &same 2 # mine\nh200: *same\n",
    "h200: &same 2\nh100: *same # mine\n",
    f"h100: {OWNED} # mine\nh200: {OWNED}\n",
    f"h100: # mine{OWNED_IN_LINES}\n# rented\nh200: 3\n",
]


def add(folder, text, prices, **options):
    """The file's prices before and after."""
    path = folder / "prices.yml"
    path.write_text(text)
    before = read_price_list(path)
    add_prices(path, prices, **options)
    yaml.safe_load(path.read_text())
    assert [comment for comment in re.findall("#.*", text) if comment not in path.read_text()] == []
    return before, read_price_list(path)


@pytest.mark.parametrize("text", EMPTY + WITH_H100)
def test_a_new_price_leaves_the_other_prices_and_the_comments(tmp_path, text):
    before, after = add(tmp_path, text, {"b200": 3.5, "no": 1e-05})
    assert before.get("h100") == (None if text in EMPTY else 2)
    assert after == before | {"b200": 3.5, "no": 1e-05}


@pytest.mark.parametrize("text", [*WITH_H100, "h100:\nh200: 3\n", "h100: 2\nH100: 2\n"])
def test_replacing_a_price_changes_only_that_price(tmp_path, text):
    before, after = add(tmp_path, text, {"h100": 4}, replace=True)
    assert after == before | {"h100": 4}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("prices: # mine\n", "prices: # mine\n  h100: 4\n  b200: 3\n"),
        ("{H100: 2} # mine\n", "{H100: 4, b200: 3} # mine\n"),
        ("# top\nH100: $2 # mine\nh200: 2,50\n", "# top\nH100: 4  # mine\nh200: 2,50\nb200: 3\n"),
        ("h100: $4/hr\nb200: # unknown\n", "h100: $4/hr\nb200: 3 # unknown\n"),
        ("# mine", "# mine\nh100: 4\nb200: 3\n"),
        ('"h200": "2.50"\n\nh100: 2\nl4: 0.80\n', '"h200": "2.50"\n\nh100: 4\nl4: 0.80\nb200: 3\n'),
        ("h100: &same 2\nh200: *same\n", "h100: 4\nh200: &same 2\nb200: 3\n"),
    ],
)
def test_the_file_keeps_its_style(tmp_path, text, expected):
    add(tmp_path, text, {"h100": 4, "b200": 3}, replace=True)
    assert (tmp_path / "prices.yml").read_text() == expected


def test_an_offer_is_changed_where_it_stands(tmp_path):
    add(tmp_path, "H100:\n  Spot: 1 # mine\n  acme: 2\n", {"h100@spot": 3, "h100@new": 4}, replace=True)
    assert (tmp_path / "prices.yml").read_text() == "H100:\n  Spot: 3 # mine\n  acme: 2\nh100@new: 4\n"


def test_offers_that_two_types_share_are_changed_for_only_one(tmp_path):
    _, after = add(tmp_path, "h100: &both {spot: 1}\nh200: *both\n", {"h100@spot": 3}, replace=True)
    assert after == {"h100@spot": 3, "h200@spot": 1}


def test_replaced_terms_of_ownership_stay_as_a_comment(tmp_path):
    add(tmp_path, f"h100: {OWNED}\n", {"h100": 4}, replace=True)
    assert f"# h100: {OWNED}" in (tmp_path / "prices.yml").read_text()


@pytest.mark.parametrize("text", ["- [h100, 2]\n", "h100: cheap\n", "h100: [\n"])
def test_a_file_that_is_not_a_price_list_is_refused_and_left_alone(tmp_path, text):
    (tmp_path / "prices.yml").write_text(text)
    with pytest.raises(InputError, match=r"prices.yml.* line \d"):
        add_prices(tmp_path / "prices.yml", {"b200": 3})
    assert (tmp_path / "prices.yml").read_text() == text
