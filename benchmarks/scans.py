"""The shared MRI scans, with other sampling masks than the yardstick's."""

from common import DATA_DIRECTORY

from autoprior.io.mri.reading import Hints, read_sampling_mask, read_scan
from autoprior.simulation.tasks import Task

MRI_DIRECTORY = DATA_DIRECTORY / "mri"
FILE_NAMES = {
    "brain8": "brain_8ch_bart.cfl",
    "brain16": "brain_16ch_v73.mat",
    "head8": "head_8ch_coil_images.mat",
    "mprage": "MPRAGE_multi_channel.mat",
    "fold-over": "brain_alias_8ch.mat",
    "one coil": "head_sagittal_1ch.mat",
}
KSPACE_VARIABLES = {"mprage": "kData"}


def load_scan(name):
    """Return a fully sampled scan."""
    return read_scan(MRI_DIRECTORY / FILE_NAMES[name], Hints(KSPACE_VARIABLES.get(name)))


def load_undersampled_scan(name, task, seed=5):
    """Return a scan undersampled by a task or a mask of the MPRAGE file, and its true image."""
    scan = load_scan(name)
    if task.startswith("kMask"):
        mask = read_sampling_mask(MRI_DIRECTORY / f"{FILE_NAMES['mprage']}:{task}")
        undersampled_scan = scan.apply_mask(mask)
    else:
        undersampled_scan = Task.parse(task).undersample_scan(scan, 0, seed)
    return undersampled_scan, scan.reconstruct_zero_filled(0)
