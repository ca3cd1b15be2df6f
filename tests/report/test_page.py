"""report.html in headless Chromium."""

import itertools
import re
from dataclasses import replace

import pytest

from rentbench.analysis.pricing.in_force import Prices
from rentbench.analysis.runs import Loaded
from rentbench.commands.import_results import import_results
from rentbench.report.command import report
from rentbench.report.content import compose
from rentbench.report.flags import read_needs
from rentbench.report.formats.page import to_html
from rentbench.report.tables.ranking import ranking_table
from rentbench.report.tables.sizing import sizing_table
from rentbench.report.wording import decision
from rentbench.report.wording.amounts import as_text
from rentbench.report.wording.decision import QUALIFICATIONS, Decision
from support import purchase
from support.browser import DESKTOP, PHONE, chromium, rows, show, texts, watched
from support.mixed_results import SEEDS, assert_no_value_leaks, write_mixed
from support.purchase import BY_THE_HOUR, DAY, EXAMPLES, FIRST, PAIR
from support.records import at_rate, made_run
from support.reports import content_in

HOSTILE = "z</script><img src=x onerror=alert(1)>'\"{{ 7 * 7 }}"
PRICES = {"h100": 2, "b200": 3, "pro6000": 1}
RUNS = [
    *(made_run("h100", rate, repeat=index) for index, rate in enumerate((990, 1000, 1010))),
    made_run("h100", 700, concurrency=5),
    made_run("h100", 1900, gpus=4),
    made_run("b200", 1800, objective={"p99_ttft_ms": 80}),
    made_run("pro6000", 400),
    made_run("h200", 9000).losing(30),
    made_run("b200", model=HOSTILE, gpu_name=f"{HOSTILE} NVL", demand={"peak": 30, "average": 7}),
    made_run(HOSTILE, model=HOSTILE),
]
widths = pytest.mark.parametrize("width", [PHONE, DESKTOP])


def content_of(*made, prices=PRICES, problems=(), **needs):
    loaded = Loaded([run.checked() for run in made], [], list(problems))
    return compose(loaded, Prices(prices), False, None, needs=read_needs(**needs))


CONTENT = content_of(*RUNS, problems=[HOSTILE])


@pytest.fixture(scope="module")
def one_tab():
    """All quick tests that need a browser are in this module, so that Chromium starts once."""
    with chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def page(one_tab):
    with watched(one_tab):
        yield one_tab
    one_tab.emulate_media(media="screen")


@pytest.fixture
def opened(page, tmp_path):
    numbers = itertools.count()

    def open_report(content, width=DESKTOP):
        path = tmp_path / f"report-{next(numbers)}.html"
        path.write_text(to_html(content))
        return show(page, path, width)

    return open_report


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return purchase.write_results(tmp_path_factory.mktemp("purchase"))


def price(offer):
    return f"[data-offer='{offer}']"


def enter(page, example):
    typed = {"demand": example.demand, "average": example.average, "headroom": example.headroom}
    typed |= {"limit": example.limit_ms, "api": "acme", "api_input": example.api[0], "api_output": example.api[1]}
    typed |= {"demand": "", "hours": ", ".join(example.hours)} if example.hours else {"hours": ""}
    for name, text in (typed | {"price:b200": example.prices["b200"]}).items():
        if (field := page.locator(f"[name='{name}']").first).input_value() != text:
            field.fill(text)


def sized(page):
    return [tuple(row[:3]) for row in rows(page, "#sizing") if row[2] != "–"]


def assert_advice_is_pythons(page, sizing):
    said, table = Decision(sizing), sizing_table(sizing)
    parts = "title", "cost", "reasons", "alternatives", *QUALIFICATIONS
    assert texts(page, "[data-part] span") == [sentence for part in parts for sentence in said.say(part)]
    assert texts(page, "#advice a") == [text for text, _ in said.links]
    assert (texts(page, "#sizing th"), rows(page, "#sizing")) == (table.columns if table.rows else [], table.rows)
    assert page.text_content("#changes") == said.changes


def title(page):
    return " ".join(texts(page, "#advice .title span"))


def test_the_page_sizes_no_run_that_lacks_a_percentile_or_is_too_short(opened):
    lacking, short = at_rate("h100", 5, measure="steady"), at_rate("b200", 5)
    del lacking.record["evidence"]["window"]["latency_ms"]["p95_ttft_ms"]
    short.record["evidence"]["arrivals_s"] = 5
    page = opened(content_of(lacking, short, demand=3, objective=["p95_ttft_ms=500"]))
    page.locator("[name='limit']").first.fill("900")
    assert [row[-2:] for row in rows(page, "#sizing")] == [["100 ms", "too short"], ["–", "latency not reported"]]
    assert sized(page) == []


def test_changing_each_input_gives_the_worked_examples_and_pythons_words(opened, folder):
    page = opened(content := content_in(folder), PHONE)
    assert_advice_is_pythons(page, *content.sizings)
    for example in (
        *EXAMPLES,
        replace(FIRST, demand="1"),
        replace(FIRST, average="22"),
        replace(FIRST, limit_ms="9"),
        *BY_THE_HOUR,
    ):
        enter(page, example)
        assert sized(page) == example.shown
        assert_advice_is_pythons(page, *content_in(folder, **example.flags).sizings)


def test_the_page_opens_with_the_flags_and_draws_cost_against_demand(opened, folder):
    example = EXAMPLES[-1]
    page = opened(content_in(folder, **example.flags))
    assert sized(page) == example.shown
    assert set(texts(page, "#demand-chart .legend span")) == {
        row[0].removesuffix(", interruptible") for row in example.shown
    }
    winner = page.locator("#demand-chart polyline").first.get_attribute("points").split()
    assert len(winner) == 2 * 4  # a step for each machine of 60 requests a second, up to 200


@widths
def test_the_day_is_drawn_with_the_machines_in_each_hour(opened, folder, width):
    example = DAY.at(**{"h100@spot": "0.1"})
    page = opened(content_in(folder, **example.flags), width)
    drawn = [int(tip.split()[2]) for tip in page.locator("#day-chart .hour title").all_text_contents()]
    assert (sized(page), drawn) == (example.shown, example.scaled["2 × H100 (spot, borrowed runs), interruptible"][0])
    page.fill("[name=demand]", "5")
    assert texts(page, ".problem")[0] == "Clear the peak to use the hours. The hours are left out."
    assert page.is_hidden("#day-chart")


def test_a_link_and_a_saved_copy_keep_the_choices(opened, folder, tmp_path):
    page, example = opened(content_in(folder, objective=["median_tpot_ms=1"], apis=["a=1/1", "b=2/2"])), EXAMPLES[-1]
    page.locator("[name=latency]").first.select_option("p99_ttft_ms")
    for name in ("api", "api_input", "api_output"):
        page.locator(f"[name={name}]").nth(1).fill("")
    enter(page, example)
    page.locator("#sizing a").first.click()
    link = page.url
    assert "h100" not in link
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "copy.html")
    for address in (link, (tmp_path / "copy.html").as_uri()):
        page.goto("about:blank")
        page.goto(address)
        assert sized(page) == example.shown
    enter(page, FIRST)
    assert sized(page) == FIRST.shown


@widths
def test_a_saved_copy_keeps_an_edit_that_goes_back_to_the_written_value(opened, folder, tmp_path, width):
    page = opened(content_in(folder, demand=40), width)
    page.fill("[name=demand]", "96")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "copy.html")
    show(page, tmp_path / "copy.html", width)
    assert "constant 96 requests" in title(page)
    page.fill("[name=demand]", "40")
    link = page.evaluate("location.href")  # A reload at once might still have the address from before the edit.
    assert link.endswith("copy.html#demand=40")
    page.goto("about:blank")
    page.goto(link)
    assert "constant 40 requests" in title(page)


def test_another_model_brings_its_own_objective_and_demand(opened):
    page = opened(CONTENT)
    for index in (1, 0):
        page.select_option("[name=model]", index=index)
        assert_advice_is_pythons(page, CONTENT.sizings[index])


def test_the_page_opens_on_a_model_that_has_an_answer(opened):
    page = opened(content_of(made_run(model="org/a").losing(50), made_run(model="org/b")))
    assert texts(page, "#sizing td")[0] == "2 × H100"
    page.select_option("[name=model]", index=1)
    assert (title(page), texts(page, "#sizing")) == ("No machine can be recommended.", [])


def test_a_limit_can_be_typed_where_no_run_has_a_latency(opened):
    page = opened(content_of(made_run().losing(50)))
    page.locator("[name=limit]").first.fill("500")
    assert "a usable run within the objective" in page.inner_text("#advice")


def test_a_price_changes_the_answer_the_ranking_and_the_chart(opened):
    def leaders():
        bar = texts(page, ".chart .bar")[0].partition("$")[0]
        return {texts(page, ".leaders")[0][10:].partition(",")[0], texts(page, ".ranking td")[0], bar}

    page = opened(CONTENT)
    assert leaders() == {"2 × B200"}
    page.fill(price("pro6000"), "$0,50")
    assert leaders() == {"2 × RTX PRO 6000"}


@pytest.mark.parametrize("basis", ["output", "total"])
def test_the_page_and_python_agree_at_any_price(opened, basis):
    page = opened(CONTENT)
    page.select_option("[name=basis]", basis)
    for b200, h100 in ((0.001, 2), (3.58, 2), (9000, 2), (None, 2), (3, None), (None, None)):
        given = {"b200": b200, "h100": h100, "pro6000": h100}
        for gpu, usd in given.items():
            page.fill(price(gpu), str(usd or ""))
        prices = {gpu: usd for gpu, usd in given.items() if usd}
        headlines, values = [], []
        for ranking in CONTENT.questions:
            headlines.append(f"{decision.cheapest(ranking, prices, basis)} {decision.fastest(ranking, basis)}")
            values += [value for row in ranking_table(ranking, prices).rows for value in row]
        assert texts(page, ".leaders") == headlines
        assert texts(page, ".ranking td") == [as_text(v, prices, basis) for v in values]


def test_names_stay_text(opened):
    page = opened(content_of(*RUNS, problems=[HOSTILE], demand=5, apis=["<img src>=1/2"]))
    assert page.locator("img").count() == 0
    assert texts(page, ".leaders")[2].partition("Fastest")[2].count(HOSTILE) >= 2


@pytest.mark.parametrize(("media", "width"), [("screen", PHONE), ("screen", DESKTOP), ("print", 720)])
def test_nothing_runs_off_the_page(opened, media, width):
    page = opened(CONTENT, width)
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") == width


@widths
def test_the_consumer_study_names_its_six_missing_pairs(opened, reference_data, tmp_path, width):
    import_results([reference_data / "studies/consumer/published"], tmp_path)
    page = opened(content_in(tmp_path), width)
    assert "Of 21 pairs of machine and model, 6 have no run." in page.inner_text("header")
    missing = [(gpus, "GLM" in model) for gpus, model, *_ in rows(page, "section:has(h2:text('Not measured'))")]
    of_glm = [(f"{gpus} × RTX {card}", True) for card in (4090, 5090) for gpus in (1, 2)]
    assert missing == [*of_glm, ("1 × RTX 4090", False), ("1 × RTX 5090", False)]
    page.select_option("[name=model]", index=1)
    assert "There is no usable run on 1 × RTX 4090 and 1 × RTX 5090." in page.inner_text("#advice")


def variant(name, *rates):
    named = {"variant": name, "baseline": name == "plain"}
    return [made_run(tok_s=rate, repeat=index, **named) for index, rate in enumerate(rates)]


@widths
def test_variants_reach_a_conclusion_share_a_scale_and_keep_their_names(opened, width):
    runs = *variant("plain", 566, 608), *variant("stored", 1187, 1249), *variant("same", 600, 640)
    page = opened(content_of(*runs), width)
    said = texts(page, "section:has(h2:text('Variants')) .conclusion")
    assert said[0].startswith("Too close to call: same serves 1.06× the requests of plain")
    assert said[1] == "stored serves 2.07× the requests of plain, so it is faster. That is beyond the noise."
    assert title(page).startswith("Cheapest: 2 × H100 (stored), for")
    assert texts(page, "section:has(h2:text('Variants')) th") == ["Variant", "plain (baseline)", "same", "stored"]
    (panel,) = page.locator(".chart").first.locator("figure").all()
    lengths = {
        name: panel.locator(f".bar:has-text('{name}') i").bounding_box()["width"] for name in ("plain", "stored")
    }
    assert lengths["plain"] / lengths["stored"] == pytest.approx(1218 / 587, rel=0.01)


def test_the_panels_of_a_bar_chart_have_one_scale(opened):
    page = opened(content_of(made_run(tok_s=1000), made_run(tok_s=2000, model="org/quick")))
    slow, quick = (bar.bounding_box()["width"] for bar in page.locator(".chart").first.locator(".bar i").all())
    assert slow / quick == pytest.approx(2, rel=0.01)


def test_a_ranking_keeps_its_row_names_when_a_phone_scrolls_it(opened):
    table = opened(CONTENT, PHONE).locator(".ranking .scroll").first
    before = table.locator("td").first.bounding_box()["x"]
    assert table.evaluate("table => (table.scrollLeft = 10000, table.scrollLeft)") > PHONE
    assert table.locator("td").first.bounding_box()["x"] == pytest.approx(before, abs=1)


def test_the_speed_for_one_user_counts_and_shows_the_wait_for_the_first_token(opened):
    queued = made_run("h100")
    queued.client |= {"median_tpot_ms": 1, "mean_ttft_ms": 98_000, "mean_e2el_ms": 100_000}
    page = opened(content_of(queued, made_run("b200")), PHONE)
    chart = page.locator(".chart:has(h2:text('speed for one user'))")
    assert [tip.rpartition(" at ")[2] for tip in chart.locator("title").all_text_contents()] == ["100", "1"]
    assert "2 × H100: first token after 98 s" in chart.inner_text()
    assert "98 s" in texts(page, ".ranking td")


@widths
def test_a_tie_is_too_close_to_call_says_its_warning_once_and_links_to_both_sides(opened, width):
    page = opened(content_of(made_run("h100", 1030).losing(1), made_run("b200", 1500).losing(1)), width)
    assert re.fullmatch(r"Cheapest: 2 × H100, .* It is too close to call against 2 × B200.", title(page))
    assert page.inner_text("#advice").count("some requests failed") == 1
    for link in page.locator("#advice a").all():
        link.click()
        page.wait_for_selector(f"summary:focus:has-text('{link.text_content()[-8:]}')")
    assert page.locator("details[open]").count() == 2


@widths
def test_without_a_demand_an_api_can_be_the_cheapest_and_the_table_shows_what_it_is_sorted_by(opened, folder, width):
    page = opened(content_in(folder, apis=["acme=0.01/0.05"]), width)
    assert title(page) == "Cheapest: the API acme, for $0.0200 per million input + output tokens."
    costs = [float(row[1][1:]) for row in rows(page, "#sizing")]
    assert (texts(page, "#sizing th")[1], costs) == ("$/M input + output tokens", sorted(costs))


@widths
def test_where_an_api_wins_the_reasons_the_trust_and_the_mark_are_its_own(opened, width):
    runs = made_run("h100").losing(1), made_run("b200")
    page = opened(content_of(*runs, demand=40, apis=["acme=0.01/0.05"], objective=["p99_ttft_ms=500"]), width)
    assert "The API's speed is unknown, so it may not meet your objective." in page.inner_text("#advice .reasons")
    assert not re.search("machine serves|H100", page.inner_text("#advice .reasons") + page.inner_text("#advice .trust"))
    mark, line = page.locator("#demand-chart circle"), page.locator("#demand-chart polyline").last
    (x0, y0), (x1, y1) = (map(float, point.split(",")) for point in line.get_attribute("points").split())
    x, y = (float(mark.get_attribute(name)) for name in ("cx", "cy"))
    assert (mark.text_content(), y) == ("API acme: $840.96", pytest.approx(y0 + (y1 - y0) * (x - x0) / (x1 - x0)))


@widths
def test_of_two_fleets_at_one_cost_the_quicker_is_recommended_for_the_demand_that_it_names(opened, width):
    slow, quick = made_run("b200", 2000, concurrency=80), made_run("h100", 1000)
    content = content_of(slow, quick, prices={"h100": 2, "b200": 2}, demand=5, average_demand=2)
    page = opened(content, width)
    assert_advice_is_pythons(page, *content.sizings)
    page.fill("[name=demand]", "7")
    assert re.fullmatch(
        r"Rent 1 machine of 2 × H100, .* peak of 7 requests a second and an average of 2\.", title(page)
    )


def is_in_sight(element):
    box = element.bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return element.evaluate("(own, [x, y]) => own.contains(document.elementFromPoint(x, y))", middle)


@widths
def test_no_field_moves_while_one_types_and_the_answer_and_a_refusal_stay_in_sight(opened, folder, width):
    page = opened(content_in(folder), width)
    typed = {"demand": "400", "limit": "250", "api_input": "0.01", "api_output": "0.01", "price:h100": "1 49"}
    for name, text in typed.items():
        field = page.locator(f"[name='{name}']")
        field.click()
        field.clear()
        before = [one.bounding_box() for one in page.locator("#needs input").all()]
        field.press_sequentially(text)
        assert [one.bounding_box() for one in page.locator("#needs input").all()] == [
            pytest.approx(box, abs=1) for box in before
        ]
        answer = page.locator("#glance" if width == PHONE else "#advice .title span").first
        assert (is_in_sight(answer), title(page).startswith(answer.text_content())) == (True, True)
    assert is_in_sight(page.locator(".problem:has-text('H100 is not ranked')"))


def test_a_reader_can_add_an_api(opened, folder):
    page = opened(content_in(folder, demand=40, apis=["acme=1/1"]))
    page.click("text=Add an API")
    for text in ("other", "0.01", "0.01"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    assert title(page).startswith("Use the API other, for $420.48")


@widths
def test_a_run_takes_the_focus_back_returns_and_a_new_tab_has_the_choices(opened, folder, width):
    page = opened(content_in(folder), width)
    page.fill("[name=demand]", "96")
    link = page.locator("#advice a").first
    link.scroll_into_view_if_needed()
    address, place = link.evaluate("link => link.href"), page.evaluate("scrollY")
    link.click()
    assert is_in_sight(page.wait_for_selector("details[open] summary:focus"))
    page.go_back()
    page.wait_for_selector("#advice a:focus")
    assert (page.evaluate("scrollY"), page.input_value("[name=demand]")) == (pytest.approx(place, abs=1), "96")
    page.goto("about:blank")
    page.goto(address)
    assert ("constant 96 requests" in title(page), is_in_sight(page.locator("details[open] summary"))) == (True, True)


@widths
def test_findings_and_ranking_rows_link_to_their_runs_and_no_place_counts_checks(opened, width):
    page = opened(content_of(made_run(tok_s=500, concurrency=5).losing(1), made_run()), width)
    for place, run in ((".ranking", "concurrency 10"), (".block:has(h3:text('failed-requests'))", "concurrency 5")):
        page.click(f"{place} a")
        page.wait_for_selector(f"details[open] summary:focus:has-text('{run}')")
    assert not re.search(r"\d+ checks?", page.inner_text("body"))


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_decision_prints_on_one_sheet_with_its_inputs(opened, folder, paper):
    flags = DAY.flags | {"objective": ["p99_ttft_ms=950"], "apis": ["acme=0.09/0.25", "other=1/2"]}
    page = opened(content_in(folder, **flags))
    page.emulate_media(media="print")
    for given in ("peak of 96", "within 950 ms", "20%", "$0.09 and $0.25", "for H100", "What to measure next"):
        assert given in page.text_content("#advice")
    page.evaluate("document.querySelectorAll('.opening ~ *').forEach(part => part.remove())")
    printed = page.pdf(format=paper, margin=dict.fromkeys(("top", "right", "bottom", "left"), "0.5in"))
    assert len(re.findall(rb"/Type /Page\b", printed)) == 1


def test_a_typed_price_ends_its_note_and_a_refused_one_says_why_and_who_dropped_out(opened, results):
    made_run("h100").write(results)
    made_run("h200").write(results)
    page = opened(content_in(results), PHONE)
    assert [note[:17] for note in texts(page, ".note")] == ["H200 has no price"]
    page.fill(price("h200"), "1.49")
    assert (texts(page, ".note"), title(page)[:18]) == ([], "Cheapest: 2 × H200")
    for typed, why in (("1 49", "This is not one number."), ("1,490", "Write 1490 or 1.49."), ("0", "above zero.")):
        page.fill(price("h200"), typed)
        assert texts(page, ".problem")[-1].endswith(f"{why} H200 is not ranked.")
        assert "Not ranked, with no price: 2 × H200." in page.inner_text("#advice")


def test_a_refused_need_says_why_and_what_is_used(opened, folder):
    page = opened(content_in(folder, demand=40))
    for name, typed in (("average", "50"), ("limit", "fast"), ("api_input", "1")):
        page.locator(f"[name={name}]").first.fill(typed)
    assert texts(page, ".problem") == [
        "This is above the peak. It is left out.",
        "This is not one number. It is left out.",
        "Give both prices, not both zero.",
        "",
    ]
    page.fill("[name=headroom]", "100")
    assert texts(page, ".problem")[0] == "Give less than 100. 20% is used."
    assert sized(page) == [row for row in FIRST.shown if row[0] != "API acme"]


@widths
def test_a_winner_links_to_its_run_which_names_its_folder(opened, import_files, width):
    result = made_run().client | {"model_id": "org/model", "max_concurrency": 10}
    faster = made_run(tok_s=2000, concurrency=20).client | {"model_id": "org/model", "max_concurrency": 20}
    import_files({"first/h100_x_2.json": result, "second/h100_x_2.json": faster})
    page = opened(content_in(import_files.out), width)
    page.click("#advice a")
    run = page.wait_for_selector("details[open]")
    assert "source: given/second/h100_x_2.json" in run.inner_text()
    assert 0 <= run.bounding_box()["y"] < 800


def test_a_curve_says_that_its_next_point_failed(opened):
    runs = made_run(tok_s=500, concurrency=5), made_run(), made_run(tok_s=2000, concurrency=20).losing(99)
    chart = opened(content_of(*runs), PHONE).locator(".chart:has(h2:text('against concurrency'))")
    assert chart.locator(".legend").inner_text() == "2 × H100: failed at concurrency 20"
    assert "the machine's capacity was not found" in chart.page.inner_text("#advice")


def test_the_page_follows_the_price_of_either_side_of_a_separate_prefill(opened, tmp_path):
    folder = purchase.write_team_results(tmp_path / "results")
    page = opened(content_in(folder, demand="60"))
    for usd, winner in (("2", PAIR), ("5", "2 × RTX PRO 6000"), ("0.5", PAIR)):
        page.fill(price("h100"), usd)
        content = content_in(folder, prices=[f"h100={usd}"], demand="60")
        (sizing,), (ranking,) = content.sizings, content.questions
        assert texts(page, ".leaders")[0].startswith(f"Cheapest: {winner}, for")
        assert texts(page, ".leaders")[0].startswith(decision.cheapest(ranking, content.prices))
        assert_advice_is_pythons(page, sizing)
        ties = sorted(float(text[1:]) for text in texts(page, ".ranking .tie") if "$" in text)
        assert ties == pytest.approx(sorted(ranking.tie_prices(content.prices).values()), rel=1e-3)
    page.fill(price("h100"), "")
    assert f"Not ranked, with no price: 4 × H100 (2 machines) and {PAIR}." in page.inner_text("#advice")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_page_of_generated_results_says_what_python_says(opened, tmp_path, seed):
    mixed = write_mixed(tmp_path, seed)
    content = content_in(*mixed.folders, **mixed.flags)
    if seed % 10 == 0:  # with its charts, which take longer than all the rest
        report(mixed.folders, tmp_path / "out", **mixed.flags)
    page = opened(content)
    for index, sizing in enumerate(content.sizings):
        page.select_option("[name=model]", index=index, force=True)
        assert_advice_is_pythons(page, sizing)
        assert_no_value_leaks(page.inner_text("body"))
