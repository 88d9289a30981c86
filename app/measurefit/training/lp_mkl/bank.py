"""From the kernels that a user names, or the default ones, to a bank over the encoded features."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from measurefit.arrays import Integers
from measurefit.encoding.encoder import Encoder
from measurefit.learn.mkl.kernels import Bank, Kernel, Points, View, depends_on_distance
from measurefit.learn.mkl.sample_statistics import Moments, median_squared_distance, median_variance, moments, view_of
from measurefit.learn.shards import Features
from measurefit.problems import InputError, Notice
from measurefit.specification.lp_mkl_params import OPTIONS, KernelSpec, LpMklParams

GAUSSIANS = {"rbf, wide": 0.25, "rbf": 1.0, "rbf, narrow": 4.0, "rbf, very narrow": 16.0}
"""Each γ, over the median squared distance."""
ADDITIVES = {"additive": 1.0, "additive, narrow": 16.0}
"""Each γ, over twice the median variance."""
DEFAULTS = {"degree": 3, "coef0": 1.0}
MAX_NUMBERS = 256
"""The default bank has no additive kernels past this: they cost an exponential for each number of each pair."""
LARGEST = 1e30
"""A kernel value or squared length that can still be summed in float32."""


@dataclass(frozen=True)
class NamedBank:
    bank: Bank
    specs: list[KernelSpec]
    """Of the bank's kernels, with their names and every number filled in."""
    warnings: list[Notice]


@dataclass
class ViewCache:
    """The views that kernels ask for, each made once, with the sample as it sees it."""

    encoder: Encoder
    sample: Features
    scale: bool
    views: list[View] = field(default_factory=list)
    points: list[Points] = field(default_factory=list)
    numbers: dict[tuple[bytes, bool, bool], int] = field(default_factory=dict)
    distances: dict[int, float] = field(default_factory=dict)

    def features(self, spec: KernelSpec) -> Integers:
        if spec.columns is None:
            return np.arange(self.sample.width)
        return np.unique(np.concatenate([self.encoder.features_of(name) for name in spec.columns])).astype(int)

    def number(self, spec: KernelSpec) -> int:
        # A Gaussian is the same about any origin, and float32 distances lose their digits far from it.
        additive, features = spec.type == "additive", self.features(spec)
        centred = self.scale or depends_on_distance(spec.type)
        key = (features.tobytes(), centred, additive)
        if key not in self.numbers:
            self.numbers[key] = len(self.views)
            self.views.append(view_of(features, self.sample, centred=centred, additive=additive))
            self.points.append(self.views[-1].points(self.sample))
        return self.numbers[key]

    def squared_distance(self, spec: KernelSpec) -> float:
        """The usual one between two rows, or along one feature for an additive kernel."""
        if (view := self.number(spec)) not in self.distances:
            points, additive = self.points[view], spec.type == "additive"
            self.distances[view] = 2 * median_variance(points) if additive else median_squared_distance(points)
        return self.distances[view]


def default_specs(encoder: Encoder) -> list[tuple[KernelSpec, float]]:
    """Each default kernel, with the multiple of its usual γ that it takes."""
    specs = [(KernelSpec(type="rbf", name=name), factor) for name, factor in GAUSSIANS.items()]
    specs.append((KernelSpec(type="linear", name="linear"), 1.0))
    numbers = encoder.dense_width
    if 0 < numbers <= MAX_NUMBERS:
        names = encoder.column_names
        columns = [names[place] for place in np.unique(encoder.feature_columns[:numbers])]
        named_columns = None if len(columns) == len(names) else columns
        specs += [
            (KernelSpec(type="additive", name=name, columns=named_columns), factor)
            for name, factor in ADDITIVES.items()
        ]
    return specs


def with_names(specs: list[KernelSpec]) -> list[KernelSpec]:
    """An unnamed kernel is called by its type, and by a number too where that is taken."""
    taken, result = {spec.name for spec in specs}, []
    for spec in specs:
        names = (spec.type if number == 1 else f"{spec.type} {number}" for number in range(1, len(specs) + 2))
        name = spec.name or next(name for name in names if name not in taken)
        taken.add(name)
        result.append(spec.model_copy(update={"name": name}))
    return result


def most_matrices(params: LpMklParams, encoder: Encoder) -> int:
    """A bound on the kernel matrices of the bank, before any row is read."""
    if params.kernels is None:
        return len(default_specs(encoder)) - len(GAUSSIANS) + 1
    return len(params.kernels)


@np.errstate(over="ignore", invalid="ignore")
def bank_of(params: LpMklParams, encoder: Encoder, sample: Features) -> NamedBank:
    """Kernels that can tell no rows apart are dropped, with a warning if the user named them."""
    views = ViewCache(encoder, sample, params.scale)
    wanted = default_specs(encoder) if params.kernels is None else [(spec, 1.0) for spec in with_names(params.kernels)]
    dropped: dict[str | None, str] = {}
    usable: list[tuple[KernelSpec, Kernel]] = []
    for spec, factor in wanted:
        if not len(views.features(spec)):
            dropped[spec.name] = "all of its columns were left out of the model"
            continue
        spec, view = with_defaults(spec, factor, views), views.number(spec)
        kernel = Kernel(spec.type, view, spec.gamma or 0.0, spec.degree or 1, spec.coef0 or 0.0)
        if overflows(kernel, views.points[view]):
            dropped[spec.name] = "its values are too large on these data (keep scale on, or lower gamma or degree)"
        else:
            usable.append((spec, kernel))

    found = moments(Bank(views.views, [kernel for _, kernel in usable]), views.points) if usable else []
    kept = []
    for (spec, kernel), measured in zip(usable, found, strict=True):
        if reason := degeneracy(kernel, measured):
            dropped[spec.name] = reason
        else:
            kept.append((spec, replace(kernel, scale=1 / measured.variance if params.normalize == "variance" else 1.0)))
    if not kept:
        name, reason = next(iter(dropped.items()))
        raise InputError(f"No kernel can be trained on these data. {name!r}, for one, cannot be used: {reason}.")

    used = sorted({kernel.view for _, kernel in kept})
    kernels = [replace(kernel, view=used.index(kernel.view)) for _, kernel in kept]
    warnings = [
        Notice(code="kernel_dropped", message=f"The kernel {name!r} was dropped: {reason}.")
        for name, reason in dropped.items()
        if params.kernels is not None
    ]
    return NamedBank(Bank([views.views[view] for view in used], kernels), [spec for spec, _ in kept], warnings)


def with_defaults(spec: KernelSpec, gamma_factor: float, views: ViewCache) -> KernelSpec:
    """The spec with every omitted number filled in."""
    if spec.gamma is None and spec.type != "linear":
        unit = views.squared_distance(spec) if depends_on_distance(spec.type) else len(views.features(spec))
        spec = spec.model_copy(update={"gamma": gamma_factor / unit if 1e-28 < unit < LARGEST else 0.0})
    unset = [option for option in OPTIONS[spec.type] if getattr(spec, option) is None]
    return spec.model_copy(update={option: DEFAULTS[option] for option in unset})


def overflows(kernel: Kernel, points: Points) -> bool:
    longest = float(points.squares.max())
    if kernel.kind == "poly" and longest < LARGEST:
        return kernel.degree * math.log(kernel.gamma * longest + kernel.coef0 + 1) > math.log(LARGEST)
    return not longest < LARGEST


def degeneracy(kernel: Kernel, measured: Moments) -> str | None:
    if not measured.variance > max(1e-6 * measured.diagonal, 1 / LARGEST):
        return "it is the same for every pair of rows (its columns are constant or need `scale`, or gamma is too small)"
    if depends_on_distance(kernel.kind) and measured.off_diagonal < 1e-14:
        return "it finds no row like any other (gamma is too large)"
    return None
