"""Write what the samplers of diffusers, NVIDIA and ComfyUI make of a toy network.

Usage: fixtures_scheduler.py COSMOS_PREDICT2.5_CHECKOUT COMFYUI_CHECKOUT
"""

import ast
import functools
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler, UniPCMultistepScheduler
from diffusers.modular_pipelines.anima.before_denoise import get_timesteps

OUTPUT = Path(__file__).resolve().parent.parent / "internal/scheduler/testdata/references.json"
SHAPE = (1, 1, 20)
KARRAS = {"SigmaMax": 200, "SigmaMin": 0.01, "Rho": 7}
Case = dict[str, Any]


def velocity(x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
    return torch.sin(x + 3 * t) + t * x


def numbers(x: torch.Tensor) -> list[float]:
    return [round(value, 7) for value in x.flatten().tolist()]


def run(scheduler: Any, **spec: Any) -> Case:
    """Run a scheduler with diffusers' interface, whose timesteps are set."""
    generator = torch.Generator().manual_seed(7)
    x = torch.randn(SHAPE, generator=generator)
    case: Case = {"Spec": spec}
    timesteps = scheduler.timesteps
    if "Strength" in spec:
        timesteps, _ = get_timesteps(scheduler, spec["Steps"], spec["Strength"])
        clean = torch.arange(x.numel()).reshape(SHAPE) / 8 - 1
        x, case["Clean"] = scheduler.scale_noise(clean, timesteps[:1], x), numbers(clean)
    if timesteps.dtype == torch.int64:
        case["Timesteps"] = timesteps.tolist()
    options = {"generator": generator} if spec["Sampler"] == "renoise" else {}
    for timestep, t in zip(timesteps, scheduler.sigmas[-len(timesteps) - 1 : -1], strict=True):
        x = scheduler.step(velocity(x, t), timestep, x, return_dict=False, **options)[0]
    return case | {"Result": numbers(x)}


def unipc_cases(nvidia: Path) -> list[Case]:
    theirs = runpy.run_path(str(nvidia / "cosmos_predict2/_src/predict2/models/fm_solvers_unipc.py"))
    flow = functools.partial(UniPCMultistepScheduler, prediction_type="flow_prediction", use_flow_sigmas=True)
    cases = []
    for steps, shift in (1, 3.0), (2, 10.0), (9, 1.0), (35, 5.0):
        spec = {"Sampler": "unipc", "Steps": steps, "Shift": shift}
        scheduler = flow(use_karras_sigmas=True, sigma_max=200.0, sigma_min=0.01)
        scheduler.set_timesteps(steps)
        cases.append(run(scheduler, Schedule="flow-karras", **spec, **KARRAS))
        for name, sigmas in ("flow-unipc", None), ("flow-native", np.linspace(0.999, 0, steps + 1)[:-1]):
            scheduler = flow(flow_shift=shift)
            scheduler.set_timesteps(steps, sigmas=sigmas)
            cases.append(run(scheduler, Schedule=name, **spec))
        for name in "flow-nvidia", "flow-karras-nvidia":
            scheduler = theirs["FlowUniPCMultistepScheduler"](shift=1)
            scheduler.set_timesteps(steps, shift=shift, use_kerras_sigma="karras" in name)
            cases.append(run(scheduler, Schedule=name, **spec, **KARRAS))
    return cases


def euler_cases() -> list[Case]:
    spec = {"Sampler": "euler", "Steps": 10, "Shift": 3.0}
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3.0)
    scheduler.set_timesteps(10)
    cases = [run(scheduler, Schedule="flow-euler", **spec)]
    for cut in {}, {"Strength": 1.0}, {"Strength": 0.7}, {"Strength": 0.55}, {"Strength": 0.01}:
        scheduler.set_timesteps(sigmas=np.linspace(1, 0.1, 10))
        cases.append(run(scheduler, Schedule="flow-linear", **spec, **cut))
    levels = [1, 0.9375, 5 / 6, 0.625]
    scheduler = FlowMatchEulerDiscreteScheduler(stochastic_sampling=True)
    scheduler.set_timesteps(sigmas=levels)
    return [*cases, run(scheduler, Sampler="renoise", Schedule="flow-fixed", Levels=levels)]


def definitions(path: Path, **scope: Any) -> SimpleNamespace:
    """Load a module's functions and classes without its imports, which would need all of ComfyUI."""
    body: list[ast.stmt] = [
        n for n in ast.parse(path.read_text()).body if isinstance(n, ast.FunctionDef | ast.ClassDef)
    ]
    scope |= {"torch": torch, "nn": torch.nn, "partial": functools.partial, "trange": lambda n, **_: range(n)}
    for node in body:
        try:
            exec(compile(ast.Module([node], []), path, "exec"), scope)
        except NameError:  # it needs an import, and we do not need it
            continue
    return SimpleNamespace(**scope)


def comfyui_case(root: Path, name: str, function: str, steps: int) -> Case:
    models = definitions(root / "comfy/model_sampling.py")
    samplers = definitions(root / "comfy/k_diffusion/sampling.py", comfy=SimpleNamespace(model_sampling=models))
    sampling = type("Sampling", (models.ModelSamplingDiscreteFlow, models.CONST), {})()
    sampling.set_parameters(shift=3.0, multiplier=1.0)
    sigmas = definitions(root / "comfy/samplers.py").simple_scheduler(sampling, steps)

    class Model:
        inner_model = SimpleNamespace(model_patcher=SimpleNamespace(get_model_object=lambda _: sampling))

        def __call__(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
            return x - t * velocity(x, t)

    generator = torch.Generator().manual_seed(7)

    def noise(*_: Any) -> torch.Tensor:
        return torch.randn(SHAPE, generator=generator).double()

    # In float32, ER-SDE's first steps cancel numbers near 30,000.
    x = getattr(samplers, function)(Model(), noise(), sigmas.double(), noise_sampler=noise)
    return {"Spec": {"Sampler": name, "Schedule": "simple", "Steps": steps, "Shift": 3.0}, "Result": numbers(x)}


def main() -> None:
    nvidia, comfyui = map(Path, sys.argv[1:])
    cases = unipc_cases(nvidia) + euler_cases()
    for name in "euler_a", "dpmpp_2m_sde", "er_sde":
        function = "sample_" + name.replace("euler_a", "euler_ancestral_RF")
        cases += [comfyui_case(comfyui, name, function, steps) for steps in (3, 12)]
    OUTPUT.write_text("[\n" + ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases) + "\n]\n")


if __name__ == "__main__":
    main()
