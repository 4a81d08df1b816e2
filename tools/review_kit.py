"""What check_report.py and check_review.py share: a folder of clips, a browser, and the checks of the page itself."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext, Locator, Page, expect, sync_playwright

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
COSMOS = Path(sys.argv[1]).resolve()
SCREENSHOTS = Path(sys.argv[2]).resolve() if len(sys.argv) > 2 else None

MARKUP = "a red circle moving left </script><img src=x onerror=document.title=1><!--"
ODD = "<b>&amp; #1 50%+"
DEMO = ["--model", "demo", "--steps", "2"]
BATCH = ["batch", "episodes", "--output-dir", "clips", "--camera", "front", *DEMO]
CRITIC = """sh -c 'echo "{\\"score\\": 0.$(cksum | cut -c 2-4)}"'"""


def cosmos(work: Path, *args: str, code: int = 0) -> str:
    done = subprocess.run([COSMOS, *args, "--quiet"], cwd=work, check=False, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stdout


def record(path: Path, *options: str) -> None:
    """Writes 12 s of video in several megabytes, with its index at the end."""
    inputs = ["-f", "lavfi", "-i", "testsrc=s=320x240:r=24:d=12,noise=alls=30:allf=t", "-f", "lavfi", "-i", "sine=d=12"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, "-pix_fmt", "yuv420p", *options, path], check=True)
    assert path.stat().st_size > 3e6
    path.with_suffix(".txt").write_text("a blue square moving up")


def make_clips(work: Path) -> None:
    """Makes three seeds each of a picture, two long videos and three episodes of LeRobot. A seventh episode fails."""
    episodes = work / "episodes"
    shutil.copytree(TESTDATA / "lerobot" / "v3.0", episodes / "robot")
    record(episodes / "drive.mp4", "-preset", "ultrafast", "-crf", "24", "-g", "24")
    record(episodes / "old.mp4", "-c:v", "mpeg4", "-q:v", "4")
    cosmos(work, "gen", "txt2img", "a red circle", *DEMO, "-o", f"episodes/{ODD}.png")
    (episodes / f"{ODD}.txt").write_text(MARKUP)
    (episodes / "broken.mp4").write_text("not a video")
    cosmos(work, *BATCH, "--seed", "1,2,3", code=1)
    cosmos(work, "score", "clips", "--critic-cmd", CRITIC, "--parallel", "2")
    (work / "clips" / "rejected.txt").write_text("# kept as it is\n")


def left_out(work: Path) -> set[str]:
    """Returns the clips that the manifest does not list."""
    clips = work / "clips"
    cosmos(work, "manifest", "clips")
    listed = {json.loads(line)["file_name"] for line in (clips / "metadata.jsonl").read_text().splitlines()}
    return {str(path.relative_to(clips)) for path in clips.rglob("*.mp4")} - listed


def add_line(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(line + "\n")


def until(look: Callable[[], Any], what: str) -> Any:
    """Polls from here, because the page lets no script of ours loop inside it."""
    deadline = time.monotonic() + 120
    while not (seen := look()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.05)
    return seen


def card(page: Page, name: str) -> Locator:
    return page.locator("article", has=page.get_by_label(f"Reject {name}", exact=True))


def section(page: Page, text: str) -> Locator:
    found = page.locator("section", has=page.locator("h2", has_text=text)).first
    found.evaluate("node => node.scrollIntoView()")
    return found


def mark(page: Page, name: str, rejected: bool = True) -> None:
    box = card(page, name).get_by_role("checkbox")
    expect(box).to_be_checked(checked=not rejected)
    box.click()
    expect(box).to_be_checked(checked=rejected)


def shown_rejected(page: Page) -> set[str]:
    expect(page.locator("article").first).to_be_visible()
    expect(page.locator("article[aria-busy=true]")).to_have_count(0)
    expect(page.locator("article input:checked")).to_have_count(page.locator("article.rejected").count())
    return set(page.locator("article.rejected h3").all_text_contents())


def check_in_step(episode: Locator, starts: list[float], lasts: float = 0.2) -> None:
    """Checks that each video of a section is equally far past its start. The first, the source, lasts only so long."""

    def times() -> list[float]:
        script = "all => all.map(video => video.readyState > 1 && !video.seeking ? video.currentTime : null)"
        now = episode.locator("video").evaluate_all(script)
        if len(now) != len(starts) or None in now:
            return []
        return [at - start for at, start in zip(now, starts, strict=True)]

    def playing_together() -> bool:
        source, *others = times() or [0, 0]
        return min(others) > 0.05 and max(others) - min(others) < 0.1 and abs(source - min(*others, lasts)) < 0.1

    until(playing_together, "they play in step")
    episode.get_by_role("slider").fill("0.1")
    paused = until(times, "they have sought")
    assert all(abs(at - 0.1) < 0.01 for at in paused), paused
    episode.get_by_role("button", name="Play").click()


def check_text(page: Page) -> None:
    expect(page.locator("article")).to_have_count(21)
    expect(page.locator("section")).to_have_count(7)
    expect(page.locator("article").first).to_contain_text(MARKUP)
    expect(page.locator("h2").first).to_have_text(f"{ODD}.png")
    expect(page.locator("article", has_text="broken.mp4 has no caption")).to_have_count(3)
    expect(page).to_have_title(re.compile("^cosmos re(port|view): clips$"))
    expect(page.locator("figure img").first).to_have_js_property("naturalWidth", 64)


def check_filters(page: Page) -> None:
    page.get_by_label("Sort by").select_option("low")
    scores = [float(text) for text in page.locator(".score").all_text_contents()]
    assert len(scores) == 18 and scores == sorted(scores), scores
    page.get_by_label("Score below").fill(str(scores[5]))
    worst = [f"{score:g}" for score in scores if score < scores[5]]
    expect(page.locator("article .score")).to_have_text(worst)

    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("Score below")).to_have_value(str(scores[5]))
    expect(page.locator("article .score")).to_have_text(worst)
    page.get_by_label("Score below").fill("")
    page.get_by_label("Sort by").select_option("name")

    page.keyboard.press("Escape")
    for last, count in [("Escape", 21), ("Enter", 3)]:
        page.keyboard.press("/")
        page.keyboard.type("DRIVE blue")
        expect(page.locator("article")).to_have_count(3)
        page.keyboard.press(last)
        expect(page.locator("article:focus")).to_have_count(1)
        expect(page.locator("article")).to_have_count(count)
        expect(page.get_by_label("Search")).to_have_value("DRIVE blue" if count == 3 else "")
    page.get_by_label("Search").fill("")


def check_keys(page: Page) -> None:
    """Leaves nothing rejected."""
    seeds = [f"drive_mp4-s{seed}.mp4" for seed in (1, 2, 3)]
    for target in card(page, seeds[1]).get_by_role("checkbox"), card(page, seeds[2]).get_by_text("Reject"):
        target.click()
        page.keyboard.press("Space")
    assert shown_rejected(page) == {seeds[1], seeds[2]}
    page.keyboard.press("o")
    assert shown_rejected(page) == {seeds[0], seeds[1]}
    page.keyboard.press("u")
    assert shown_rejected(page) == {seeds[1], seeds[2]}
    for key in "xkx":
        page.keyboard.press(key)
    assert shown_rejected(page) == set()

    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.keyboard.press("x")
    assert shown_rejected(page) == set()
    expect(page.locator("article:focus")).to_be_in_viewport(ratio=0.9)


def check_layout(page: Page, name: str) -> None:
    """Moves up through the cards in each kind of window. Nothing may cover a clip, or be wider than the window."""
    uncovered = """() => {
        const pane = document.activeElement.querySelector(".pane") ?? document.activeElement;
        const { x, y, width } = pane.getBoundingClientRect();
        const { scrollWidth, clientWidth } = document.documentElement;
        return pane.contains(document.elementFromPoint(x + width / 2, y + 2)) && scrollWidth <= clientWidth;
    }"""
    for width in 360, 640, 1000, 1280:
        page.set_viewport_size({"width": width, "height": 800})
        card(page, "old_mp4-s3.mp4").locator(".pane").click()
        for _ in range(5):
            page.keyboard.press("k")
            assert page.evaluate(uncovered), width
        for scheme in ("light", "dark") if SCREENSHOTS else ():
            page.emulate_media(color_scheme=scheme)
            if scheme == "dark":
                page.evaluate("scrollTo(0, 0)")
            screenshot(page, f"{name}-{width}-{scheme}")
    page.emulate_media(color_scheme="light")


def screenshot(page: Page, name: str) -> None:
    if SCREENSHOTS:
        page.wait_for_timeout(1500)
        page.screenshot(path=SCREENSHOTS / f"{name}.png")


@contextmanager
def browser() -> Iterator[tuple[Path, BrowserContext]]:
    """Gives an empty folder and a browser. A page may raise no error, and ask for nothing beyond this machine."""
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = chromium.new_context(viewport={"width": 1280, "height": 800})
        context.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        faults: list[str] = []
        local = ("file:", "blob:", "data:", "http://127.0.0.1:")
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", lambda said: faults.append(said.text) if "Security Policy" in said.text else None)
        context.on("request", lambda request: None if request.url.startswith(local) else faults.append(request.url))
        try:
            yield Path(scratch), context
        finally:
            assert not faults, faults
        print(f"Chromium {chromium.version} passed")


@contextmanager
def serve(work: Path, folder: str, port: int = 0) -> Iterator[str]:
    """Gives the address of `cosmos review`, and kills it at the end."""
    command = [str(COSMOS), "review", folder, "--quiet", "--listen", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, cwd=work, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip() if server.stdout else ""
            assert address.startswith("http://127.0.0.1:"), address
            yield address
        finally:
            server.kill()
