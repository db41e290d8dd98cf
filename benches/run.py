"""Times our code and the peers', and prints the ratios beside their targets. It runs from the bundle, without Rust.

stages:
  training        our training steps
  pytorch-cnn     PyTorch's, for one net
  pytorch-vgg19   and for the other
  particles       our ensembles, the cuRAND kernel and the card's ceilings
  frameworks      the ensembles in JAX, PyTorch, diffrax and Numba
  schemes         the schemes in JAX, BlackJAX and diffrax
  curvature       the Hessian's eigenvalues, by `noise` and by PyTorch
  python          the Python package: its calls, traced models and first result
  arrays          array models at 1 to 4,096 chains: ours, JAX's and BlackJAX's
  other-arrays    the same at other sizes (only if named)
  layers          each layer, pass and tile, and the best selection table (only if named)
  cudnn           each layer and pass in cuDNN (only if named)
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from stages import LANGEVIN, STAGE_SECONDS, Log, Task, Visit, parser_of_visits, unfinished
from verdicts import CPU_BATCHES, GPU_BATCHES, HESSIANS, NETS, Results, print_report

HERE = Path(__file__).resolve().parent
USUAL_STAGES = [
    "training",
    "pytorch-cnn",
    "pytorch-vgg19",
    "particles",
    "frameworks",
    "schemes",
    "arrays",
    "curvature",
    "python",
]
LAYER_STAGES = ["layers", "cudnn"]
STAGES = [*USUAL_STAGES, "other-arrays", *LAYER_STAGES]
# A visit to a CPU is not short, and torch.compile takes long on few cores.
CPU_PATIENCE = 12


def training_works(device: str) -> list[str]:
    """The cells of training.rs."""
    if device == "cpu":
        steps = [f"train {net} {batch}" for net in NETS for batch in CPU_BATCHES]
        return [*steps, "train cnn 1", "train cnn 33", "train small 32"]
    steps = [f"train {net} {batch}" for net in NETS for batch in GPU_BATCHES]
    return steps + [work for net in NETS for work in (f"sweep {net} 8x32", f"large-noise {net} 256+2x128")]


def plan(arguments: argparse.Namespace, device: str, log: Log) -> dict[str, list[Task]]:
    flags = ["--device", device, *(["--seconds", arguments.seconds] if arguments.seconds else [])]
    works = [work for work in training_works(device) if arguments.only in work]

    def task(name: str, program: str, seconds: float, *more: str) -> Task:
        is_peer = program.endswith(".py")
        command: list[str | Path] = [sys.executable, HERE / program] if is_peer else [HERE / program]
        # A part of a task must not count as the whole.
        name += f", only {arguments.only}" if arguments.only else ""
        return Task(name, [*command, *flags, "--only", arguments.only, *more], seconds, is_peer)

    def pytorch(net: str) -> list[Task]:
        """One task, since its cells compile side by side. It takes only those that the log lacks."""
        logged = {} if arguments.again else Results(log).by_work
        wanted = [work for work in works if ("vgg19" in work) == (net == "vgg19") and "large-noise" not in work]
        missing = [work for work in wanted if "pytorch" not in logged.get(work, {})]
        command: list[str | Path] = [sys.executable, HERE / "peers/training_torch.py", *flags, *missing]
        return [Task(f"pytorch: {', '.join(missing)}", command, STAGE_SECONDS, is_peer=True)] if missing else []

    def ensembles(side: str, *more: str) -> Task:
        return task(" ".join([side, *more]), "peers/particles.py", 90, "--side", side, *more)

    def schemes(*more: str) -> list[Task]:
        sides = ("jax", "blackjax", "diffrax")
        return [
            task(" ".join(["schemes", side, *more]), "peers/schemes.py", 120, "--side", side, *more) for side in sides
        ]

    def hessian(work: str) -> Task:
        """It times both sides, since they share a trained net."""
        only_ours = ["--ours"] * arguments.ours
        command: list[str | Path] = [sys.executable, HERE / "peers/hessian_torch.py", "--langevin", LANGEVIN]
        return Task(" ".join([work, *only_ours]), [*command, "--device", device, *only_ours, work], 90)

    def arrays(*more: str) -> list[Task]:
        sides = [("langevin",), ("jax",), ("blackjax",), *([("jax", "--xla-on-avx2")] if device == "cpu" else [])]
        tasks = [
            task(" ".join(["arrays", *side, *more]), "peers/arrays.py", 240, "--side", *side, *more) for side in sides
        ]
        return [replace(tasks[0], is_peer=False), *tasks[1:]]

    ours = task("particles", "particles", 150)
    frameworks = [ensembles(side) for side in ("jax", "torch", "diffrax")]
    stages = {
        # Each cell has a process of its own, because a fault spoils all that follows in one.
        "training": [Task(work, [HERE / "training", *flags, "--only", work], 60) for work in works],
        **{f"pytorch-{net}": pytorch(net) for net in NETS},
        "schemes": schemes() + (schemes("--xla-on-avx2") if device == "cpu" else []),
        "curvature": [hessian(work) for work in HESSIANS if arguments.only in work],
        "python": [replace(task("python", "package.py", 120), is_peer=False)],
        "arrays": arrays(),
        "other-arrays": arrays("--other-sizes"),
        "layers": [task("layers", "layers", STAGE_SECONDS)],
        "cudnn": [task(f"cudnn {batch}", "peers/layers_cudnn.py", 90, f"--batches={batch}") for batch in GPU_BATCHES],
    }
    if device == "cpu":
        # XLA can be faster without AVX-512.
        others = [ensembles("numba"), ensembles("jax", "--xla-on-avx2"), ensembles("diffrax", "--xla-on-avx2")]
        return stages | {"particles": [ours], "frameworks": frameworks + others}
    ceilings = Task("ceilings", [sys.executable, HERE / "ceilings.py"], 40, is_peer=True)
    return stages | {"particles": [ours, ensembles("curand"), ceilings], "frameworks": frameworks}


def main() -> None:
    parser = parser_of_visits(__doc__, "bench.jsonl")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--seconds", help="the timed span of each cell")
    parser.add_argument("--ours", action="store_true", help="leave out the peers, as when tuning")
    parser.add_argument("--layers", action="store_true", help="short for the stages `layers cudnn`")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"there is no stage {min(unknown)}; choose from {', '.join(STAGES)}")

    visit = Visit(arguments)
    if arguments.report:
        print_report(visit.log)
        return
    device = visit.examine(arguments.device, f", cells of {arguments.seconds} s" if arguments.seconds else "")["device"]
    if device == "cpu" and not arguments.patience:
        visit.patience = CPU_PATIENCE
    stages = plan(arguments, device, visit.log)
    names = []
    for stage in arguments.stages + LAYER_STAGES * arguments.layers or USUAL_STAGES:
        tasks = [task for task in stages[stage] if not (arguments.ours and task.is_peer)]
        visit.run(tasks)
        names += [task.name for task in tasks]
    print_report(visit.log)
    sys.exit("\n".join(unfinished(visit.log, names)) or 0)


if __name__ == "__main__":
    main()
