"""Uses the page of `cosmos report` in headless Chromium, by keyboard alone, and then one of 10,000 clips.

Usage: check_report.py COSMOS [SCREENSHOT]. `make test-report` runs it. It needs chromium on the PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

LEROBOT = Path(__file__).parent.parent / "testdata" / "lerobot" / "v3.0"
MARKUP = "a red circle moving left </script><img src=x onerror=document.title=1><!--"
NAME = "<b>&amp; #1 50%"
MANY = 10_000


def cosmos(work: Path, *args: str) -> str:
    program = Path(sys.argv[1]).resolve()
    return subprocess.run([program, *args, "--quiet"], cwd=work, check=False, capture_output=True, text=True).stdout


def make_clips(work: Path) -> None:
    demo = ["--model", "demo", "--steps", "4"]
    shutil.copytree(LEROBOT, work / "episodes" / "robot")
    cosmos(work, "gen", "txt2img", "a red circle", *demo, "-o", f"episodes/{NAME}.png")
    (work / "episodes" / f"{NAME}.txt").write_text(MARKUP)
    (work / "episodes" / "broken.mp4").write_text("not a video")
    cosmos(work, "batch", "episodes", "--output-dir", "clips", "--camera", "front", "--seed", "1,2", *demo)
    cosmos(work, "score", "clips", "--critic-cmd", r"""sed 's/.*"seed":\(.\).*/{"score": 0.\1}/'""")
    (work / "clips" / "rejected.txt").write_text("# kept as it is\n")
    cosmos(work, "report", "clips", "-o", "page.html")


def review(page: Page, work: Path) -> None:
    page.goto((work / "page.html").as_uri())
    expect(page.locator("article")).to_have_count(10)
    expect(page.locator("section")).to_have_count(5)
    expect(page.locator("article").first).to_contain_text(MARKUP)
    expect(page.locator("h2").first).to_have_text(f"{NAME}.png")
    expect(page.locator("article", has_text="broken.mp4 has no caption")).to_have_count(2)
    assert page.title() == "cosmos report: clips"
    # Polled from here, because the page lets no script of ours loop inside it.
    for _ in range(600):
        if page.evaluate("document.querySelector('article video').played.length"):
            break
        page.wait_for_timeout(100)
    else:
        raise AssertionError("the first clip never played")
    assert page.evaluate("document.querySelector('figure img').naturalWidth") == 64

    for key in "jjx":
        page.keyboard.press(key)
    with page.expect_download() as saved:
        page.keyboard.press("s")
    saved.value.save_as(work / "clips" / "rejected.txt")
    assert (work / "clips" / "rejected.txt").read_text() == f"# kept as it is\n{NAME}_png-s2.mp4\n"
    cosmos(work, "manifest", "clips")
    listed = [json.loads(line)["id"] for line in (work / "clips" / "metadata.jsonl").read_text().splitlines()]
    assert len(listed) == 7 and f"{NAME}_png-s2" not in listed, listed
    if len(sys.argv) > 2:
        page.screenshot(path=sys.argv[2])

    page.keyboard.press("/")
    page.keyboard.type("Blue square")
    expect(page.locator("article")).to_have_count(2)
    for key in ["Tab", "Tab", "Tab", "End"]:  # to "Sort by", and its last choice
        page.keyboard.press(key)
    expect(page.locator(".score")).to_have_text(["0.2", "0.1"])
    expect(page.locator("figure")).to_contain_text("0.4 to 1.07 s of its file")


def browse_many(page: Page, work: Path) -> None:
    clip = next((work / "clips").glob("*.mp4"))
    (work / "many").mkdir()
    for i in range(MANY):
        os.link(clip, work / "many" / f"{i:05}.mp4")
    cosmos(work, "report", "many")
    page.goto((work / "many" / "review.html").as_uri())
    expect(page.locator("#status")).to_have_text(f"1 to 96 of {MANY}.")
    page.keyboard.press("n")
    expect(page.locator("article:focus")).to_contain_text("00096.mp4")
    expect(page.locator("article video[src]").first).to_be_attached()
    assert page.locator("video[src]").count() < 40
    page.keyboard.press("/")
    page.keyboard.type("09999")
    expect(page.locator("article")).to_have_count(1)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        work = Path(scratch)
        make_clips(work)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True, viewport={"width": 1280, "height": 1000}).new_page()
        page.set_default_timeout(120_000)
        expect.set_options(timeout=60_000)
        faults: list[str] = []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("request", lambda r: None if r.url.startswith(("file:", "blob:", "data:")) else faults.append(r.url))
        review(page, work)
        browse_many(page, work)
        assert not faults, faults
        print(f"Chromium {browser.version} passed")


if __name__ == "__main__":
    main()
