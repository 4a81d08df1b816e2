"""Check on the real hub that cosmos and huggingface_hub each find what the other has downloaded.

python tools/check_hub.py bin/cosmos
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

REPO = "google-t5/t5-small"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def pull(cosmos: Path, cache: str, **variables: str) -> Path:
    env = {name: value for name, value in os.environ.items() if name not in ("HOME", "COSMOS_CACHE_DIR")}
    env |= {"HF_HUB_CACHE": cache, **variables}
    return Path(subprocess.check_output([cosmos, "pull", REPO], env=env, text=True).strip()).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cosmos", type=Path)
    cosmos = parser.parse_args().cosmos.resolve()

    with tempfile.TemporaryDirectory() as cache:
        ours = pull(cosmos, cache)
        assert Path(snapshot_download(REPO, cache_dir=cache, local_files_only=True)).resolve() == ours
        for name in FILES:
            assert Path(hf_hub_download(REPO, name, cache_dir=cache, local_files_only=True)).samefile(ours / name)
        scan = scan_cache_dir(cache)
        assert not scan.warnings and [repo.nb_files for repo in scan.repos] == [len(FILES)], scan

        # Online, it must name the blobs as we did, and so fetch none of them again.
        blobs = {blob: blob.stat().st_ino for blob in ours.parents[1].glob("blobs/*")}
        for name in FILES:
            (ours / name).unlink()
            hf_hub_download(REPO, name, cache_dir=cache)
        assert {blob: blob.stat().st_ino for blob in ours.parents[1].glob("blobs/*")} == blobs

    with tempfile.TemporaryDirectory() as cache:
        theirs = Path(snapshot_download(REPO, cache_dir=cache, allow_patterns=FILES)).resolve()
        assert pull(cosmos, cache, HF_HUB_OFFLINE="1") == theirs
    print("cosmos and huggingface_hub share their cache")


if __name__ == "__main__":
    main()
