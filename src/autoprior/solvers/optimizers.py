"""Adam and SOAP. Each updates one NumPy array or PyTorch tensor in place, on any device."""

import numpy as np
from array_api_compat import array_namespace

from ..core import Array
from ..kernels.adam import apply_adam_update

ADAM_EPSILON = 1e-8
"""Added to the root of the second moment. This is PyTorch's default."""


class Adam:
    """The Adam optimizer (Kingma and Ba, 2015), with PyTorch's defaults.

    A step subtracts ``learning_rate * m / (sqrt(v) + ADAM_EPSILON)``, where m and v are the
    bias-corrected moving averages of the gradient and of its square.

    Parameters
    ----------
    value : array
        The parameters. A NumPy array must be C-contiguous float32.
    betas : tuple of float
        Decay rates of the first and second moments.
    """

    def __init__(self, value: Array, betas: tuple[float, float] = (0.9, 0.999)) -> None:
        xp = array_namespace(value)
        self.value = value
        self.betas = betas
        self.step_count = 0
        self.first_moment = xp.zeros_like(value)
        self.second_moment = xp.zeros_like(value)

    def step(self, gradient: Array, learning_rate: float) -> None:
        """Update `value` in place, given a `gradient` of the same shape."""
        self.step_count += 1
        beta1, beta2 = self.betas
        # Both bias corrections are folded into the learning rate and epsilon.
        correction = (1 - beta2**self.step_count) ** 0.5
        corrected_rate = learning_rate * correction / (1 - beta1**self.step_count)
        epsilon = ADAM_EPSILON * correction
        if isinstance(gradient, np.ndarray):
            coefficients = np.array([1 - beta1, 1 - beta2, corrected_rate, epsilon], np.float32)
            arrays = (self.value, gradient, self.first_moment, self.second_moment)
            apply_adam_update(*(array.ravel() for array in arrays), coefficients)
        else:
            self.first_moment.lerp_(gradient, 1 - beta1)
            self.second_moment.lerp_(gradient * gradient, 1 - beta2)
            denominator = self.second_moment.sqrt().add_(epsilon)
            self.value.addcdiv_(self.first_moment, denominator, value=-corrected_rate)


class Soap:
    """SOAP (Vyas et al., 2024): Adam in the eigenbases of Shampoo's two preconditioner factors.

    The factors are moving averages of ``G @ G.T`` and ``G.T @ G``, for the gradient G. With their
    eigenvectors L and R, a step adds ``L @ adam_update(L.T @ G @ R) @ R.T``. The first step only
    initializes L and R.

    Parameters
    ----------
    value : array, shape (matrices, rows, columns)
        The parameters. Each matrix is preconditioned separately.
    """

    BETAS = (0.9, 0.95)
    """Decay rates of Adam's moments. The second is also that of the factors."""
    BASIS_UPDATE_INTERVAL = 10

    left_basis: Array
    right_basis: Array

    def __init__(self, value: Array) -> None:
        xp = array_namespace(value)
        self.value = value
        self.step_count = 0
        self.rotated_adam = Adam(xp.zeros_like(value), self.BETAS)
        self.left_factor = xp.zeros_like(value @ value.mT)
        self.right_factor = xp.zeros_like(value.mT @ value)

    def step(self, gradient: Array, learning_rate: float) -> None:
        """Update `value` in place, given a `gradient` of the same shape."""
        if self.step_count > 0:
            update = self.rotated_adam.value
            update[...] = 0
            self.rotated_adam.step(self.left_basis.mT @ gradient @ self.right_basis, learning_rate)
            self.value += self.left_basis @ update @ self.right_basis.mT
        decay = self.BETAS[1]
        # A copy keeps NumPy from using its symmetric product, which is slower at this size.
        scaled_transpose = gradient.mT * (1 - decay)
        self.left_factor = decay * self.left_factor + gradient @ scaled_transpose
        self.right_factor = decay * self.right_factor + scaled_transpose @ gradient
        if self.step_count == 0:
            self.left_basis = _compute_eigenbasis(self.left_factor)
            self.right_basis = _compute_eigenbasis(self.right_factor)
        elif self.step_count % self.BASIS_UPDATE_INTERVAL == 0:
            self._update_bases()
        self.step_count += 1

    def _update_bases(self) -> None:
        """Take one step of orthogonal iteration, and rotate the momentum into the new bases."""
        xp = array_namespace(self.value)
        momentum = self.left_basis @ self.rotated_adam.first_moment @ self.right_basis.mT
        self.left_basis = xp.linalg.qr(self.left_factor @ self.left_basis)[0]
        self.right_basis = xp.linalg.qr(self.right_factor @ self.right_basis)[0]
        self.rotated_adam.first_moment = self.left_basis.mT @ momentum @ self.right_basis


def _compute_eigenbasis(factor: Array) -> Array:
    """Return eigenvectors by descending eigenvalue, the order that orthogonal iteration keeps."""
    xp = array_namespace(factor)
    return xp.linalg.eigh(-factor)[1]
