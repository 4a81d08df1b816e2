"""Reviews a folder in headless Chromium with `cosmos review`: over two days, in two tabs, with a server that is killed.

Usage: check_review.py COSMOS [FOLDER FOR SCREENSHOTS]. `make test-review` runs it. It needs chromium and ffmpeg.
"""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import review_kit as kit
from playwright.sync_api import BrowserContext, Page, Route, expect


def check_playing(page: Page) -> None:
    """A source that the browser can play comes as it is. The others come as previews, which begin with the clip."""
    kit.check_in_step(kit.section(page, "drive.mp4"), [12 - 5 / 24, 0, 0, 0])
    for episode in "old.mp4", "episode_000001":
        kit.check_in_step(kit.section(page, episode), [0, 0, 0, 0])


def check_saved_before_shown(page: Page, listed: Path, name: str) -> None:
    held: list[Route] = []
    page.route("**/choices*", lambda route: held.append(route), times=1)
    box = kit.card(page, name).get_by_role("checkbox")
    box.click()
    kit.until(lambda: page.evaluate("true") and held, "the choice is sent")
    assert not box.is_checked() and page.locator("article.rejected").count() == 0
    held[0].continue_()
    expect(box).to_be_checked()
    assert name in listed.read_text().splitlines()


def first_day(context: BrowserContext, page: Page, work: Path) -> set[str]:
    listed = work / "clips" / "rejected.txt"
    check_saved_before_shown(page, listed, f"{kit.ODD}_png-s2.mp4")
    other = context.new_page()
    other.goto(page.url)
    kit.card(other, "drive_mp4-s2.mp4").get_by_role("button", name="Keep only this").click()
    kit.mark(page, "old_mp4-s1.mp4")
    kit.add_line(listed, "./old_mp4-s2.mp4")
    expect(other.locator("article.rejected")).to_have_count(5)
    kit.mark(other, "drive_mp4-s3.mp4", rejected=False)
    expect(page.locator("article.rejected")).to_have_count(4)
    other.close()
    page.reload()
    wanted = {f"{kit.ODD}_png-s2.mp4", "drive_mp4-s1.mp4", "old_mp4-s1.mp4", "old_mp4-s2.mp4"}
    assert kit.shown_rejected(page) == wanted
    return wanted


def second_day(page: Page, work: Path, wanted: set[str]) -> None:
    assert kit.shown_rejected(page) == wanted
    (work / "rejected.txt").write_text("clips/drive_mp4-s3.mp4\nelsewhere.mp4\n")
    expect(page.locator("article.rejected")).to_have_count(5)
    kit.mark(page, "drive_mp4-s3.mp4", rejected=False)
    assert (work / "rejected.txt").read_text() == "elsewhere.mp4\n"

    # A batch adds a seed. The page shows it with no reload, and stays with the user's card.
    kit.mark(page, "old_mp4-s2.mp4", rejected=False)
    kit.cosmos(work, *kit.BATCH, "--seed", "1,2,3,4", code=1)
    expect(page.locator("#run")).to_contain_text("21 of 28 done, 0 running, 0 pending, 4 failed, 0 blocked, 3 rejected")
    expect(page.locator("#summary")).to_contain_text("21 kept")
    expect(page.locator("article:focus h3")).to_have_text("old_mp4-s2.mp4")
    expect(page.locator("article:focus")).to_be_in_viewport()
    kit.mark(page, "old_mp4-s4.mp4")
    wanted ^= {"old_mp4-s2.mp4", "old_mp4-s4.mp4"}


def check_controls(page: Page, work: Path) -> None:
    """A restyled clip plays with its source, with a control that has a file, and with one that has none."""
    shutil.copy(work / "episodes" / "old.mp4", work / "depth.mp4")
    job = {"task": "transfer", "prompt": "dusk", "video": "episodes/drive.mp4", "control": ["edge", "depth=depth.mp4"]}
    job |= {"video-start": "2", "num-frames": "9", "width": "64", "height": "48", "output": "dusk.gif"}
    (work / "jobs.jsonl").write_text(json.dumps(job))
    model = str(kit.TESTDATA / "cosmos3" / "nano")
    quick = ["--steps", "1", "--chunk-frames", "9", "--seed", "1,2"]
    kit.cosmos(work, "batch", "jobs.jsonl", "--output-dir", "restyled", "--model", model, *quick)
    kit.cosmos(work, "score", "restyled")
    with kit.serve(work, "restyled") as address:
        page.goto(address)
        expect(page.locator("figcaption")).to_contain_text(["source", "edge", "depth"])
        kit.check_in_step(kit.section(page, "drive.mp4"), [2, 0, 0, 0, 0], lasts=10)
        expect(page.locator("article", has_text="fidelity 0")).to_have_count(2)
        kit.screenshot(page, "review-controls")


def main() -> None:
    with kit.browser() as (work, context):
        kit.make_clips(work)
        page = context.new_page()
        with kit.serve(work, "clips") as address:
            page.goto(address)
            kit.check_text(page)
            check_playing(page)
            kit.check_filters(page)
            kit.check_keys(page)
            wanted = first_day(context, page, work)
            kit.check_layout(page, "review")

        kit.card(page, "old_mp4-s3.mp4").get_by_role("checkbox").click()
        expect(page.get_by_role("alert")).to_contain_text("That choice could not be saved")
        assert kit.shown_rejected(page) == wanted == kit.left_out(work)
        kit.screenshot(page, "review-killed")

        with kit.serve(work, "clips", urlsplit(address).port or 0) as address:
            expect(page.get_by_role("alert")).to_contain_text("This is not the address")
            page.goto(address)
            second_day(page, work, wanted)
            page.get_by_label("Sort by").select_option("low")
            kit.screenshot(page, "review-ranked")
        assert kit.shown_rejected(page) == wanted == kit.left_out(work)
        assert (work / "clips" / "rejected.txt").read_text().startswith("# kept as it is\n")
        check_controls(page, work)


if __name__ == "__main__":
    main()
