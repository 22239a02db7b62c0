"""autoprior as a deepinv reconstructor."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np
from torch import Tensor

from ..api.solving import solve_many
from ..errors import InputError, require_extra
from ..runtime.settings import Options
from ..selection.recipe import Recipe
from .deepinv_physics import adapt_batch

with require_extra("deepinv"):
    import deepinv


class Reconstructor(deepinv.models.Reconstructor):
    """A deepinv model that needs no training: ``model(y, physics)`` calls `solve_many`.

    Parameters
    ----------
    recipe : Recipe or path, optional
        The priors to fit. By default they are selected once for each batch.
    **options
        The options of `autoprior.solve`.
    """

    def __init__(
        self, recipe: Recipe | str | Path | None = None, **options: Unpack[Options]
    ) -> None:
        super().__init__()
        self.recipe = recipe
        self.options = options

    def forward(self, y: Tensor, physics: Any, **_: Any) -> Tensor:
        """Reconstruct a batch.

        Parameters
        ----------
        y : Tensor of shape (batch, ...)
            The measurements.
        physics : deepinv.physics.LinearPhysics
            Its masks, kernels and noise levels may be shared or given per item.

        Returns
        -------
        Tensor
            The estimates, with the shape, type and device of ``physics.A_adjoint(y)``.

        Raises
        ------
        InputError
            If the physics or its noise model is not supported, or the signal is complex.
        """
        problems = adapt_batch(physics, y)
        template = physics.A_adjoint(y)
        if template.is_complex():
            raise InputError(
                f"the signal must be real, but {type(physics).__name__}.A_adjoint returns"
                f" {template.dtype}; autoprior.adapt(physics, y) assumes a real signal"
            )
        results = solve_many(problems, self.recipe, **self.options)
        x = np.reshape([result.x for result in results], (-1, *problems[0].operator.signal_shape))
        return template.new_tensor(x).movedim(-1, 1).reshape(template.shape)
