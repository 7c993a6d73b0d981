"""Real Chromium on a real `dopline serve`. Any error in a script, or any request to another address, fails a test."""

import shutil
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from ivr.audio.prompts import PromptSet
from sim.rig.served import served
from sim.transports.audiosocket import PromptDetector, StandInPbx
from tests.console import PASSWORD, Site
from tests.whole_calls import speakers_in

expect.set_options(timeout=60_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    async with async_playwright() as playwright:
        fake_microphone = ["--use-fake-device-for-media-stream", "--mute-audio"]
        yield await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *fake_microphone])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory, corpus, verifier):
    speakers = speakers_in(corpus / "dev" / "words.csv")[::3]
    async with StandInPbx(PromptDetector(PromptSet.load())) as pbx:
        site = Site.install(tmp_path_factory.mktemp("site"), pbx.ami.settings, speakers, verifier)
        with site.store:
            async with served(site.config) as server:
                site.calls = [site.ring(speaker) for speaker in speakers]
                await server.started()
                site.pbx, site.url, pbx.port = pbx, server.url, server.port
                yield site


@pytest.fixture
def logged_in(browser, site):
    @asynccontextmanager
    async def open_page(name="ada", path="/", **options):
        context = await browser.new_context(base_url=site.url, **options)
        context.set_default_timeout(60_000)
        page, faults = await context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
        page.on("response", lambda response: response.status >= 500 and faults.append(response.url))
        page.on("dialog", lambda dialog: dialog.accept())
        await page.goto(path)
        await page.get_by_label("Name").fill(name)
        await page.get_by_label("Password").fill(PASSWORD)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("button", name="Log out")).to_be_visible()
        await page.wait_for_load_state()
        yield page
        await context.close()
        assert not faults

    return open_page
