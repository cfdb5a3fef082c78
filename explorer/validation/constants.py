"""The constants that training and collective tables fit: their priors, bounds and ties."""

from explorer.catalog.entries import Catalog
from explorer.validation.kind import Constant, Tie


def training_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    return [
        Constant((("software", name, "gemm_efficiency"),), 0.9, 0.1, 0.2, 1)
        for name in catalog.entries("software")
    ], []


def collective_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    return [Constant((("collective", "default", "launch_us"),), 6, 3, 1, 30)], []
