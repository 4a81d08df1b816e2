"""Reviews a folder in headless Chromium with the page of `cosmos report`, as a file and behind a plain web server.

Usage: check_report.py COSMOS [FOLDER FOR SCREENSHOTS]. `make test-report` runs it. It needs chromium and ffmpeg.
"""

import functools
import http.server
import os
import threading
from pathlib import Path
from typing import Any

import review_kit as kit
from playwright.sync_api import BrowserContext, Page, expect


def save(page: Page, path: Path) -> None:
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save rejected.txt").click()
    saved.value.save_as(path)


def check_playing(page: Page) -> None:
    kit.check_in_step(kit.section(page, "drive.mp4"), [12 - 5 / 24, 0, 0, 0])
    second_episode = kit.section(page, "episode_000001")
    start = float(second_episode.locator("figcaption").inner_text().split()[2])
    assert 0.4 < start < 1.07, start
    kit.check_in_step(second_episode, [start, 0, 0, 0])
    expect(kit.section(page, "old.mp4").locator("figure")).to_contain_text("cannot show it. Try cosmos review.")


def check_two_days(context: BrowserContext, page: Page, work: Path) -> None:
    listed = work / "clips" / "rejected.txt"
    wanted = {f"{kit.ODD}_png-s2.mp4", "drive_mp4-s1.mp4", "drive_mp4-s2.mp4", "old_mp4-s1.mp4"}
    for name in wanted:
        kit.mark(page, name)
    save(page, listed)
    page.reload()
    other = context.new_page()
    other.goto(page.url)
    kit.mark(other, "old_mp4-s2.mp4")
    kit.mark(page, "old_mp4-s3.mp4")
    wanted |= {"old_mp4-s2.mp4", "old_mp4-s3.mp4"}
    save(other, listed)
    other.close()
    assert kit.left_out(work) == wanted == kit.shown_rejected(page)

    kit.mark(page, "drive_mp4-s3.mp4")  # and the day ends with no save
    kit.add_line(listed, "./typo.mp4")
    (work / "rejected.txt").write_text(f"clips/{kit.ODD}_png-s1.mp4\n")
    (work / "clips" / "rejected (1).txt").write_text(f"{kit.ODD}_png-s3.mp4\n")
    kit.cosmos(work, "report", "clips", "-o", "page.html")
    page.reload()
    expect(page.locator("#warnings")).to_contain_text("rejected (1).txt counts as well")
    kit.card(page, f"{kit.ODD}_png-s1.mp4").get_by_role("checkbox").click()
    expect(page.get_by_role("alert")).to_contain_text("is rejected by ../rejected.txt")
    kit.mark(page, "old_mp4-s1.mp4", rejected=False)
    save(page, listed)
    wanted ^= {"drive_mp4-s3.mp4", f"{kit.ODD}_png-s1.mp4", f"{kit.ODD}_png-s3.mp4", "old_mp4-s1.mp4"}
    assert kit.left_out(work) == wanted == kit.shown_rejected(page)
    assert {"# kept as it is", "./typo.mp4"} < set(listed.read_text().splitlines())

    # The browser's memory overrules no later edit of the file.
    listed.write_text(listed.read_text().replace("drive_mp4-s1.mp4", "old_mp4-s1.mp4"))
    kit.cosmos(work, "report", "clips", "-o", "page.html")
    page.reload()
    assert kit.shown_rejected(page) == wanted ^ {"drive_mp4-s1.mp4", "old_mp4-s1.mp4"}


class PlainHandler(http.server.SimpleHTTPRequestHandler):
    """Python's own server takes no Range requests."""

    def log_message(self, *_: Any) -> None:
        pass


def check_behind_plain_server(page: Page, work: Path) -> None:
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(PlainHandler, directory=work)) as server:
        server.handle_error = lambda *_: None  # type: ignore[method-assign]  # a browser hangs up when it has enough
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/page.html")
        check_playing(page)
        listed = work / "clips" / "rejected.txt"
        kit.add_line(listed, "# added since")
        save(page, listed)
        assert "# added since" in listed.read_text()
        server.shutdown()


def check_pages(page: Page, work: Path) -> None:
    """Five episodes of 40 clips each would be split by pages of 96."""
    (work / "many").mkdir()
    for episode in range(5):
        clip = work / f"{episode}.mp4"
        os.link(work / "episodes" / f"{kit.ODD}.png", work / f"{episode}.png")
        kit.cosmos(work, "gen", "video2world", "a circle", "--image", f"{episode}.png", *kit.DEMO, "-o", clip.name)
        for seed in range(40):
            os.link(clip, work / "many" / f"{seed:02}-{episode}.mp4")
    kit.cosmos(work, "report", "many")
    page.goto((work / "many" / "review.html").as_uri())
    expect(page.locator("#status")).to_have_text("1 to 80 of 200.")
    page.keyboard.press("n")
    expect(page.locator("article:focus")).to_contain_text("00-2.mp4")
    page.reload()
    expect(page.locator("h2")).to_have_text(["2.png", "3.png"])
    expect(page.locator("video").first).to_be_attached()
    assert page.locator("video").count() < 20


def main() -> None:
    with kit.browser() as (work, context):
        kit.make_clips(work)
        kit.cosmos(work, "report", "clips", "-o", "page.html")
        page = context.new_page()
        page.goto((work / "page.html").as_uri())
        kit.check_text(page)
        check_playing(page)
        kit.check_filters(page)
        kit.check_keys(page)
        kit.check_layout(page, "report")
        check_two_days(context, page, work)
        check_behind_plain_server(page, work)
        check_pages(page, work)


if __name__ == "__main__":
    main()
