"""Times the page of 10,000 clips in headless Chromium, from the request until a key has rejected a clip.

Usage: bench_review.py COSMOS. `make bench-review` runs it.
"""

import os
import time

import review_kit as kit
from playwright.sync_api import Page, expect

EPISODES, SEEDS, GOAL = 2_500, 4, 2.0


def use(page: Page, address: str, name: str) -> None:
    began = time.monotonic()
    page.goto(address)
    expect(page.locator("#status")).to_contain_text(f"of {EPISODES * SEEDS}.")
    page.keyboard.press("j")
    page.keyboard.press("x")
    expect(page.locator("article.rejected")).to_have_count(1)
    took = time.monotonic() - began
    print(f"{name}: usable after {took:.2f} s, which is {took / GOAL:.2f} of the goal of {GOAL:g} s")


def main() -> None:
    with kit.browser() as (work, context):
        kit.cosmos(work, "gen", "txt2img", "a red circle", *kit.DEMO, "-o", "e0000.png")
        kit.cosmos(work, "gen", "video2world", "a red circle", "--image", "e0000.png", *kit.DEMO, "-o", "clip.mp4")
        clip = (work / "clip.mp4").read_bytes()
        (work / "clips").mkdir()
        for episode in range(1, EPISODES + 1):
            os.link(work / "e0000.png", work / f"e{episode:04}.png")
            for seed in range(SEEDS):
                own = clip.replace(b"e0000.png", f"e{episode:04}.png".encode())
                (work / "clips" / f"e{episode:04}-s{seed}.mp4").write_bytes(own)
        page = context.new_page()
        page.goto("about:blank")
        kit.cosmos(work, "report", "clips")
        use(page, (work / "clips" / "review.html").as_uri(), "report")
        began = time.monotonic()
        with kit.serve(work, "clips") as address:
            print(f"review: read the folder and printed its address in {time.monotonic() - began:.2f} s")
            use(page, address, "review")


if __name__ == "__main__":
    main()
