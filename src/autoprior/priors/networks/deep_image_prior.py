"""Deep Image Prior (Ulyanov, Vedaldi and Lempitsky)."""

from dataclasses import dataclass
from typing import ClassVar

from ...core import Hardware, Problem, Shape
from ...search import Axis, Space
from .base import NetworkPrior
from .network import Network


@dataclass(frozen=True, kw_only=True)
class DeepImagePrior(NetworkPrior):
    """An untrained U-Net on a fixed noise input.

    The defaults are the network that Sun, Zhao and Scarlett compare with. `NetworkPrior` describes
    the parameters of the fit.

    Parameters
    ----------
    channels : int
        Channels of each level.
    levels : int
        The number of downsamplings by 2. A small signal gets fewer.

    Raises
    ------
    InputError
        If `channels` or `levels` is less than 1.
    """

    name: ClassVar[str] = "dip"
    rank: ClassVar[int] = 9

    channels: int = 128
    levels: int = 5
    step_size: float = 0.005

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_minimums(channels=1, levels=1)

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the search space of depths and learning rates."""
        return Space(
            levels=Axis((3, 5), resolution=1),
            step_size=Axis((0.005, 0.02), resolution=5e-4, lowest=5e-4),
        )

    def build_network(
        self, shape: Shape, output_count: int, seed: int, hardware: Hardware, kspace: bool = False
    ) -> Network:
        """Return the U-Net, which runs in PyTorch on every device."""
        from .torch_unet import build_torch_unet  # PyTorch is slow to import.

        return build_torch_unet(shape, output_count, self.channels, self.levels, seed, hardware)
