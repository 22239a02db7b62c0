"""Raw MRI: geometry, calibration, partial Fourier, phase and non-Cartesian data."""

from pathlib import Path

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
import torch
from samples import (
    apply_centered_fft,
    compute_magnitude,
    compute_rmse,
    make_kspace,
    make_line_mask,
    make_sensitivities,
)
from scipy.spatial.transform import Rotation

from autoprior import InputError, Member, Recipe, inspect, mri, mri_files
from autoprior.io.mri.reading import read_scan
from autoprior.kspace.calibration_source import CalibrationSource
from autoprior.kspace.sampling import build_line_mask
from autoprior.kspace.scan import Scan
from autoprior.kspace.trajectory import check_cartesian
from autoprior.priors.patches.prior import Patches

SHAPE = (48, 44)
FULL_KSPACE = make_kspace(6)
TRUTH = compute_magnitude(FULL_KSPACE)
SPACE = ((*SHAPE, 1), (96, 88, 5))
"""An encoding space: the matrix size, and the field of view in millimeters."""
RECIPE = Recipe(
    (Member(Patches(side=5, group=24, spacing=5, rounds=24, strength=0.35, radius=11), 24),)
)
CALIBRATION = ismrmrd.ACQ_IS_PARALLEL_CALIBRATION
AXIAL = np.eye(3)
OBLIQUE = Rotation.from_euler("xyz", [20, -35, 110], degrees=True).as_matrix()
LINE_INDICES = np.arange(SHAPE[1])


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def error_with_true_maps():
    """The error at 3x, where the origin of k-space is not sampled."""
    image = mri(
        FULL_KSPACE, LINE_INDICES % 3 == 0, maps=make_sensitivities(6, SHAPE), recipe=RECIPE
    )
    assert compute_rmse(image, TRUTH) < 0.03
    return compute_rmse(image, TRUTH)


def format_elements(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


def format_encoding(encoded=SPACE, recon=None, limits=None, mode=None, extra_xml=""):
    """Return an `encoding` element. `limits` is the (maximum, center) of the phase counter."""
    spaces = {}
    for name, space in {"encodedSpace": encoded, "reconSpace": recon or encoded}.items():
        matrix, field = (format_elements(x=x, y=y, z=z) for x, y, z in space)
        spaces[name] = format_elements(matrixSize=matrix, fieldOfView_mm=field)
    if limits:
        limit = format_elements(minimum=0, maximum=limits[0], center=limits[1])
        extra_xml += format_elements(encodingLimits=format_elements(kspace_encoding_step_1=limit))
    if mode:
        extra_xml += format_elements(parallelImaging=format_elements(calibrationMode=mode))
    return format_elements(encoding=format_elements(**spaces, trajectory="cartesian") + extra_xml)


def make_records(data, indices=None, *, flag=None, fields=None, directions=AXIAL, **counters):
    """Return a record for each phase line of `data`, (coils, readout, phase[, second phase])."""
    data = data if data.ndim == 4 else data[..., None]
    records = []
    for line, partition in np.ndindex(data.shape[2:]):
        if indices is not None and line not in indices:
            continue
        record = ismrmrd.Acquisition.from_array(np.complex64(data[:, :, line, partition]).copy())
        record.read_dir[:], record.phase_dir[:], record.slice_dir[:] = directions
        for name, value in (fields or {}).items():
            setattr(record, name, value)
        line_counters = {"kspace_encode_step_1": line, "kspace_encode_step_2": partition}
        for name, value in (line_counters | counters).items():
            setattr(record.idx, name, value)
        if flag:
            record.set_flag(flag)
        records.append(record)
    return records


def write_scan(encodings, records, name="in.h5", group="dataset"):
    with ismrmrd.File(name, "w") as file:
        file[group].acquisitions = records
    with ismrmrd.Dataset(name, group) as dataset:
        dataset.write_xml_header(f"<ismrmrdHeader>{encodings}</ismrmrdHeader>")
    return read_scan(Path(name))


def write_nifti(**options):
    mri_files("in.h5", "out.nii", **options)
    return nibabel.load("out.nii")


def make_blob_kspace(space, center, directions, blob_position):
    """Return one coil's k-space of a Gaussian with a std of 8 mm, at a position in LPS."""
    offsets = directions @ np.subtract(blob_position, center)
    profiles = [
        np.exp(-(((np.arange(size) - size // 2) * field / size - offset) ** 2) / 128)
        for size, field, offset in zip(*space, offsets, strict=True)
    ]
    return apply_centered_fft(np.fft.fftn, np.einsum("i,j,k->ijk", *profiles), (0, 1, 2))[None]


def assert_blob_matches(nifti, blob_position):
    """Assert the position, width and height of the blob of `make_blob_kspace`."""
    values = nifti.get_fdata()
    voxels = np.indices(values.shape).reshape(3, -1).T
    coordinates = nibabel.affines.apply_affine(nifti.affine, voxels) * [-1, -1, 1]
    weights = values.ravel() ** 2
    assert np.average(coordinates, 0, weights) == pytest.approx(blob_position, abs=0.1)
    assert np.cov(coordinates.T, aweights=weights, bias=True) == pytest.approx(
        32 * np.eye(3), abs=1
    )
    assert values.max() == pytest.approx(1, abs=0.15)
    assert nifti.get_qform() == pytest.approx(nifti.get_sform(), abs=1e-3)


@pytest.mark.parametrize(
    ("recon", "expected_shape"),
    [
        (((20, 15, 1), (80, 90, 4)), (20, 15)),
        (((40, 45, 1), (80, 90, 4)), (40, 45)),
        (((10, 9, 1), (80, 108, 4)), (20, 18)),
    ],
    ids=["oversampled", "interpolated", "coarser"],
)
def test_affine_locates_an_object_in_oblique_interleaved_slices(recon, expected_shape):
    encoded = ((40, 18, 1), (160, 108, 4))
    first_center = np.array([12.0, -30.0, 45.0])
    blob_position = first_center + np.array([7, -11, 21]) @ OBLIQUE
    records = []
    for counter, rank in enumerate([6, 4, 2, 0, 7, 5, 3, 1]):
        center = first_center + 6 * rank * OBLIQUE[2]
        data = make_blob_kspace(encoded, center, OBLIQUE, blob_position)
        fields = {"position": tuple(center)}
        records += make_records(data, fields=fields, directions=OBLIQUE, slice=counter)
    write_scan(format_encoding(encoded, recon), records)
    nifti = write_nifti()
    assert nifti.shape == (*expected_shape, 8)
    assert_blob_matches(nifti, blob_position)


@pytest.mark.parametrize("matrix", [(16, 13, 10), (24, 26, 20)])
def test_affine_locates_an_object_in_an_oversampled_volume(matrix):
    encoded = ((32, 14, 12), (160, 84, 72))
    center = (5.0, 20.0, -40.0)
    blob_position = center + np.array([9, -6, 4]) @ OBLIQUE
    data = make_blob_kspace(encoded, center, OBLIQUE, blob_position)
    records = make_records(data, fields={"position": center}, directions=OBLIQUE)
    write_scan(format_encoding(encoded, (matrix, (80, 78, 60))), records)
    nifti = write_nifti()
    assert nifti.shape == (*matrix[1:], matrix[0])
    assert_blob_matches(nifti, blob_position)


@pytest.mark.parametrize(
    ("heights", "last_directions", "reason"),
    [
        ((0, 5, 20), AXIAL, "not evenly spaced"),
        ((0, 0, 0), AXIAL, "not evenly spaced"),
        ((0, 5, 10), OBLIQUE, "not parallel"),
    ],
)
def test_irregular_slices_have_no_affine(heights, last_directions, reason):
    records = []
    for index, directions in enumerate([AXIAL, AXIAL, last_directions]):
        fields = {"position": (0, 0, heights[index])}
        records += make_records(FULL_KSPACE, fields=fields, directions=directions, slice=index)
    assert reason in write_scan(format_encoding(), records).describe_acquisition()[1]
    header = write_nifti().header
    assert header["sform_code"] == header["qform_code"] == 0


def test_absent_directions_give_no_affine():
    write_scan(format_encoding(), make_records(FULL_KSPACE, directions=0 * AXIAL))
    header = write_nifti().header
    assert header["sform_code"] == header["qform_code"] == 0
    assert header.get_zooms() == (2, 2, 5)


def test_repetitions_and_echoes_have_separate_axes():
    scales = np.arange(1, 13).reshape(2, 3, 2)
    records = []
    for (repetition, echo, index), scale in np.ndenumerate(scales):
        counters = {"repetition": repetition, "contrast": echo, "slice": index}
        fields = {"position": (0, 0, 5 * index)}
        records += make_records(scale * FULL_KSPACE[:1], fields=fields, **counters)
    scan = write_scan(format_encoding(), records)
    expected = np.multiply.outer(scales, compute_magnitude(FULL_KSPACE[:1]))
    assert "2 repetitions; 3 echoes" in scan.describe_acquisition()[1]
    assert mri(scan) == pytest.approx(expected, abs=1e-4)
    assert write_nifti().get_fdata() == pytest.approx(expected.transpose(3, 4, 2, 0, 1), abs=1e-4)
    for reference in ("out.nii", "in.h5"):
        (result,) = mri_files("in.h5", "out.h5", reference=reference)
        assert result.metrics["PSNR"] > 100


def test_mrd_file_is_read_from_a_directory_and_any_group():
    Path("scans").mkdir()
    write_scan(format_encoding(), make_records(FULL_KSPACE), "scans/a.mrd", group="dataset_2")
    mri_files("scans", "images")
    assert compute_rmse(np.load("images/a.npy"), TRUTH) < 1e-6


def test_inspect_describes_geometry_sampling_and_calibration():
    indices = np.flatnonzero(make_line_mask(step=2, central=12) & (LINE_INDICES >= 10))
    write_scan(format_encoding(), make_records(FULL_KSPACE, indices), "in.mrd")
    assert inspect("in.mrd").details == (
        "Slices: 1; coils: 6; grid: 48 by 44; sampled: 67.6%",
        "Geometry: images of 48 by 44; voxels of 2 by 2 by 5 mm; row, column and slice indices"
        " increase toward left, posterior, superior",
        "Sampling: Cartesian; partial Fourier (79%) along the phase axis",
        "Calibration: the center of k-space; fully sampled central lines: 13",
    )


@pytest.mark.parametrize(("line_count", "expected_shape"), [(20, (20, 20)), (30, (24, 24))])
def test_fastmri_crop_is_square_where_kspace_is_narrow(line_count, expected_shape):
    data = make_kspace(2, (48, line_count))
    encoding = format_encoding(
        ((48, line_count, 1), (96, 2 * line_count, 5)), ((24, 24, 1), (48, 48, 5))
    )
    with h5py.File("in.h5", "w") as file:
        file["kspace"] = data[None]
        file["ismrmrd_header"] = f"<ismrmrdHeader>{encoding}</ismrmrdHeader>"
    top, left = np.subtract(data.shape[1:], expected_shape) // 2
    nifti = write_nifti()
    assert (
        compute_rmse(
            nifti.get_fdata()[..., 0], compute_magnitude(data)[top:-top, left : line_count - left]
        )
        < 1e-6
    )
    assert nifti.header.get_zooms() == (2, 2, 5)


@pytest.mark.parametrize(
    ("mode", "first_line", "space_index"),
    [("separate", 12, 0), ("separate", 0, 0), (None, 12, 0), ("separate", 0, 1)],
)
def test_separate_calibration_serves_each_echo(mode, first_line, space_index, error_with_true_maps):
    reference = np.pad(5j * FULL_KSPACE[:, 8:40, 12:32], [(0, 0), (0, 0), (first_line, 0)])
    fields = {"center_sample": 16, "encoding_space_ref": space_index}
    records = make_records(reference, range(first_line, 44), flag=CALIBRATION, fields=fields)
    for echo in range(2):
        records += make_records(FULL_KSPACE / (1 + echo), range(0, 44, 3), contrast=echo)
    encodings = format_encoding(mode=mode) + format_encoding(((32, 20, 1), SPACE[1]))
    images = mri(write_scan(encodings, records), recipe=RECIPE)
    assert compute_rmse(images[0], TRUTH) < 1.1 * error_with_true_maps
    assert compute_rmse(2 * images[1], TRUTH) < 1.1 * error_with_true_maps


@pytest.mark.parametrize(
    ("first_lines", "second_lines", "expected_source"),
    [
        (range(0, 44, 2), range(1, 44, 2), CalibrationSource.POOLED_FRAMES),
        (
            np.flatnonzero(make_line_mask(central=14)),
            range(0, 44, 2),
            CalibrationSource.OTHER_FRAME,
        ),
        (
            range(44),
            np.flatnonzero(make_line_mask(step=2, central=14)),
            CalibrationSource.AUTOCALIBRATION,
        ),
    ],
)
def test_frame_is_calibrated_by_others_only_without_a_center(
    first_lines, second_lines, expected_source
):
    records = make_records(FULL_KSPACE, first_lines)
    records += make_records(FULL_KSPACE, second_lines, repetition=1)
    scan = write_scan(format_encoding(), records)
    assert scan.calibrations[1].source == expected_source
    assert compute_rmse(mri(scan, recipe=RECIPE)[1], TRUTH) < 0.015


def test_slice_is_not_calibrated_by_another_slice():
    records = make_records(FULL_KSPACE) + make_records(FULL_KSPACE, range(0, 44, 2), slice=1)
    with pytest.raises(InputError, match="slice 1 cannot be calibrated"):
        mri(write_scan(format_encoding(), records))


@pytest.mark.parametrize("mode", ["embedded", None])
def test_embedded_calibration_lines_enter_the_image(mode):
    records = make_records(FULL_KSPACE, range(0, 44, 2))
    records += make_records(FULL_KSPACE, range(15, 30, 2), flag=CALIBRATION)
    scan = write_scan(format_encoding(mode=mode), records)
    assert scan.calibrations[0].source == CalibrationSource.AUTOCALIBRATION
    assert scan.sampling_masks[0][0].sum() == 30


@pytest.mark.parametrize(
    ("sampled", "reason"),
    [
        (LINE_INDICES % 2 == 0, "no two sampled lines are adjacent"),
        (np.indices(SHAPE).sum(0) % 2 == 0, "no two sampled lines are adjacent"),
        (LINE_INDICES % 3 != 1, "origin of k-space is not sampled"),
    ],
)
def test_scan_without_calibration_is_refused(sampled, reason):
    with pytest.raises(InputError, match=f"{reason}.*--maps"):
        mri(FULL_KSPACE, sampled)


def test_narrow_center_is_reconstructed_without_an_error_estimate():
    result = mri(
        FULL_KSPACE,
        (LINE_INDICES % 2 == 0) | (LINE_INDICES == 23),
        effort="quick",
        full_output=True,
    )
    assert compute_rmse(result.x, TRUTH) < 0.02
    assert result.expected_error is None
    assert "only 3 of the 5 lines" in result.error_note


def draw_noise(mixing, sample_shape, seed):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, len(mixing), *sample_shape))
    return np.tensordot(mixing, real + 1j * imaginary, 1)


def write_noisy_scan(clean, mixing, indices=None):
    noise_scan = draw_noise(mixing, (128, 2), seed=1)
    records = make_records(noise_scan, flag=ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
    records += make_records(clean + draw_noise(mixing, SHAPE, seed=2), indices)
    return write_scan(format_encoding(), records)


@pytest.mark.parametrize("indices", [None, np.flatnonzero(make_line_mask(step=2, central=14))])
@pytest.mark.parametrize("noise_pattern", [np.eye(6)[0], 0.5 * np.exp(2j * np.arange(6))])
def test_noise_scan_suppresses_noise_and_preserves_intensity(noise_pattern, indices):
    clean = make_kspace(6, noise=0)
    mixing = 0.004 * np.eye(6) + 0.06 * np.outer(noise_pattern, np.eye(6)[0])
    scan = write_noisy_scan(clean, mixing, indices)
    image = mri(scan, recipe=RECIPE)
    truth = compute_magnitude(clean)
    assert compute_rmse(image, truth) < 0.5 * compute_rmse(
        mri(scan.kspace[0], recipe=RECIPE), truth
    )
    assert np.median(image[truth > 0.3] / truth[truth > 0.3]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("std", [0, 0.01])
def test_white_or_empty_noise_scan_is_not_applied(std):
    assert write_noisy_scan(FULL_KSPACE, std * np.eye(6)).whitening is None


@pytest.mark.parametrize(
    "sampled",
    [
        LINE_INDICES >= 16,
        LINE_INDICES < 33,
        np.outer(np.arange(48) >= 14, LINE_INDICES >= 0),
        np.outer(np.arange(48) >= 10, LINE_INDICES < 35),
        (LINE_INDICES >= 11) & make_line_mask(step=2, central=12),
    ],
    ids=["5/8", "6/8", "asymmetric echo", "both axes", "undersampled"],
)
def test_partial_fourier_is_recovered(sampled):
    image = mri(FULL_KSPACE, sampled, recipe=RECIPE)
    assert compute_rmse(image, TRUTH) < 0.5 * compute_rmse(
        compute_magnitude(FULL_KSPACE * sampled), TRUTH
    )


@pytest.mark.parametrize(
    ("matrix_size", "limits", "first_counter"),
    [(44, (29, 8), 0), (30, (29, 8), 0), (44, (43, 22), 14), (44, None, 14)],
    ids=["stated", "matrix of acquired lines", "limits of whole matrix", "no limits"],
)
def test_partial_fourier_is_recovered_under_each_header(matrix_size, limits, first_counter):
    data = np.pad(FULL_KSPACE[..., 14:], [(0, 0), (0, 0), (first_counter, 0)])
    encoding = format_encoding(((48, matrix_size, 1), SPACE[1]), SPACE, limits)
    scan = write_scan(encoding, make_records(data, range(first_counter, 44)))
    assert "partial Fourier (70%) along the phase axis" in scan.describe_acquisition()[2]
    assert compute_rmse(mri(scan), TRUTH) < 0.4 * compute_rmse(
        compute_magnitude(FULL_KSPACE * (LINE_INDICES >= 14)), TRUTH
    )


def test_asymmetric_echo_of_a_volume_is_recovered():
    positions = np.arange(128)[:, None, None]
    amplitudes = 1 + np.random.default_rng(0).random((4, 2))
    image = (np.abs(positions - 60) < 20) * np.exp(0.02j * positions) * amplitudes
    data = apply_centered_fft(np.fft.fftn, image, (0, 1, 2))[None]
    encoding = format_encoding(((128, 4, 2), (256, 8, 4)), ((64, 4, 2), (128, 8, 4)))
    scan = write_scan(encoding, make_records(data[:, 40:], fields={"center_sample": 24}))
    truth = np.abs(image[32:96])
    zero_filled = [scan.reconstruct_zero_filled(index) for index in range(64)]
    assert compute_rmse(mri(scan), truth) < 0.4 * compute_rmse(np.array(zero_filled), truth)


@pytest.mark.parametrize("widths", [(10, 10), (11, 10), (0, 20), (20, 0)])
def test_zero_padding_is_not_partial_fourier(widths):
    padded = np.pad(FULL_KSPACE, [(0, 0), (0, 0), widths])
    assert "partial Fourier" not in Scan.from_data(padded).describe_acquisition()[2]
    assert compute_rmse(mri(padded), compute_magnitude(padded)) < 1e-6


def test_partial_fourier_within_zero_padding_fills_only_the_mirrored_lines():
    padding = [(0, 0), (0, 0), (12, 12)]
    full = np.pad(FULL_KSPACE, padding)
    partial = np.pad(FULL_KSPACE * (LINE_INDICES >= 14), padding)
    scan = Scan.from_data(partial)
    region = scan.find_recoverable_region(scan.sampling_masks[0])
    assert np.flatnonzero(region[0]).tolist() == list(range(13, 56))
    assert compute_rmse(mri(partial), compute_magnitude(full)) < 0.4 * compute_rmse(
        compute_magnitude(partial), compute_magnitude(full)
    )


@pytest.mark.parametrize("equispaced", [False, True])
def test_undersampling_is_not_partial_fourier(equispaced):
    data = make_kspace(1, (16, 180))
    for seed in range(50):
        scan = Scan.from_data(data * build_line_mask((16, 180), 4, 0.08, equispaced, seed))
        assert not scan.find_partial_fourier(scan.sampling_masks[0])


def test_partial_fourier_with_random_phase_is_no_worse_than_zero_filling():
    phase = np.exp(2j * np.pi * np.random.default_rng(0).random(SHAPE))
    full = apply_centered_fft(np.fft.fftn, apply_centered_fft(np.fft.ifftn, FULL_KSPACE) * phase)
    full[:, 24, 22] *= 10  # Marks the origin, since this k-space has no peak.
    partial = full * (LINE_INDICES >= 11)
    assert compute_rmse(mri(partial), compute_magnitude(full)) < 1.01 * compute_rmse(
        compute_magnitude(partial), compute_magnitude(full)
    )


def test_complex_image_of_one_coil_is_its_inverse_transform():
    image = mri(torch.tensor(FULL_KSPACE[0]), complex=True)
    assert image.dtype == torch.complex64
    assert np.abs(image.numpy() - apply_centered_fft(np.fft.ifftn, FULL_KSPACE[0])).max() < 1e-5


def test_complex_image_has_the_phase_relative_to_given_maps():
    maps = make_sensitivities(6, SHAPE)
    truth = TRUTH * np.exp(0.05j * np.arange(48))[:, None]
    data = apply_centered_fft(np.fft.fftn, maps * truth)
    image = mri(data, LINE_INDICES % 2, maps=maps, complex=True, recipe=RECIPE)
    assert compute_rmse(np.abs(image - truth)) < 0.01


def test_complex_echoes_preserve_their_phase_difference(cli):
    difference = np.linspace(-2, 2, 48)[:, None]
    second_echo = apply_centered_fft(
        np.fft.fftn, apply_centered_fft(np.fft.ifftn, FULL_KSPACE) * np.exp(1j * difference)
    )
    write_scan(format_encoding(), make_records(FULL_KSPACE) + make_records(second_echo, contrast=1))
    assert "2 echoes" in cli("mri in.h5 -o out.nii --complex --reference in.h5")
    first, second = np.moveaxis(np.asarray(nibabel.load("out.nii").dataobj)[:, :, 0], -1, 0)
    assert compute_rmse(np.abs(first), TRUTH) < 1e-6
    assert np.abs(second - first * np.exp(1j * difference)).max() < 1e-4
    assert "cannot hold" in cli("mri in.h5 -o out.png --complex", fails=True)


def sample_trajectory(shot_count, is_spiral):
    """Return the phantom's (coils, shots, samples) k-space on spokes or spiral interleaves."""
    radii = np.linspace(0, 0.5, 96) if is_spiral else np.linspace(-0.5, 0.5, 96, endpoint=False)
    angles = 1.94 * np.arange(shot_count)[:, None] + (30 * radii if is_spiral else 0)
    rows = np.exp(-2j * np.pi * np.multiply.outer(radii * np.cos(angles), np.arange(48) - 24))
    columns = np.exp(-2j * np.pi * np.multiply.outer(radii * np.sin(angles), np.arange(44) - 22))
    images = apply_centered_fft(np.fft.ifftn, FULL_KSPACE)
    return np.einsum("sni,cij,snj->csn", rows, images, columns, optimize=True)


@pytest.mark.parametrize("shot_count", [8, 300])
@pytest.mark.parametrize("name", ["radial", "spiral"])
def test_non_cartesian_array_is_refused_by_name(name, shot_count):
    shots = sample_trajectory(shot_count, is_spiral=name == "spiral")
    for data in (shots, shots.swapaxes(1, 2), shots[0]):
        np.save("in.npy", data)
        with pytest.raises(InputError, match=f"looks {name}"):
            mri_files("in.npy", "out.npy")
        with pytest.raises(InputError, match=f"looks {name}"):
            mri(data)


def test_cartesian_arrays_are_not_taken_for_spokes():
    noise = draw_noise(np.eye(2), SHAPE, seed=0)
    limb = 0.01 * noise + (np.abs(LINE_INDICES - 20) < 5)
    central_lines = [FULL_KSPACE * make_line_mask(step=44, central=count) for count in range(2, 24)]
    for data in (
        noise,
        limb,
        apply_centered_fft(np.fft.fftn, limb),
        np.ones((1, *SHAPE)),
        *central_lines,
    ):
        check_cartesian(data)


@pytest.mark.parametrize("slope", [0, 0.5])
def test_stored_trajectory_is_refused_only_if_it_is_oblique(slope):
    records = []
    for line, record in enumerate(make_records(FULL_KSPACE)):
        coordinates = np.stack([np.arange(48), line + slope * np.arange(48)], 1)
        records.append(ismrmrd.Acquisition.from_array(record.data, np.float32(coordinates)))
        records[-1].idx.kspace_encode_step_1 = line
    if slope:
        with pytest.raises(InputError, match="radial or spiral"):
            write_scan(format_encoding(), records)
    else:
        assert compute_rmse(mri(write_scan(format_encoding(), records)), TRUTH) < 1e-6


def test_multiband_scan_is_refused_by_name():
    multiband = format_elements(multiband=format_elements(multiband_factor=2))
    encoding = format_encoding(extra_xml=format_elements(parallelImaging=multiband))
    with pytest.raises(InputError, match="multiband_factor 2"):
        write_scan(encoding, make_records(FULL_KSPACE))
