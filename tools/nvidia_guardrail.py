"""A program for --guard-cmd that asks NVIDIA's own guardrail. docs/guard.md says how the two differ.

pip install cosmos-guardrail==0.3.2
cosmos gen txt2img "A harbour at dawn" --guard-cmd "python3 tools/nvidia_guardrail.py" --guard-timeout 10m
"""

import base64
import contextlib
import io
import json
import sys

# Standard output is for the verdict alone.
with contextlib.redirect_stdout(sys.stderr):
    import numpy as np
    import torch
    from cosmos_guardrail.cosmos_guardrail import Blocklist, Qwen3Guard, RetinaFaceFilter
    from PIL import Image

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def objection_to_prompts(prompts: list[str]) -> str | None:
    # Not Qwen3Guard.is_safe, nor CosmosSafetyChecker, which calls it: that turns any error into a pass.
    checks = Blocklist().is_safe, Qwen3Guard().to(DEVICE).extract_label_and_categories
    for prompt in prompts:
        for check in checks:
            safe, reason = check(prompt)
            if not safe:
                return str(reason)
    return None


def objection_to_frames(files: list[str]) -> str | None:
    """NVIDIA's pipeline pixelates faces. A guard cannot edit, so this one refuses what that would change."""
    faces = RetinaFaceFilter().to(DEVICE)
    for file in files:
        clip = np.array(Image.open(io.BytesIO(base64.b64decode(file))).convert("RGB"))[np.newaxis]
        if not np.array_equal(faces.postprocess(clip.copy()), clip):  # it works in place
            return "shows a face that NVIDIA's guardrail would blur"
    return None


def main() -> None:
    request = json.load(sys.stdin.buffer)
    with contextlib.redirect_stdout(sys.stderr):
        match request["format"], request["stage"]:
            case 1, "input":
                reason = objection_to_prompts(request["prompts"])
            case 1, "output":
                reason = objection_to_frames(request["frames"])
            case unknown:
                sys.exit(f"unknown format and stage: {unknown}")
    print(json.dumps({"allow": reason is None, "reason": reason or ""}))


if __name__ == "__main__":
    main()
