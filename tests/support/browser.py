"""A report in headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

PHONE, DESKTOP = 360, 1280


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def tab(browser: Browser) -> Iterator[Page]:
    """Any console message, error, dialog or request beyond a file fails the test."""
    page, events = browser.new_page(), []
    for name in ("console", "pageerror", "dialog"):
        page.on(name, lambda event: events.append(event))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    page.set_default_timeout(10_000)
    yield page
    assert events == []
    page.close()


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
