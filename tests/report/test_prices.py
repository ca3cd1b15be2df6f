import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rentbench.analysis.pricing.in_force import resolve
from rentbench.plugins.plugin_utils.config.price_list import read_price_list
from rentbench.plugins.plugin_utils.errors import InputError
from support.records import runs_of
from support.reports import notes_on

OWNED = 26298 / (3 * 8766) + 0.7 * 0.2  # every hour is paid for, whatever the utilization


def read(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_price_list(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.yml", "h100: 1.91\nrtx5090: 0.65\n"),
        ("p.yaml", "\ufeff# ours\r\nH100: $1.91/hr\r\nRTX 5090:\t0,65\r\n"),
        ("p.yml", "prices:\n  NVIDIA H100: '1.91 USD'\n  GeForce RTX 5090: .65\n"),
        ("p.json", '{"h100": 1.91, "rtx5090": 0.65}'),
        ("p.yml", "h100:\u00a01.91\nrtx5090: 0.65\n"),
        ("p.txt", "h100: 1,91\nrtx5090: 0,65\n"),
        ("p.csv", "h100,1.91\nrtx5090,0.65"),
        ("p.csv", "\ufeffGPU;Price ($/hr)\r\nH100;1,91\r\nRTX 5090;0,65\r\n;\r\n"),
        ("p.csv", 'sep=,\nPrices, January\n\nProvider,GPU type,usd_per_gpu_hour\nx,H100,"1,91"\ny,5090, $0.65\n'),
        ("p.csv", ",gpu,price\n0,h100,1.91\n1,rtx5090,0.65\n"),
        ("p.tsv", "price\tgpu\n1.91\th100\n0.65\trtx5090\n"),
    ],
)
def test_ordinary_forms_give_the_same_prices(tmp_path, name, text):
    assert read(tmp_path, name, text) == {"h100": 1.91, "rtx5090": 0.65}


def test_a_spreadsheets_unicode_text_is_read(tmp_path):
    assert read(tmp_path, "p.txt", "GPU\tPrice\r\nH100\t1,91\r\n", "utf-16") == {"h100": 1.91}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.yml", "h100: {purchase_usd: '$26,298', years: 3, utilisation: 50%, watts: 700, usd_per_kwh: 0.2}"),
        ("p.csv", "gpu,price,purchase_usd,years,utilization,watts,usd_per_kwh\nh100,,26298,3,0.5,700,0.2"),
    ],
)
def test_ownership_becomes_an_hourly_price(tmp_path, name, text):
    assert read(tmp_path, name, text) == {"h100": pytest.approx(OWNED)}


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("p.yml", "b200: 3\nh100: 1,910", "line 2: '1,910' could be 1910 or 1.91"),
        ("p.yml", "{h100: 1,91}", "comma inside braces"),
        ("p.yml", "h100: 2\nH100: 3", "line 2: H100 already has another price"),
        ("p.yml", "h100: 0", "not a price"),
        ("p.yml", "h100: €2", "not an amount in US dollars"),
        ("p.yml", "- h100", "expected GPU types"),
        ("p.yml", "h100: {yeras: 3}", "Did you mean 'years'"),
        ("p.csv", "gpu,price\nh100,1,91", "line 2: more fields"),
        ("p.csv", "gpu,price,\nh100,1,91", "line 2: more fields"),
        ("p.csv", "gpu,price,note\nh100,1,91,", "line 2: more fields"),
        ("p.csv", "gpu,price,old price\nh100,2,1", "cannot tell which"),
        ("p.yml", "h100: 1 49", "gap between its digits"),
        ("p.yml", "h100: 1$49", "gap between its digits"),
        ("p.csv", "gpu,price per instance\nh100,16", "not its number of GPUs"),
        ("p.csv", "provider,gpu,price\na,h100,2\na,h100,3", "line 3: h100.* already has another price"),
        ("p.csv", "gpu,price (EUR)\nh100,2", "may not be in US dollars"),
        ("p.csv", "gpu,gpus,usd_per_hour\nh100,8,16", "for one GPU"),
    ],
)
def test_an_ambiguous_list_is_refused_with_its_cause(tmp_path, name, text, told):
    with pytest.raises(InputError, match=f"{name}: .*{told}"):
        read(tmp_path, name, text)


def test_a_huge_list_is_refused(tmp_path):
    with pytest.raises(InputError, match="larger than the limit of 16 MiB"):
        read(tmp_path, "p.csv", "h100,2\n" * 2_400_000)


@settings(derandomize=True, deadline=None, database=None)
@given(
    cents=st.dictionaries(st.sampled_from(["h100", "b200", "rtx5090"]), st.integers(1, 99_999), min_size=1),
    form=st.sampled_from([("p.yml", ": "), ("p.csv", ";"), ("p.csv", "\t")]),
    mark=st.sampled_from(".,"),
    currency=st.sampled_from(["", "$", "USD "]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_spelling_of_a_list_gives_its_prices(tmp_path_factory, cents, form, mark, currency, ending):
    name, separator = form
    text = "".join(
        f"{gpu.upper()}{separator}{currency}{c // 100}{mark}{c % 100:02}{ending}" for gpu, c in cents.items()
    )
    assert read(tmp_path_factory.getbasetemp(), name, text) == {gpu: c / 100 for gpu, c in cents.items()}


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.sampled_from(["p.yml", "p.csv"]),
    st.lists(st.sampled_from(["gpu", "price", "h100", "1.5", "years", ": ", "&a ", "*a", *"\n,;\"'{}[]-#$ 0"])),
)
def test_any_text_gives_prices_above_zero_or_a_message(tmp_path_factory, name, pieces):
    with contextlib.suppress(InputError):
        prices = read(tmp_path_factory.getbasetemp(), name, "".join(pieces))
        assert all(price is None or price > 0 for price in prices.values())


def test_a_flag_beats_a_file_which_beats_the_folder(results, tmp_path):
    (tmp_path / "p.csv").write_text("h100,5\nb200,6\npro6000,\nH100 SXM9,7\n")
    prices = resolve(runs_of("h100", "b200", "pro6000", folder=results), [results], tmp_path / "p.csv", ["B200=$7,50"])
    assert prices.usd_per_gpu_hour == {"h100": 5, "b200": 7.5, "pro6000": 1}
    assert notes_on(prices) == [
        "The price list names GPU types that have no results here: h100sxm9.",
        "The price list has no price for pro6000, so the price in prices.yml is used.",
    ]


def test_missing_prices_and_those_of_another_folder_are_told(results, tmp_path):
    (tmp_path / "prices.yml").write_text("h100: 4\nl4: 1\n")
    prices = resolve(runs_of("h100", "cpu", "h200", "l4", folder=results), [tmp_path, results], None, [])
    assert prices.usd_per_gpu_hour == {"cpu": 0.05, "h100": 2, "l4": 1}
    for note, told in zip(notes_on(prices), ("H200 has no price", "another folder's"), strict=True):
        assert told in note
    assert str(prices.usd_per_gpu_hour["cpu"].source) == "an example price"


@pytest.mark.parametrize(
    ("flag", "told"), [("h100", "expected GPU=USD"), ("h1000=2", "Did you mean 'h100'"), ("h100=-1", "not a price")]
)
def test_a_bad_flag_is_refused(results, flag, told):
    with pytest.raises(InputError, match=told):
        resolve(runs_of("h100"), [results], None, [flag])
