"""A report in headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, Request, sync_playwright

PHONE, DESKTOP = 360, 1280
EVENTS = ("console", "pageerror", "dialog", "request")


@contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        yield browser


@contextmanager
def watched(page: Page) -> Iterator[Page]:
    """Fail the test on any console message, error, dialog or request beyond a file."""
    events = []

    def note(event):
        if not (isinstance(event, Request) and event.is_navigation_request()):
            events.append(event)

    page.set_default_timeout(10_000)
    for name in EVENTS:
        page.on(name, note)
    yield page
    for name in EVENTS:
        page.remove_listener(name, note)
    assert events == []


@contextmanager
def tab(browser: Browser) -> Iterator[Page]:
    with browser.new_page() as page, watched(page):
        yield page


def show(page: Page, report: Path, width: int = DESKTOP, fragment: str = "") -> Page:
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report.as_uri() + fragment)
    return page


def texts(page: Page, selector: str) -> list[str]:
    """Of the elements that a reader can see."""
    return page.locator(selector).filter(visible=True).all_text_contents()


def rows(page: Page, table: str) -> list[list[str]]:
    return page.eval_on_selector_all(
        f"{table} tbody tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
