import asyncio
import csv
import io
import itertools
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from playwright.async_api import expect

from dopline.web.console.formats import link
from ivr.jobs.enrolment import new_voice
from ivr.store import NotFound
from sim.callers.speakers import Repertoire
from tests.console import AWKWARD
from tests.serving import Impatient
from verifier.types import DIGITS

pytestmark = pytest.mark.asyncio(loop_scope="module")
PAGES = ["/tuning", "/policies", "/calls", "/accounts", "/review", "/audit"]
# Chromium's own fake microphone plays one fixed file, and so cannot repeat random digits. This one answers from
# within the page: on a busy machine, a round trip through the test can take longer than the call waits.
ANSWERING_MICROPHONE = """
({words, promptSeconds}) => void (navigator.mediaDevices.getUserMedia = async () => {
  const audio = new AudioContext({latencyHint: 0.08}), microphone = audio.createMediaStreamDestination();
  const answer = (line) => {
    const digits = /^Dopline([\\d ]+)$/.exec(line.textContent)?.[1].split(" ");
    if (!digits) return;
    const samples = Float32Array.from(digits.flatMap((digit) => words[digit]));
    const buffer = new AudioBuffer({length: samples.length, sampleRate: 8000});
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(audio, {buffer});
    source.connect(microphone);
    source.start(audio.currentTime + promptSeconds * digits.length);
  };
  new MutationObserver((changes) => changes.forEach((change) => change.addedNodes.forEach(answer)))
    .observe(document.getElementById("transcript"), {childList: true});
  return microphone.stream;
})
"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def downloaded(page, name):
    async with page.expect_download() as download:
        await button(page, name).click()
    return (await (await download.value).path()).read_bytes()


async def tab_to(page, target):
    for _ in range(40):
        await page.keyboard.press("Tab")
        if await target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {target}")


def borderline_call(site):
    """One that only the easiest policy accepts. Whatever the model, some blend of two people's digits will do."""
    point = replace(site.backend.settings.operating_point, false_accept_rate=0.1)
    easiest = site.backend.verifier.model.calibration.threshold(point)
    for holder, other in itertools.pairwise(site.population.speakers):
        for split in "456789":
            words = [take for take in holder.test if take.digits < split]
            blend = replace(holder, test=words + [take for take in other.test if take.digits >= split])
            if (call := site.ring(blend, holder)).result == "verified":
                break
            if call.reason == "voice-differs" and call.score > easiest + 0.1:
                return blend, holder, call
    pytest.fail("no call was near the threshold")


async def test_moving_the_threshold_changes_a_call_and_undo_changes_it_back(site, logged_in):
    impostor, holder, call = borderline_call(site)
    async with logged_in() as page:
        await expect(page.locator("#scores .handle")).to_be_visible()
        await expect(page.locator("#notes")).to_contain_text("Too little data")
        before, handle = (
            await page.locator("#figures").inner_text(),
            await page.locator("#scores .handle").bounding_box(),
        )
        await page.mouse.move(handle["x"] + handle["width"] / 2, handle["y"] + 10)
        await page.mouse.down()
        await page.mouse.move(0, handle["y"] + 50, steps=8)
        await page.mouse.up()
        await expect(page.get_by_label("False accepts, %")).to_have_value("10")
        await expect(page.locator(f"#changes tr:has([href$='{call.call_id}'])")).to_contain_text("Accepted")
        assert await page.locator("#figures").inner_text() != before
        assert site.ring(impostor, holder).result == "rejected"

        await button(page, "Apply").click()
        await expect(page.locator("#in-force")).to_contain_text("10%")
        assert site.ring(impostor, holder).result == "verified"
        await button(page, "Undo last change").click()
        await expect(page.locator("#in-force")).to_contain_text("0.1%")
        assert site.ring(impostor, holder).result == "rejected"
        await page.goto("/audit")
        await expect(page.get_by_role("row").filter(has_text="console ada").filter(has_text="Policy")).to_have_count(2)


async def test_a_policy_is_tuned_by_keyboard_alone(site, logged_in):
    async with logged_in(path="/policies") as page:
        await tab_to(page, page.get_by_label("Name"))
        await page.keyboard.type("transfer\n")
        await tab_to(page, page.locator("[href='/tuning?policy=transfer']"))
        await page.keyboard.press("Enter")
        await expect(page.locator("#scores .handle")).to_be_visible()
        await tab_to(page, page.get_by_role("slider"))
        for _ in range(3):
            await page.keyboard.press("ArrowLeft")
        await expect(page.locator("#notes")).to_contain_text("1 in 2,000")
        await tab_to(page, button(page, "Apply"))
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("Applied")
    assert site.store.policies.get("transfer", site.backend.settings.operating_point).point.false_accept_rate == 0.0005


async def test_a_scores_file_is_loaded_and_a_bad_one_explained(logged_in):
    rng = np.random.default_rng(0)
    rows = [
        f"a{n % 50},{rng.normal(8 if n % 7 == 0 else -6, 4):.2f},{'target' if n % 7 == 0 else 'impostor'}"
        for n in range(7000)
    ]
    async with logged_in(path="/tuning?source=file") as page:

        async def load(text):
            file = {"name": "<i>.csv", "mimeType": "text/csv", "buffer": text.encode()}
            await page.get_by_label("Scores file").set_input_files(file)
            await button(page, "Load scores").click()

        await load("a,b\n1,2\n")
        await expect(page.get_by_role("alert")).to_contain_text("“<i>.csv”: no line names the columns")
        await load("\n".join(["account,score,label", *rows]))
        await expect(page.locator(".legend")).to_contain_text("Genuine, 1,000")
        await expect(page.locator("#det .handle")).to_be_visible()
        await page.locator("#det").click(position={"x": 70, "y": 30})
        await expect(page.get_by_label("False accepts, %")).to_have_value(re.compile(r"^0\.0"))


async def test_names_stay_text_in_pages_and_exports(site, logged_in):
    caller = Impatient(key="")
    caller.request = replace(caller.request, account=AWKWARD[0], caller_id="<b>=Mallory</b>")
    async with logged_in(path="/calls") as page:
        ringing = asyncio.create_task(site.pbx.call(caller))
        await expect(page.locator("#live td")).to_contain_text([AWKWARD[0], "<b>=Mallory</b>"])
        await page.locator("#live code").click()
        caller.key = "0"
        await ringing
        await expect(page.get_by_role("heading", level=1)).to_have_text("Operator: caller asked")
        for name in AWKWARD:
            await page.goto("/accounts")
            await page.get_by_role("link", name=name, exact=True).last.click()
            await expect(page.get_by_role("heading", level=1)).to_have_text(name)
            await expect(page).to_have_title(f"Account {name} · Dopline")
        for path, column in (("/accounts", "name"), ("/calls", "account")):
            await page.goto(path)
            assert await page.locator("img, main b").count() == 0
            rows = csv.DictReader(io.StringIO((await downloaded(page, "Export CSV")).decode("utf-8-sig")))
            assert {row[column] for row in rows} >= {f"'{name}" if name[0] == "=" else name for name in AWKWARD}


async def test_a_call_is_drawn_and_its_voice_put_on_the_watchlist(site, logged_in):
    call = site.calls[0]
    turns = [turn for turn in site.store.calls.get(call.call_id).details["turns"] if "states" in turn]
    async with logged_in(path=link("/call", id=call.call_id)) as page:
        await expect(page.locator(".turns .digit")).to_have_text(list("".join(turn["heard"] for turn in turns)))
        await expect(page.locator(".turns rect.state")).to_have_count(8 * call.digits)
        holder, impostor = [
            await page.locator(f".turns .{side}").first.bounding_box() for side in ("genuine", "impostor")
        ]
        assert holder["y"] < impostor["y"]
        await button(page, "Mark fraud").click()
        await page.get_by_role("link", name="Review").click()
        await expect(page.get_by_role("region", name="Watchlist")).to_contain_text(call.account)
        await button(page, "Stop watching").click()
        await expect(page.get_by_text("No voices are watched")).to_be_visible()


async def test_no_page_is_wider_than_a_phone_or_offers_a_viewer_a_change(site, logged_in):
    paths = [*PAGES, link("/account", name=AWKWARD[0]), link("/call", id=site.calls[1].call_id), "/nowhere"]
    async with logged_in("vic", viewport={"width": 360, "height": 700}) as page:
        for path in paths:
            await page.goto(path)
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
            offered = set(await page.get_by_role("button").all_inner_texts())
            assert offered <= {"Log out", "Export CSV", "Filter", "Find", "Reset", "Show policy"}, path


async def test_a_new_user_logs_in_with_the_password_shown_once(logged_in):
    async with logged_in(path="/access") as page:
        await page.get_by_label("New user's name").fill("newcomer")
        await button(page, "Add user").click()
        password = await page.locator(".secret").inner_text()
        await page.reload()
        assert password not in await page.content()
        await button(page, "Log out").click()
        await page.get_by_label("Name").fill("newcomer")
        await page.get_by_label("Password").fill(password)
        await page.keyboard.press("Enter")
        await page.get_by_title("Change your password").click()
        for field, text in (("old", password), ("new", "a new long password"), ("again", "a new long password")):
            await page.locator(f"[name={field}]").fill(text)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("Your password is changed")


async def test_a_test_call_verifies_the_voice_at_a_fake_microphone(site, logged_in):
    speaker = site.population.speakers[-2]
    repertoire = Repertoire(speaker.enrol, np.random.default_rng(0))
    words = {digit: np.pad(repertoire.say(digit), 200).tolist() for digit in DIGITS}
    prompt_seconds = len(site.backend.prompts.pcm(DIGITS)) / 16000 / len(DIGITS)
    async with logged_in(path=link("/phone", account=site.population.account(speaker))) as page:
        await page.evaluate(ANSWERING_MICROPHONE, {"words": words, "promptSeconds": prompt_seconds})
        await button(page, "Verify").click()
        await expect(page.get_by_role("link", name="See this call")).to_be_visible()
        assert await page.locator("#headline").inner_text() == "Verified", await page.inner_text("#transcript")
        await page.get_by_role("link", name="See this call").click()
        await expect(page.get_by_role("heading", level=1)).to_contain_text("Verified")


async def test_a_test_call_takes_chromium_s_microphone_and_keys(site, logged_in):
    async with logged_in(path="/phone") as page:
        await button(page, "Verify").click()
        await expect(page.locator("#trouble")).to_contain_text("The microphone cannot be used")
        await page.context.grant_permissions(["microphone"])
        await button(page, "Verify").click()
        await expect(page.locator("#detail")).to_contain_text("account number")
        await page.keyboard.type("77#")
        await expect(page.locator("#headline")).to_contain_text("Say")
        await button(page, "0").click()
        await expect(page.locator("#headline")).to_have_text("Operator")
        await expect(button(page, "Verify")).to_be_focused()


async def test_failures_are_cleared_and_a_waiting_enrolment_approved(site, logged_in):
    holder, stranger = site.population.speakers[2], site.population.speakers[-1]
    name, consent = site.population.account(holder), site.store.voices.consent(site.population.account(holder))
    assert site.ring(stranger, holder).result == "rejected"
    site.store.held.hold(name, new_voice(site.backend.verifier, stranger.enrol, consent)[0], "voice-differs")
    async with logged_in(path=link("/account", name=name)) as page:
        await button(page, "Clear failures").click()
        await page.get_by_role("link", name="waits for review").click()
        await expect(button(page, "Approve")).to_be_visible()
        assert site.store.accounts.get(name).failures == 0
        assert (await downloaded(page, "Download audio")).startswith(b"RIFF")
        await button(page, "Approve").click()
        await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert site.ring(stranger, holder).result == "verified"


async def test_an_account_gets_a_code_and_is_exported_and_erased(site, logged_in):
    name = site.population.account(site.population.speakers[-1])
    async with logged_in(path=link("/account", name=name)) as page:
        await button(page, "Issue a code to re-enrol").click()
        assert site.store.codes.check(name, await page.locator(".secret").inner_text())
        assert "account.json" in zipfile.ZipFile(io.BytesIO(await downloaded(page, "Export"))).namelist()
        for typed, said in (("another", "Nothing was erased"), (name, "are erased")):
            assert site.store.accounts.get(name)
            await page.get_by_label("Type its name to confirm").fill(typed)
            await button(page, "Erase").click()
            await expect(page.get_by_role("alert")).to_contain_text(said)
        with pytest.raises(NotFound):
            site.store.accounts.get(name)
        for path in PAGES:
            await page.goto(path)
            assert await page.get_by_role("link", name=name, exact=True).count() == 0
