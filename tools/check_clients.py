"""Drive cosmos serve, on the loopback, with OpenAI's Python client and with the curl examples of NVIDIA's README.

python tools/check_clients.py bin/cosmos [--readme README.md] [--full]
"""

import argparse
import base64
import contextlib
import io
import os
import re
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import openai
from PIL import Image

TINY_COSMOS3 = Path(__file__).resolve().parent.parent / "testdata" / "cosmos3" / "nano"
SMALL = {"size": "32x32", "num_frames": "5", "num_inference_steps": "2"}


@contextlib.contextmanager
def serving(cosmos: Path, key: str, *flags: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(cosmos), "serve", "--listen", "127.0.0.1:0", "--state-dir", folder, "--quiet", *flags]
        env = os.environ | {"COSMOS_API_KEY": key, "COSMOS_CACHE_DIR": folder, "HF_HUB_OFFLINE": "1"}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                url = server.stdout.readline().strip()
                assert url.startswith("http://127.0.0.1:"), "the server did not start"
                yield url
            finally:
                server.terminate()


def check_openai(cosmos: Path, folder: Path) -> None:
    key, prompt = secrets.token_hex(), "a red circle"
    flags = ["--model", "demo", "--steps", "2", "--seed", "0", "--device", "cpu"]
    picture = folder / "gen.png"
    subprocess.run([str(cosmos), "gen", "txt2img", prompt, "--quiet", "-o", str(picture), *flags], check=True)

    with serving(cosmos, key, *flags) as url:
        client = openai.OpenAI(base_url=url, api_key=key, max_retries=0)
        assert [model.id for model in client.models.list()] == [client.models.retrieve("demo").id]

        images = client.images.generate(model="demo", prompt=prompt, n=2, response_format="b64_json").data or []
        first, second = (Image.open(io.BytesIO(base64.b64decode(image.b64_json or ""))) for image in images)
        assert first.tobytes() == Image.open(picture).tobytes() != second.tobytes()
        linked = client.images.generate(prompt=prompt, quality="hd", style="vivid", response_format="url").data or []
        assert (linked[0].url or "").startswith("data:image/png;base64,")
        assert client.images.edit(image=picture, prompt="a blue circle", extra_body={"strength": 0.5}).data

        extra = {"fps": 1, "seed": 3, "extra_params": {"guardrails": False}}
        video = client.videos.create_and_poll(model="demo", prompt=prompt, seconds="4", extra_body=extra)
        continued = client.videos.create_and_poll(prompt=prompt, input_reference=picture, extra_body={"num_frames": 5})
        assert (video.status, video.progress, video.seconds, continued.status) == ("completed", 100, "5", "completed")
        assert client.videos.download_content(video.id).read()[4:8] == b"ftyp"
        assert [v.id for v in client.videos.list(limit=1)] == [continued.id, video.id]
        assert client.videos.delete(video.id).deleted

        for call, kind, code in [
            (lambda: client.videos.retrieve(video.id), openai.NotFoundError, "not_found"),
            (lambda: client.images.generate(prompt=prompt, frame_count=2), openai.BadRequestError, "unknown_parameter"),
            (client.with_options(api_key="wrong").models.list, openai.AuthenticationError, "invalid_api_key"),
        ]:
            try:
                call()
            except openai.APIStatusError as error:
                assert (type(error), error.code) == (kind, code), error
            else:
                raise AssertionError(f"no error {code}")
    print(f"OpenAI's client {openai.__version__} works")


def curl_examples(readme: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the path and the form of each example. Nothing else of the README reaches curl."""
    for line in readme.read_text().replace("\\\n", " ").splitlines():
        if found := re.match(r"curl .*http://localhost:8000/v1(/videos[\w/]*) ", line):
            words = shlex.split(line)
            yield found[1], [words[i + 1] for i, word in enumerate(words) if word == "--form-string"]


def check_curl(cosmos: Path, folder: Path, readme: Path, full: bool) -> None:
    examples = list(curl_examples(readme))
    assert examples, f"{readme} has no examples"
    small_defaults = ["--width", "32", "--height", "32", "--num-frames", "5", "--steps", "2"]
    with serving(cosmos, "", "--model", str(TINY_COSMOS3), "--device", "cpu", *small_defaults) as url:
        for path, form in examples:
            command = ["curl", "-sS", "--noproxy", "*", "-X", "POST", url + path, "-o", str(folder / "out.mp4")]
            for name, _, value in (field.partition("=") for field in form):
                command += ["--form-string", f"{name}={value if full else SMALL.get(name, value)}"]
            subprocess.run(command, check=True)
            reply = (folder / "out.mp4").read_bytes()
            assert reply[4:8] == b"ftyp", reply[:500]
    print(f"{len(examples)} curl examples work, at {'their own' if full else 'a small'} size")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cosmos", type=Path)
    parser.add_argument("--readme", type=Path, help="README.md of NVIDIA/cosmos")
    parser.add_argument("--full", action="store_true", help="keep the examples' size, frames and steps")
    args = parser.parse_args()
    os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as folder:
        check_openai(args.cosmos.resolve(), Path(folder))
        if args.readme:
            check_curl(args.cosmos.resolve(), Path(folder), args.readme, args.full)


if __name__ == "__main__":
    main()
