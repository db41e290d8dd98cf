# Written by `make stubs` from the engine's own declarations.
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

_Value: TypeAlias = ArrayLike | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any]

class Sample(TypedDict, total=False):
    'Keywords of `sample`.'

    model_source: _Value | None
    "The text of a model file, in place of MODEL's"
    data: _Value | None
    'The table of a finite sum, in place of the one that the model names'
    test_data: _Value | None
    'sample: a table with the same columns, on which the loss is only measured'
    table: _Value | list[Any] | None
    'How to read the table, where it could be read in two ways; may be repeated [keys: separator, decimal, header, row_names, comments, skip, footer]'
    set: _Value | list[Any] | None
    "A parameter's value, or its values separated by commas; may be repeated"
    particles: _Value | None
    'The number of particles [default: 1e5, or as many as `init` has]'
    x0: _Value | list[Any] | None
    'Where they start: one number, or one for each coordinate [default: 0]'
    spread: _Value | list[Any] | None
    'Start from a normal law around `x0`, with these standard deviations'
    init: _Value | None
    "Start from a .npy or CSV array of (particle, dimension), or from the positions in an earlier result, with fresh noise; without MODEL, take that result's model too"
    start_time: _Value | None
    'The `t` of formulas at the first step [default: 0, or where `init` ended if both models use `t`]'
    noise_scale: _Value | None
    "A factor on the model's diffusion or noise [default: 1]"
    precision: Literal["f32", "f64"] | None
    'That of the particles [default: f32, or f64 where f32 fails the run] [one of: f32, f64]'
    seed: _Value | None
    'The seed of every random draw [default: 0]'
    shard: _Value | None
    'Run only part I of N of the particles, for `merge` to join'
    profile: bool | None
    'Bracket a few steady launches for `nsys --capture-range=cudaProfilerApi`'
    step_size: _Value | None
    'The step δ [default: 0.01, or `time` over `steps`]'
    steps: _Value | None
    'The number of steps [default: 1000]'
    time: _Value | None
    'The length of the run, in place of `steps` or of `step_size`'
    schedule: _Value | None
    'A factor on the step size: cosine, linear, or a formula in `step` (from 0) and `steps`'
    warmup: _Value | None
    'Raise the step size linearly over the first N steps'
    scheme: Literal["euler", "leimkuhler-matthews", "milstein", "tamed", "mala", "baoab", "badodab"] | None
    'How the SDE is discretised [default: euler] [one of: euler, leimkuhler-matthews, milstein, tamed, mala, baoab, badodab]'
    friction: _Value | None
    'The friction γ of baoab and badodab [default: 1]'
    noise: _Value | None
    'The law of θ: gaussian, truncated-gaussian:3, rademacher, uniform, two-point:0.2, student-t:5, stable:1.5; the number after a colon may be changed or left out [default: gaussian]'
    draws: _Value | None
    'Average K draws of the noise in each step, keeping its covariance [default: 1]'
    escape: _Value | None
    'Stop each particle when this condition first holds, and record when: `x >= 4`'
    method: Literal["sgd", "large-noise", "gaussian", "multiplicative", "svag"] | None
    "How a finite sum's gradient is drawn [default: sgd] [one of: sgd, large-noise, gaussian, multiplicative, svag]"
    batch: _Value | None
    'Draws in the main batch, b; `all` gives the exact gradient [default: 128 for networks, 1 for a loss, all for a posterior]'
    covariance: _Value | None
    'The noise covariance κ to reach, by solving for σ, v or l'
    sigma: _Value | None
    'large-noise: the size σ of the added noise'
    noise_batch: _Value | None
    'large-noise: draws in each of the two noise batches [default: as `batch`]'
    variance: _Value | None
    'multiplicative: the variance v of the factors'
    refinement: _Value | None
    'svag: the l by which the step was divided'
    control_variate: _Value | list[Any] | None
    "Take each row's gradient relative to that at this point, and add the exact gradient there"
    optimizer: Literal["sgd", "adam"] | None
    'What takes the gradient estimate [default: sgd] [one of: sgd, adam]'
    momentum: _Value | None
    'β, below 1; for adam it is β₁ [default: 0, or 0.9 for adam]'
    nesterov: bool | None
    "Nesterov's form of `momentum`"
    record_every: _Value | None
    'Steps between records [default: 1, 5, 10, 50, 100, …, for at most 50 of them]'
    keep: _Value | None
    'Final positions to store; moments and histograms always cover every particle [default: up to 1e6 numbers]'
    paths: _Value | None
    'Store the position of the first N particles at every record, or as `path_every` says [default: 0]'
    path_every: _Value | None
    'Steps between the stored positions of `paths`, which then cost no records'
    burn_in: _Value | None
    'Pool every later step of every chain: means, covariances, split R-hat and ESS'
    average: _Value | list[Any] | None
    "Record the ensemble's mean of a formula; may be repeated"
    joint: _Value | list[Any] | None
    'Pairs of coordinates for two-dimensional histograms [default: 0,1, up to 64 dimensions]'
    bins: _Value | None
    "Bins in each coordinate's histogram [default: 8192 in one dimension, else 256; fewer with many records, and no histograms above 64 dimensions]"
    range: _Value | list[Any] | None
    'Leave values beyond these out of the histograms, and count them [default: bins follow the particles]'
    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    device: _Value | None
    'auto, cpu, cuda (every visible GPU) or cuda:N [default: auto]'
    force: bool | None
    'Start afresh, replacing whatever the output holds; a finished result stays until the new run ends'
    checkpoint_every: _Value | None
    'Seconds between checkpoints [default: 180, or more if that keeps them under 1% of the time]'
    slurm: _Value | None
    'Submit N shards as a job array, and their merge after it'
    sbatch: _Value | list[Any] | None
    'An option for sbatch, such as `sbatch`=--gpus=1; may be repeated'
    print_script: bool | None
    'Print the job script and submit nothing'

class Converge(TypedDict, total=False):
    'Keywords of `converge`.'

    model_source: _Value | None
    "The text of a model file, in place of MODEL's"
    data: _Value | None
    'The table of a finite sum, in place of the one that the model names'
    test_data: _Value | None
    'sample: a table with the same columns, on which the loss is only measured'
    table: _Value | list[Any] | None
    'How to read the table, where it could be read in two ways; may be repeated [keys: separator, decimal, header, row_names, comments, skip, footer]'
    set: _Value | list[Any] | None
    "A parameter's value, or its values separated by commas; may be repeated"
    particles: _Value | None
    'The number of particles [default: 1e5, or as many as `init` has]'
    x0: _Value | list[Any] | None
    'Where they start: one number, or one for each coordinate [default: 0]'
    spread: _Value | list[Any] | None
    'Start from a normal law around `x0`, with these standard deviations'
    init: _Value | None
    "Start from a .npy or CSV array of (particle, dimension), or from the positions in an earlier result, with fresh noise; without MODEL, take that result's model too"
    start_time: _Value | None
    'The `t` of formulas at the first step [default: 0, or where `init` ended if both models use `t`]'
    noise_scale: _Value | None
    "A factor on the model's diffusion or noise [default: 1]"
    precision: Literal["f32", "f64"] | None
    'That of the particles [default: f32, or f64 where f32 fails the run] [one of: f32, f64]'
    seed: _Value | None
    'The seed of every random draw [default: 0]'
    shard: _Value | None
    'Run only part I of N of the particles, for `merge` to join'
    profile: bool | None
    'Bracket a few steady launches for `nsys --capture-range=cudaProfilerApi`'
    step_sizes: _Value | list[Any] | None
    'The steps to compare; each must divide `time` [default: 0.2,0.1,0.05,0.025]'
    time: _Value | None
    'The length of every run [default: 150, or 10 against a fine run or with a coupling]'
    scheme: str | list[Literal["euler", "leimkuhler-matthews", "milstein", "tamed", "mala", "baoab", "badodab"]] | None
    'The schemes to compare, as `sample` names them [default: euler] [one of: euler, leimkuhler-matthews, milstein, tamed, mala, baoab, badodab]'
    friction: _Value | None
    'The friction γ of baoab and badodab [default: 1]'
    noise: _Value | list[Any] | None
    'The noise laws to compare, as `sample` names them [default: gaussian]'
    draws: _Value | list[Any] | None
    'The numbers of draws averaged in a step [default: 1]'
    method: _Value | list[Any] | None
    "A finite sum's methods, at `covariance` or at the κ after a colon; sgd solves for its batch [default: sgd]"
    batch: _Value | None
    'Draws in the main batch, b; `all` gives the exact gradient [default: 128 for networks, 1 for a loss, all for a posterior]'
    covariance: _Value | None
    'The noise covariance κ to reach, by solving for σ, v or l'
    sigma: _Value | None
    'large-noise: the size σ of the added noise'
    noise_batch: _Value | None
    'large-noise: draws in each of the two noise batches [default: as `batch`]'
    variance: _Value | None
    'multiplicative: the variance v of the factors'
    refinement: _Value | None
    'svag: the l by which the step was divided'
    reference: Literal["exact", "fine"] | None
    'What W1 is measured to [default: exact where that is known] [one of: exact, fine]'
    fine_step: _Value | None
    'The step of the fine run or chain [default: a sixteenth of the smallest]'
    slices: _Value | None
    'Directions of the sliced W1, in two or more dimensions [default: 32]'
    coupling: Literal["shared-path", "reflection"] | None
    'Measure the distance between coupled chains, in place of W1 [one of: shared-path, reflection]'
    y0: _Value | list[Any] | None
    'reflection: where the second chain starts'
    reflected: _Value | None
    "reflection: the most noise to reflect, the paper's c_m [default: all that both chains have]"
    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    device: _Value | None
    'auto, cpu, cuda (every visible GPU) or cuda:N [default: auto]'
    force: bool | None
    'Start afresh, replacing whatever the output holds; a finished result stays until the new run ends'
    checkpoint_every: _Value | None
    'Seconds between checkpoints [default: 180, or more if that keeps them under 1% of the time]'
    slurm: _Value | None
    'Submit N shards as a job array, and their merge after it'
    sbatch: _Value | list[Any] | None
    'An option for sbatch, such as `sbatch`=--gpus=1; may be repeated'
    print_script: bool | None
    'Print the job script and submit nothing'

class Bounds(TypedDict, total=False):
    'Keywords of `bounds`.'

    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    force: bool | None
    'Replace whatever the output holds'
    model_source: _Value | None
    "The text of a model file, in place of MODEL's"
    data: _Value | None
    'The table of a finite sum, in place of the one that the model names'
    test_data: _Value | None
    'sample: a table with the same columns, on which the loss is only measured'
    table: _Value | list[Any] | None
    'How to read the table, where it could be read in two ways; may be repeated [keys: separator, decimal, header, row_names, comments, skip, footer]'
    set: _Value | list[Any] | None
    "A parameter's value, or its values separated by commas; may be repeated"
    accuracy: _Value | None
    'The ε̂ for which W1 ≤ 2ε̂ is wanted [default: 0.1]'
    noise: _Value | None
    'The law of θ; Assumption B needs a bounded one [default: rademacher]'
    noise_scale: _Value | None
    'A factor on the noise [default: 1]'
    step_size: _Value | None
    'For a finite sum, the step of the SGD whose noise is meant [default: 0.01]'
    batch: _Value | None
    'For a finite sum, its batch [default: 1]'
    extent: _Value | None
    'How far from the origin the estimates look [default: 20]'
    dimension: _Value | None
    'd'
    lipschitz: _Value | None
    'L: ∇U is L-Lipschitz'
    local_lipschitz: _Value | None
    'L_R: the same within distance R [default: L]'
    convexity: _Value | None
    'm: the strong convexity beyond distance R'
    radius: _Value | None
    'R [default: the one that makes the contraction rate largest]'
    noise_bound: _Value | None
    'β: the bound on ‖ξ‖'
    noise_lipschitz: _Value | None
    'L_ξ: ξ is L_ξ-Lipschitz in x'
    ellipticity: _Value | None
    'c_m: M exceeds 2·c_m·I'

class Train(TypedDict, total=False):
    'Keywords of `train`.'

    net: _Value | None
    'cnn, vgg19, or layers such as "32 64 P fc256 fc10": a number is a 3x3 convolution, P a 2x2 pool and fcN a dense layer [default: cnn, or the net of `init`]'
    data: _Value | None
    'CIFAR-10 or CIFAR-100 as an archive or a folder, 32x32 images in a NumPy .npz, or `synthetic` for made-up images [default: download CIFAR-10 to the cache]'
    subset: _Value | None
    'Train on the first N images only'
    test_subset: _Value | None
    'Test on the first N images only'
    label_noise: _Value | None
    'Give each training image, with this probability, a wrong label that it keeps for the whole run'
    augment: Literal["crop-flip", "none"] | None
    'What is done to each drawn image [default: crop-flip] [one of: crop-flip, none]'
    method: Literal["sgd", "large-noise", "gaussian", "multiplicative", "svag"] | None
    "How each step's examples and their weights are drawn [default: sgd] [one of: sgd, large-noise, gaussian, multiplicative, svag]"
    sampling: Literal["replacement", "shuffle"] | None
    'How the images of the main batch are chosen [default: replacement] [one of: replacement, shuffle]'
    step_size: _Value | None
    'The step that is taken, s [default: 0.01]'
    weight_decay: _Value | None
    'Adds λw to the gradient of every weight and bias [default: 0]'
    epochs: _Value | None
    'Epochs of ⌊images/batch⌋ steps [default: 10]'
    steps: _Value | None
    'Steps, in place of `epochs`'
    time: _Value | None
    'The sum of the steps, in place of `epochs` or `steps`'
    init: _Value | None
    'Start from the weights of an earlier result'
    precision: Literal["bf16", "f32"] | None
    'How operands are rounded [default: bf16 on CUDA, f32 on the CPU, or as the run began] [one of: bf16, f32]'
    batch: _Value | None
    'Draws in the main batch, b; `all` gives the exact gradient [default: 128 for networks, 1 for a loss, all for a posterior]'
    covariance: _Value | None
    'The noise covariance κ to reach, by solving for σ, v or l'
    sigma: _Value | None
    'large-noise: the size σ of the added noise'
    noise_batch: _Value | None
    'large-noise: draws in each of the two noise batches [default: as `batch`]'
    variance: _Value | None
    'multiplicative: the variance v of the factors'
    refinement: _Value | None
    'svag: the l by which the step was divided'
    optimizer: Literal["sgd", "adam"] | None
    'What takes the gradient estimate [default: sgd] [one of: sgd, adam]'
    momentum: _Value | None
    'β, below 1; for adam it is β₁ [default: 0, or 0.9 for adam]'
    nesterov: bool | None
    "Nesterov's form of `momentum`"
    schedule: _Value | None
    'A factor on the step size: cosine, linear, or a formula in `step` (from 0) and `steps`'
    warmup: _Value | None
    'Raise the step size linearly over the first N steps'
    evaluate_every: _Value | None
    'Evaluate at this stride [default: every epoch at first, then less and less often]'
    trace_every: _Value | None
    'Measure the trace of the gradient covariance at this stride, and at the start and the end'
    hessian_every: _Value | None
    "Measure the largest eigenvalue of the loss's Hessian at this stride, and at the start and the end"
    hessian_images: _Value | None
    'Take that Hessian on N evenly spaced training images [default: all]'
    snapshot_every: _Value | None
    'Keep the run as it stands at this stride, in a folder beside the output'
    record_batches: bool | None
    "Store every step's indices, coefficients, crops and flips"
    profile: bool | None
    'Bracket a few steady steps with the CUDA profiler API, for nsys and ncu'
    seed: _Value | None
    'The seed of every random draw [default: 0]'
    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    device: _Value | None
    'auto, cpu, cuda (every visible GPU) or cuda:N [default: auto]'
    force: bool | None
    'Start afresh, replacing whatever the output holds; a finished result stays until the new run ends'
    checkpoint_every: _Value | None
    'Seconds between checkpoints [default: 180, or more if that keeps them under 1% of the time]'

class Noise(TypedDict, total=False):
    'Keywords of `noise`.'

    data: _Value | None
    "The run's images, if they have moved"
    augment: Literal["crop-flip", "none"] | None
    "The augmentation that the gradient covariance includes [default: the run's] [one of: crop-flip, none]"
    precision: Literal["bf16", "f32"] | None
    "The precision of the main measurement; the gradient covariance's trace is measured in both [default: f32] [one of: bf16, f32]"
    samples: _Value | None
    "Probes of the gradient covariance, and of the Hessian's trace [default: 256]"
    probe_batch: _Value | None
    "Images in each of a probe's two batches [default: one in 512]"
    hessian: _Value | None
    "Also find the K largest eigenvalues of the loss's Hessian, its trace, and the noise along those eigenvectors"
    hessian_images: _Value | None
    'Take the Hessian of the loss on N evenly spaced training images [default: all]'
    method: str | list[Literal["sgd", "large-noise", "gaussian", "multiplicative", "svag"]] | None
    'The methods whose steps are sampled, with commas between [default: all] [one of: sgd, large-noise, gaussian, multiplicative, svag]'
    method_samples: _Value | None
    'Steps of each method, or 0 for none [default: 128, or fewer where a step has over 384 images]'
    batch: _Value | None
    "Their main batch [default: the run's]"
    covariance: _Value | None
    "The κ of all but sgd [default: the run's if it added noise, else four times sgd's]"
    seed: _Value | None
    'The seed of every random draw [default: 0]'
    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    device: _Value | None
    'auto, cpu, cuda (every visible GPU) or cuda:N [default: auto]'
    force: bool | None
    'Start afresh, replacing whatever the output holds; a finished result stays until the new run ends'
    checkpoint_every: _Value | None
    'Seconds between checkpoints [default: 180, or more if that keeps them under 1% of the time]'

class Sweep(TypedDict, total=False):
    'Keywords of `sweep`.'

    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    data: _Value | None
    'Images in any form that `train` reads, or synthetic'
    net: _Value | None
    "One net in place of the study's"
    epochs: _Value | None
    'The length of every run, in epochs'
    steps: _Value | None
    'The length of every run, in steps'
    seed: _Value | None
    "One seed in place of the study's"
    precision: _Value | None
    'The precision of every run'
    with_: _Value | list[Any] | None
    "Any other setting as a line of TOML, such as 'batch=[32,64]'; may be repeated"
    device: _Value | None
    'auto, cpu, cuda (every visible GPU) or cuda:N [default: auto]'
    pack: _Value | None
    'How many small runs share a GPU [default: 8]'
    shard: _Value | None
    'Do only this part of the study; parts are balanced by cost'
    force: bool | None
    'Start every run afresh'
    checkpoint_every: _Value | None
    "Seconds between a run's checkpoints"
    dry_run: bool | None
    'List the runs and the work that they amount to, and do none'
    slurm: _Value | None
    'Submit N shards as a job array, and their merge after it'
    sbatch: _Value | list[Any] | None
    'An option for sbatch, such as `sbatch`=--gpus=1; may be repeated'
    print_script: bool | None
    'Print the job script and submit nothing'

class Merge(TypedDict, total=False):
    'Keywords of `merge`.'

    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    force: bool | None
    'Replace whatever the output holds'

class Show(TypedDict, total=False):
    'Keywords of `show`.'


class Plot(TypedDict, total=False):
    'Keywords of `plot`.'

    output: _Value | None
    'A file or folder for the result. Without one, the result stays in memory'
    figure: _Value | None
    'Of a sweep, only this figure of the paper'
    x: _Value | None
    'Of a sweep, the setting along the x axis, such as step_size'
    y: _Value | None
    'The result to draw against it, such as variance, tail_index or test_accuracy'
    log: Literal["x", "y", "xy"] | None
    'Which of those axes are logarithmic [one of: x, y, xy]'

class Doctor(TypedDict, total=False):
    'Keywords of `doctor`.'

    device: _Value | None
    'auto, cpu, cuda (every visible GPU) or cuda:N [default: auto]'

class Tune(TypedDict, total=False):
    'Keywords of `tune`.'

    net: _Value | list[Any] | None
    'A net as `train` takes it; may be repeated [default: cnn]'
    batch: _Value | list[Any] | None
    'The images in a step, noise batches included [default: 128]'
    seconds: _Value | None
    'The longest search for each net and batch; the next one goes on from there [default: 60]'
    table: _Value | None
    'Search for the fastest splits of sums instead, which changes the bits, and write them as a table for LANGEVIN_TILES'
    steps: _Value | None
    'The steps in each timing of a table [default: 64]'
    device: _Value | None
    'cuda or cuda:N [default: cuda]'

class Completions(TypedDict, total=False):
    'Keywords of `completions`.'

