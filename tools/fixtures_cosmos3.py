"""Write the tiny models in testdata/cosmos3, and what diffusers and NVIDIA's code make of them.

Usage: fixtures_cosmos3.py COSMOS_FRAMEWORK_CHECKOUT

NVIDIA's code as a whole needs a GPU. Its prompts, samplers and padding run here, around diffusers' networks.
"""

import ast
import contextlib
import json
import math
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import cosmos3
import numpy as np
import reference
import torch
from diffusers import Cosmos3OmniPipeline, CosmosActionCondition
from diffusers.models.transformers import transformer_cosmos3
from PIL import Image
from safetensors.torch import save_file

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
ROOT = TESTDATA / "cosmos3"
CHANNELS, WIDTH, HEIGHT = 5, 48, 32
DISTILLED_LEVELS = [1.0, 0.9375, 5 / 6, 0.625]
NEGATIVE = {"style": "Blurré", "scale": 1.50}  # nano's own
STRUCTURED = '{"fps": 1, "subjects": [{"what": "A café \U0001f697", "n": 1e3}], "duration": "1s"}'
Case = dict[str, Any]

# Keys are the flags' names. What a case leaves out takes its recipe's default. Paths are relative to testdata.
COMMON: Case = {"prompt": " A robot arm lifts a box.. ", "recipe": "nvidia", "steps": 4}
SIZE: Case = {"width": WIDTH, "height": HEIGHT}
CLIP: Case = SIZE | {"num-frames": 9, "fps": 10}
FIRST, ACTIONS = "frames/f4.png", "cosmos3/actions.json"
ACTION: Case = {"task": "action", "resolution": 256, "fps": 5, "horizon": 4, "domain": "pusht"}
CASES: dict[str, Case] = {
    "diffusers-image": SIZE | {"task": "txt2img", "model": "nano", "recipe": "diffusers", "seed": 5},
    "diffusers-video": CLIP | {"task": "video2world", "model": "edge", "recipe": "diffusers", "image": FIRST},
    "diffusers-policy": ACTION | {"model": "nano", "recipe": "diffusers", "mode": "policy", "image": FIRST},
    "nvidia-image": SIZE | {"task": "txt2img", "model": "nano", "seed": 4294967295, "prompt": STRUCTURED},
    "nvidia-text": CLIP
    | {"task": "text2world", "model": "edge", "negative-prompt": "Rain.", "flow-shift": 10, "prompt": STRUCTURED},
    "nvidia-video": CLIP | {"task": "video2world", "model": "nano", "video": "frames", "context-first": True},
    "nvidia-distilled": CLIP | {"task": "video2world", "model": "distilled", "image": FIRST, "seed": 3},
    "nvidia-forward": ACTION | {"model": "edge", "mode": "forward", "image": FIRST, "actions": ACTIONS},
    "nvidia-inverse": ACTION
    | {"model": "nano", "mode": "inverse", "video": "frames", "num-frames": 5, "view-point": "wrist_view"},
    "nvidia-transfer": SIZE
    | {"task": "transfer", "model": "nano", "fps": 10, "chunk-frames": 5, "control-guidance": 2, "seed": 8}
    | {"control": ["edge=frames", "depth=cosmos3/depth"], "control-weight": [3, 1]},
}


def write_models() -> None:
    shape = {"hidden_size": 22, "intermediate_size": 30, "num_hidden_layers": 2, "vocab_size": 640}
    shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 14}
    shape |= {"latent_channel": CHANNELS, "patch_latent_dim": 4 * CHANNELS}
    common = shape | {"rope_axes_dim": [4, 2, 1], "action_gen": True, "action_dim": 12, "num_embodiment_domains": 9}
    edge, nano, distilled = ROOT / "edge", ROOT / "nano", ROOT / "distilled"

    cosmos3.write_transformer(edge, **common, **cosmos3.EDGE)
    cosmos3.write_index(edge, {"default_use_system_prompt": False, "use_native_flow_schedule": True}, flow_shift=3.0)
    cosmos3.write_tokenizer(edge)
    statistics = {"latents_mean": [0.1, -0.2, 0.3, 0, 0.2], "latents_std": [0.5, 1.5, 0.8, 1, 1.2]}
    vae = reference.vae(
        torch.float16, base_dim=2, decoder_base_dim=2, z_dim=CHANNELS, num_res_blocks=1, **statistics, **cosmos3.WAN22
    )
    vae.save_pretrained(edge / "vae")

    cosmos3.write_transformer(nano, **common, attention_bias=True)
    cosmos3.write_index(nano, {}, use_karras_sigmas=True, sigma_max=200.0, sigma_min=0.147)
    cosmos3.write_json(nano / "assets/negative_prompt.json", NEGATIVE)

    index = {"_class_name": "Cosmos3OmniModularPipeline", "is_distilled": True, "distilled_sigmas": DISTILLED_LEVELS}
    cosmos3.write_json(distilled / "modular_model_index.json", index | cosmos3.PARTS)
    reference.link(distilled / "transformer", Path("../nano/transformer"))
    for model in nano, distilled:
        for part in "vae", "text_tokenizer":
            reference.link(model / part, Path("../edge") / part)


def read_frames(path: str) -> list[Image.Image]:
    paths = sorted((TESTDATA / path).glob("*.png"), key=lambda p: int(p.stem[1:])) or [TESTDATA / path]
    return [Image.open(p).convert("RGB") for p in paths]


def write_inputs() -> None:
    (ROOT / "depth").mkdir(exist_ok=True)
    for i, frame in enumerate(read_frames("frames")):
        frame.convert("L").rotate(180).save(ROOT / f"depth/f{i}.png")
    (TESTDATA / ACTIONS).write_text(json.dumps([[i / 4, 1 - i / 8] for i in range(8)]) + "\n", encoding="utf-8")


@contextlib.contextmanager
def controls_apart(weights: list[float]) -> Iterator[None]:
    """Give diffusers' transformer the steps of NVIDIA's multi_control_two_way_attention."""
    attend = transformer_cosmos3.dispatch_attention_fn

    def apart(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, **options: Any) -> torch.Tensor:
        if options["is_causal"]:
            return attend(q, k, v, **options)
        text, own = torch.arange(k.shape[1]).split([k.shape[1] - q.shape[1], q.shape[1]])
        *controls, target = own.chunk(len(weights) + 1)
        out = torch.zeros_like(q)
        for control, weight in zip(controls, weights, strict=True):
            seen = torch.cat([text, control, target])
            result = attend(q, k[:, seen], v[:, seen], **options)
            out[:, control - len(text)] = result[:, control - len(text)]
            out[:, target - len(text)] += weight / sum(weights) * result[:, target - len(text)]
        return out

    with mock.patch.object(transformer_cosmos3, "dispatch_attention_fn", apart if len(weights) > 1 else attend):
        yield


def passes() -> dict[str, torch.Tensor]:
    edge, nano = (cosmos3.pipeline(ROOT / name, torch.float32) for name in ("edge", "nano"))
    values = cosmos3.transformer_pass(edge, "clip", (3, 3, 6), clean=1)
    values |= cosmos3.transformer_pass(nano, "picture", (1, 4, 5), clean=0)
    values |= cosmos3.transformer_pass(edge, "forward", (2, 2, 3), clean=1, actions=4, clean_actions=True, domain=1)
    values |= cosmos3.transformer_pass(edge, "inverse", (2, 2, 3), clean=2, actions=4, domain=8)
    values |= cosmos3.transformer_pass(nano, "policy", (2, 2, 3), clean=1, actions=4, domain=4)
    values |= cosmos3.transformer_pass(nano, "joint", (2, 2, 3), clean=0, controls=2)
    with controls_apart([0.5, 0.125, 0.375]):
        values |= cosmos3.transformer_pass(nano, "apart", (2, 2, 3), clean=1, controls=3)
    return values


def load_framework(root: Path) -> SimpleNamespace:
    """Load the definitions that we need without their modules' imports, which would need a GPU."""
    scope = runpy.run_path(str(root / "model/generator/diffusion/samplers/fm_solvers_unipc.py"))
    scope |= {"json": json, "math": math, "log": mock.Mock(), "NegativeMetadataMode": SimpleNamespace(SAME="same")}
    wanted = {
        "inference/inference.py": "_format_prompt_with_template _parse_json_object_prompt "
        "_format_json_prompt_with_template _get_prompt_sample_data",
        "inference/vision.py": "pad_temporal_frames",
        "inference/action.py": "_format_prompt",
        "data/generator/utils.py": "VIDEO_RES_SIZE_INFO",
        "data/generator/action/utils/viewpoint_utils.py": "DEFAULT_VIEWPOINT_TEMPLATES",
        "data/generator/action/utils/json_formatter.py": "ActionPromptJsonFormatter _should_append_idle_frame_info",
        "data/generator/action/utils/transforms.py": "find_closest_target_size",
        "model/generator/reasoner/qwen3_vl/utils.py": "_SYSTEM_PROMPT_TRANSFER tokenize_caption",
        "model/generator/diffusion/samplers/utils.py": "run_multiseed",
        "model/generator/diffusion/samplers/fixed_step.py": "FixedStepSampler",
    }
    scope["cast"] = lambda _, value: value
    for path, names in wanted.items():
        for node in ast.parse((root / path).read_text(encoding="utf-8")).body:
            target = getattr(node, "target", None) or getattr(node, "targets", [None])[0]
            if getattr(node, "name", getattr(target, "id", "")) in names.split():
                exec("from __future__ import annotations\n" + ast.unparse(node), scope)
    return SimpleNamespace(**scope, root=root)


def pixels(frames: list[Image.Image]) -> torch.Tensor:
    return torch.from_numpy(np.stack(frames)).permute(3, 0, 1, 2) / 127.5 - 1


class Nvidia:
    """One case as cosmos-framework runs it. A later chunk starts from the 8-bit frame that cosmos writes."""

    def __init__(self, framework: SimpleNamespace, case: Case) -> None:
        self.f, self.case, self.fps = framework, case, case.get("fps", 24)
        self.pipe = cosmos3.pipeline(ROOT / case["model"].replace("distilled", "nano"), torch.float32)
        mode = {"txt2img": "text2image", "action": "wam"}.get(case["task"], "video2video")
        self.args = json.loads((framework.root / f"inference/defaults/{mode}/sample_args.json").read_bytes())
        self.system: str | None = None
        self.canvas = (WIDTH, HEIGHT)

    def texts(self, frames: int) -> tuple[str, str]:
        own = json.dumps(NEGATIVE) if self.case["model"] == "nano" and frames > 1 else ""
        args = self.args | {"prompt": self.case["prompt"], "negative_prompt": self.case.get("negative-prompt", own)}
        args |= {"fps": self.fps, "num_frames": frames, "aspect_ratio": "4,3", "negative_metadata_mode": "same"}
        sample = SimpleNamespace(**args, native_prompt_upsampling=False, num_outputs=1)
        out = self.f._get_prompt_sample_data(
            sample, SimpleNamespace(input_caption_key="text"), h=HEIGHT, w=WIDTH, device=""
        )
        return out["text"][0], out["neg_text"][0]

    def encode(self, video: torch.Tensor) -> torch.Tensor:
        padded = torch.nn.functional.pad(video, (0, self.canvas[0] - WIDTH, 0, self.canvas[1] - HEIGHT), "replicate")
        return self.pipe._encode_video(padded[None])[..., : HEIGHT // 16, : WIDTH // 16]

    def last_frame(self, latents: torch.Tensor) -> torch.Tensor:
        mean, scale = (s.view(1, -1, 1, 1, 1) for s in (self.pipe._vae_latents_mean, self.pipe._vae_latents_inv_std))
        return ((self.pipe.vae.decode(latents / scale + mean).sample[0, :, -1:] + 1) * 127.5).round() / 127.5 - 1

    def sample(
        self,
        texts: tuple[str, str],
        frames: int,
        context: torch.Tensor | None,
        chunk: int = 0,
        controls: list[torch.Tensor] | None = None,
        actions: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        case, seed = self.case, self.case.get("seed", 0) + chunk

        def noise(*shape: int) -> torch.Tensor:
            return torch.from_numpy(np.random.RandomState(seed).standard_normal(shape)).float()

        video, clean = noise(1, CHANNELS, frames // 4 + 1, HEIGHT // 16, WIDTH // 16), 0
        if context is not None:
            clean = context.shape[1] // 4 + 1
            video[:, :, :clean] = self.encode(context)
        given = actions is not None
        width = torch.arange(12) < 2  # pusht's share of an action
        actions = noise(frames - 1, 12) * width if actions is None else torch.nn.functional.pad(actions, (0, 10))
        mask = (torch.zeros_like(video) + (torch.arange(video.shape[2]) < clean).view(-1, 1, 1)).flatten()
        ids = [self.f.tokenize_caption(t, self.pipe.text_tokenizer, system_prompt=self.system) for t in texts]
        ending = self.pipe.text_tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|vision_start|>"])

        def one(x: torch.Tensor, t: torch.Tensor, text: int, controls: list[torch.Tensor]) -> torch.Tensor:
            extra: Case = {"actions": x[len(mask) :].view(-1, 12), "clean_actions": given} if "mode" in case else {}
            videos = [*controls, x[: len(mask)].view(video.shape)]
            with controls_apart(case["control-weight"] if controls else []):
                v, a = cosmos3.velocity(
                    self.pipe, ids[text] + ending, videos, t.item(), fps=self.fps, clean=clean, domain=4, **extra
                )
            return torch.cat([v.flatten(), *([] if a is None else a * width)])

        def guided(x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
            v = one(x, t, 0, controls or [])
            if controls:
                v = torch.lerp(one(x, t, 0, []), v, case["control-guidance"])
            return (
                v
                if case["model"] == "distilled"
                else torch.lerp(one(x, t, 1, controls or []), v, self.args["guidance"])
            )

        x = torch.cat([video.flatten(), *(actions if "mode" in case else [])])
        if case["model"] == "distilled":
            x = self.f.FixedStepSampler(DISTILLED_LEVELS)(
                guided, x, seed=seed, condition_reference=x, condition_mask=mask
            )
        else:
            scheduler = self.f.FlowUniPCMultistepScheduler(shift=1)
            scheduler.set_timesteps(case["steps"], shift=self.args["shift"])
            for t in scheduler.timesteps:
                x = scheduler.step(guided(x, t), t, x[None], return_dict=False)[0][0]
        return x[: len(mask)].view(video.shape), x[len(mask) :].view(-1, 12)[:, :2]

    def run(self, context: torch.Tensor | None) -> tuple[list[torch.Tensor], torch.Tensor | None]:
        if self.case["task"] == "action":
            return self.act(context)
        if self.case["task"] == "transfer":
            return self.transfer(), None
        frames = self.case.get("num-frames", 1)
        return [self.sample(self.texts(frames), frames, context)[0]], None

    def act(self, context: Any) -> tuple[list[torch.Tensor], torch.Tensor | None]:
        self.canvas = self.f.find_closest_target_size(HEIGHT, WIDTH, 256)
        view, size = self.case.get("view-point", "ego_view"), torch.tensor(self.canvas[::-1])
        texts = (
            self.f._format_prompt(self.case["prompt"], view, torch.zeros(3, 5), None, torch.tensor(self.fps), size),
            "",
        )
        if "actions" not in self.case:
            latents, actions = self.sample(texts, 5, context)
            return [latents], actions
        chunks: list[torch.Tensor] = []
        for i, actions in enumerate(torch.tensor(json.loads((TESTDATA / ACTIONS).read_bytes())).split(4)):
            chunks.append(self.sample(texts, 5, self.last_frame(chunks[-1]) if i else context, i, actions=actions)[0])
        return chunks, None

    def transfer(self) -> list[torch.Tensor]:
        self.system = self.f._SYSTEM_PROMPT_TRANSFER
        prompt, negative = self.texts(5)
        prompt += " Follow the edge, depth control video precisely: shape, contour, silhouette, position, and motion"
        prompt += " of every visible structure must align with the edge, depth signal at every frame."
        videos = [pixels(read_frames(control.split("=")[1])) for control in self.case["control"]]
        chunks: list[torch.Tensor] = []
        for i in range(2):
            controls = [self.encode(self.f.pad_temporal_frames(video[:, 4 * i : 4 * i + 5], 5)) for video in videos]
            chunks.append(
                self.sample((prompt, negative), 5, self.last_frame(chunks[-1]) if i else None, i, controls)[0]
            )
        return chunks


def run_diffusers(pipe: Cosmos3OmniPipeline, case: Case, image: Any) -> tuple[list[torch.Tensor], torch.Tensor | None]:
    options = {"image": image, "width": WIDTH, "height": HEIGHT, "num_frames": case.get("num-frames", 1)}
    if "mode" in case:
        options = {"action": CosmosActionCondition(case["mode"], case["horizon"], case["domain"], 256, image=image)}
    out = pipe(
        case["prompt"],
        fps=case.get("fps", 24),
        num_inference_steps=case["steps"],
        generator=torch.Generator().manual_seed(case.get("seed", 0)),
        output_type="latent",
        **options,
    )
    return [out.video], out.action[0] if out.action else None


def pipelines(framework: SimpleNamespace) -> dict[str, torch.Tensor]:
    values = {}
    for name, own in CASES.items():
        case = COMMON | own
        frames = read_frames(path)[:5] if (path := case.get("image", case.get("video"))) else []
        if case["recipe"] == "nvidia":
            chunks, actions = Nvidia(framework, case).run(pixels(frames) if frames else None)
        else:
            pipe = cosmos3.pipeline(ROOT / case["model"], torch.float32)
            chunks, actions = run_diffusers(pipe, case, frames[0] if frames else None)
        values[f"{name}.latents"] = reference.channels_last(torch.cat(chunks, 2))
        if actions is not None:
            values[f"{name}.actions"] = actions.contiguous()
    return values


@torch.no_grad()
def main() -> None:
    write_models()
    write_inputs()
    save_file(passes(), ROOT / "passes.safetensors")
    save_file(pipelines(load_framework(Path(sys.argv[1]) / "cosmos_framework")), ROOT / "pipelines.safetensors")
    cosmos3.write_json(ROOT / "pipelines.json", {name: COMMON | case for name, case in CASES.items()})


if __name__ == "__main__":
    main()
