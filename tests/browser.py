"""Headless Chromium, which fails a test if its page logs anything or asks for any other file."""

import shutil
from contextlib import contextmanager

from cluster import needs

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@contextmanager
def chromium():
    needs("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)


@contextmanager
def opened(browser, path, **options):
    page, faults = browser.new_page(offline=True, **options), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    try:
        page.goto(path.as_uri())
        yield page
    finally:
        page.close()
    assert not faults
