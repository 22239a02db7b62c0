"""MRI file formats, through the command line."""

from pathlib import Path

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
import scipy.io
from PIL import Image
from samples import (
    apply_centered_fft,
    compute_magnitude,
    compute_rmse,
    make_kspace,
    make_line_mask,
    make_sensitivities,
)

from autoprior import InputError, mri_files
from autoprior.io.mri.reading import Hints, read_scan

FULL_KSPACE = make_kspace()
LINE_MASK = make_line_mask()
TRUTH = compute_magnitude(FULL_KSPACE)
ZERO_FILLED_ERROR = compute_rmse(compute_magnitude(FULL_KSPACE * LINE_MASK), TRUTH)
COILS_LAST = np.moveaxis(FULL_KSPACE, 0, -1)
PATIENT_ID = "patient-8c41"


def format_space(name, sizes, field_of_view):
    template = "<x>{}</x><y>{}</y><z>{}</z>"
    return f"""<{name}><matrixSize>{template.format(*sizes)}</matrixSize>
        <fieldOfView_mm>{template.format(*field_of_view)}</fieldOfView_mm></{name}>"""


def format_header(encoded_size, image_size, line_count, trajectory="cartesian", extra_xml=""):
    image_field = (96, 120, 5)
    encoded_field = np.multiply(image_field, encoded_size) / image_size
    return f"""<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
        <subjectInformation><patientID>{PATIENT_ID}</patientID></subjectInformation><encoding>
        {format_space("encodedSpace", encoded_size, encoded_field)}
        {format_space("reconSpace", image_size, image_field)}
        <trajectory>{trajectory}</trajectory><encodingLimits><kspace_encoding_step_1>
        <minimum>0</minimum><maximum>{line_count - 1}</maximum><center>{line_count // 2}</center>
        </kspace_encoding_step_1></encodingLimits>{extra_xml}</encoding></ismrmrdHeader>"""


def write_fastmri(name):
    with h5py.File(name, "w") as file:
        file["kspace"] = (FULL_KSPACE * LINE_MASK)[None]
        file["ismrmrd_header"] = format_header((48, 44, 1), (48, 44, 1), 44)
        file.attrs["patient_id"] = PATIENT_ID


def write_undersampled_ismrmrd():
    records = [
        (FULL_KSPACE[..., line], None, {"kspace_encode_step_1": line}, {})
        for line in np.flatnonzero(LINE_MASK).tolist()
    ]
    write_ismrmrd(format_header((48, 44, 1), (48, 44, 1), 44), records)


def write_bart(name, values):
    Path(f"{name}.hdr").write_text(
        f"# Dimensions\n{' '.join(map(str, values.shape))} \n# Command\nfft 3 a b\n"
    )
    np.complex64(values).T.tofile(f"{name}.cfl")


def write_ismrmrd(xml, records):
    """Write with the reference library. A record is (samples, flag, counters, other fields)."""
    with ismrmrd.Dataset("in.h5") as dataset:
        dataset.write_xml_header(xml)
        for samples, flag, counters, fields in records:
            record = ismrmrd.Acquisition.from_array(np.complex64(samples), **fields)
            for name, value in counters.items():
                setattr(record.idx, name, value)
            if flag:
                record.set_flag(flag)
            dataset.append_acquisition(record)


def save_matlab_73(name, values):
    with h5py.File(name, "w", userblock_size=512) as file:
        file["raw"] = np.rec.fromarrays([values.real.T, values.imag.T], names="real,imag")
        file["settings"] = np.ones((1, 9))


ARRAY_WRITERS = {
    "in.npy": lambda name: np.save(name, FULL_KSPACE),
    "last.npy": lambda name: np.save(name, np.asfortranarray(COILS_LAST).astype(">c16")),
    "images.npy": lambda name: np.save(name, apply_centered_fft(np.fft.ifftn, FULL_KSPACE)),
    "in.mat": lambda name: scipy.io.savemat(
        name, {"k": COILS_LAST, "note": "x", "mask": LINE_MASK}
    ),
    "first.MAT": lambda name: scipy.io.savemat(name, {"k": FULL_KSPACE}, appendmat=False),
    "v73.mat": lambda name: save_matlab_73(name, COILS_LAST[:, :, None]),
    "a.cfl": lambda name: write_bart("a", COILS_LAST[None]),
    "b.hdr": lambda name: write_bart("b", COILS_LAST[:, :, None].reshape(48, 44, 1, 4, *[1] * 12)),
}


@pytest.mark.parametrize("name", ARRAY_WRITERS)
def test_each_array_format_gives_the_same_image(cli, name):
    ARRAY_WRITERS[name](name)
    cli("mri", name, "-o out.npy")
    assert np.load("out.npy").shape == TRUTH.shape
    assert compute_rmse(np.load("out.npy"), TRUTH) < 1e-6


def test_bart_slices_and_volumes_are_read_and_size_checked(cli):
    write_bart("in", np.stack([COILS_LAST, 2 * COILS_LAST], -1).reshape(48, 44, 1, 4, *[1] * 9, 2))
    cli("mri in.cfl -o out.npy")
    assert compute_rmse(np.load("out.npy"), [TRUTH, 2 * TRUTH]) < 1e-6
    write_bart(
        "in", apply_centered_fft(np.fft.fftn, np.multiply.outer([1, 2, 3], COILS_LAST), (0,))
    )
    cli("mri in.cfl -o out.npy")
    assert compute_rmse(np.load("out.npy"), np.multiply.outer([1, 2, 3], TRUTH)) < 1e-6
    Path("in.cfl").write_bytes(b"short")
    assert "size is not that" in cli("mri in.cfl -o x.npy", fails=True)
    Path("in.hdr").write_text("# Dimensions\n9999 9999 9999\n")
    assert "limit" in cli("mri in.cfl -o x.npy", fails=True)


def test_ambiguous_input_error_names_the_option(cli):
    scipy.io.savemat(
        "in.mat", {"k": COILS_LAST, "maps": np.moveaxis(make_sensitivities(4, (48, 44)), 0, -1)}
    )
    assert "k, maps; say which with --variable" in cli("mri in.mat -o out.npy", fails=True)
    assert "no array 'K'" in cli("mri in.mat -o out.npy --variable K", fails=True)
    np.save("lines.npy", np.arange(44) % 2 == 0)
    options = "--sampled lines.npy --maps in.mat:maps --effort quick --reference in.mat"
    assert "VIF" in cli("mri in.mat -o out.npy --variable k", options)
    assert compute_rmse(np.load("out.npy"), TRUTH) < 0.02
    scipy.io.savemat("in.mat", {"k": np.stack([COILS_LAST, 2 * COILS_LAST], -1)})
    assert "--axes" in cli("mri in.mat -o out.npy", fails=True)
    for invalid_axes in ("rpc", "rpcc", "rpcx", "sscr"):
        assert "--axes must" in cli("mri in.mat -o out.npy --axes", invalid_axes, fails=True)
    cli("mri in.mat -o out.npy --axes rpcs")
    assert compute_rmse(np.load("out.npy"), [TRUTH, 2 * TRUTH]) < 1e-6
    assert "cannot hold 2 slices" in cli("mri in.mat -o out.png --axes rpcs", fails=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (TRUTH, "complex"),
        (np.fft.ifftshift(FULL_KSPACE, (1, 2)), "fftshift"),
        (FULL_KSPACE[0, 0], "axes"),
        (0 * FULL_KSPACE, "nothing was measured"),
    ],
)
def test_arrays_that_are_not_centred_kspace_are_refused(cli, values, message):
    np.save("in.npy", values)
    assert message in cli("mri in.npy -o out.npy", fails=True)


@pytest.mark.parametrize("name", ["in.h5", "in.mat", "in.npy", "in.cfl", "in.npz", "in.dat"])
@pytest.mark.parametrize("content", [b"", b"MATLAB 5.0 not really" * 20])
def test_corrupt_file_error_names_the_file(cli, name, content):
    Path(name).write_bytes(content)
    assert "in." in cli("mri", name, "-o out.npy", fails=True)


SCAN_WRITERS = {
    **{name: ARRAY_WRITERS[name] for name in ("in.npy", "in.mat", "v73.mat", "a.cfl")},
    "zip.mat": lambda name: scipy.io.savemat(name, {"k": COILS_LAST}, do_compression=True),
    "fastmri.h5": write_fastmri,
    "in.h5": lambda _: write_undersampled_ismrmrd(),
}


def truncate_file(name, fraction):
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(fraction * len(content))])


@pytest.mark.parametrize("name", SCAN_WRITERS)
def test_truncated_scan_is_refused(cli, name):
    SCAN_WRITERS[name](name)
    for fraction in (0.999, 0.5, 0.1, 0.02):
        truncate_file(name, fraction)
        assert f"{name} cannot be read" in cli("mri", name, "-o out.npy", fails=True)


@pytest.mark.parametrize("name", ["reference.nii", "reference.nii.gz", "reference.h5"])
def test_truncated_reference_is_refused(cli, name):
    np.save("in.npy", FULL_KSPACE)
    cli("mri in.npy -o", name)
    for fraction in (0.99, 0.5, 0.05):
        truncate_file(name, fraction)
        assert f"{name} cannot be read" in cli("mri in.npy -o x.npy --reference", name, fails=True)


@pytest.mark.parametrize("partition_count", [0, 1])
def test_oversized_ismrmrd_matrix_names_the_quantity_and_limit(cli, partition_count):
    xml = format_header((60_000, 60_000, partition_count), (48, 44, 1), 44)
    write_ismrmrd(xml, [(FULL_KSPACE[..., 0], None, {}, {})])
    message = cli("mri in.h5 -o out.npy", fails=True)
    assert "14,400,000,000 complex samples" in message
    assert "536,870,912" in message


@pytest.mark.parametrize("write_input", [write_fastmri, SCAN_WRITERS["in.h5"]])
def test_patient_id_reaches_no_output(cli, write_input):
    write_input("in.h5")
    options = "--prior smoothness --report report.html --save-recipe r.json --study study"
    messages = cli("mri in.h5 -o out.h5", options)
    for name in ("out.nii", "out.png", "out.npy"):
        messages += cli("mri in.h5 --recipe r.json -o", name)
    assert PATIENT_ID not in messages
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert [path.name for path in files if PATIENT_ID.encode() in path.read_bytes()] == ["in.h5"]
    with h5py.File("out.h5") as file:
        assert list(file) == ["reconstruction"]
        assert not file.attrs


@pytest.mark.parametrize("coils", [4, 1])
def test_fastmri_output_is_cropped_and_keeps_voxel_size(cli, coils):
    full = np.pad(make_kspace(coils, (64, 44)), [(0, 0), (0, 0), (3, 3)]) * 1e-6
    full = np.stack([full, 2 * full])
    truth = compute_magnitude(full)[:, 8:56, 4:46]
    mask = np.pad(LINE_MASK, 3, constant_values=True)
    with h5py.File("in.h5", "w") as file:
        file["kspace"] = (full * mask).squeeze()
        file["reconstruction_rss"] = truth
        file["mask"] = mask
        file["ismrmrd_header"] = format_header((64, 50, 1), (48, 42, 1), 44)
        file.attrs["patient_id"] = PATIENT_ID
    scan = read_scan(Path("in.h5"))
    assert scan.find_acquisition_region(scan.find_sampling_mask(0)).sum() == 64 * 44
    messages = cli("mri in.h5 -o out.h5 --effort quick --reference in.h5 --save-recipe r.json")
    with h5py.File("out.h5") as file:
        image_stack = file["reconstruction"][()]
    assert compute_rmse(image_stack, truth) < compute_rmse(
        compute_magnitude(full * mask)[:, 8:56, 4:46], truth
    )
    assert (
        f"PSNR {20 * np.log10(truth.max() / compute_rmse(image_stack, truth)):.4g}, SSIM"
        in messages
    )
    assert PATIENT_ID not in messages
    assert PATIENT_ID.encode() not in Path("out.h5").read_bytes()
    for name in ("out.nii", "out.nii.gz"):
        cli("mri in.h5 --recipe r.json -o", name)
        nifti = nibabel.load(name)
        assert np.array_equal(np.moveaxis(nifti.get_fdata(), -1, 0), image_stack)
        assert nifti.header.get_zooms() == pytest.approx((2, 120 / 42, 5))
    assert "PSNR 300" in cli("mri in.h5 --recipe r.json -o out.npy --reference out.nii.gz")


def test_ismrmrd_readouts_are_gridded_by_their_indices(cli):
    non_imaging_flags = [ismrmrd.ACQ_IS_NOISE_MEASUREMENT, ismrmrd.ACQ_IS_NAVIGATION_DATA]
    non_imaging_flags += [ismrmrd.ACQ_IS_PHASECORR_DATA, ismrmrd.ACQ_IS_DUMMYSCAN_DATA]
    records = [
        (np.full((4, 7), 99), flag, {"kspace_encode_step_1": 22}, {}) for flag in non_imaging_flags
    ]
    for line in np.random.default_rng(0).permutation(44).tolist():
        for index, size in [(1, 1), (0, 1), (1, 3)]:  # The second slice has two averages.
            counters = {"kspace_encode_step_1": line, "slice": index, "average": size // 3}
            fields = {"center_sample": 20, "discard_pre": 1}
            records.append((size * FULL_KSPACE[:, 4:, line], None, counters, fields))
    write_ismrmrd(format_header((48, 50, 1), (48, 50, 1), 44), records)
    cli("mri in.h5 -o out.npy")
    truth = compute_magnitude(np.pad(FULL_KSPACE[:, 5:], [(0, 0), (5, 0), (3, 3)]))
    assert compute_rmse(np.load("out.npy"), [truth, 2 * truth]) < 1e-6


def test_ismrmrd_volumes_become_slices(cli):
    volume = apply_centered_fft(
        np.fft.fftn, np.multiply.outer([1, 2], COILS_LAST[18:30, 17:27]), (0,)
    )
    counters = (
        {"kspace_encode_step_1": y, "kspace_encode_step_2": z} for y, z in np.ndindex(12, 10)
    )
    records = [(volume[:, *indices.values()].T, None, indices, {}) for indices in counters]
    write_ismrmrd(format_header((2, 12, 10), (2, 12, 10), 12), records)
    cli("mri in.h5 -o out.npy")
    assert (
        compute_rmse(
            np.load("out.npy"),
            np.multiply.outer([1, 2], compute_magnitude(FULL_KSPACE[:, 18:30, 17:27])),
        )
        < 1e-6
    )


def test_separate_calibration_scan_is_used_for_maps_only(cli):
    flags = {None: (range(0, 44, 2), 1), ismrmrd.ACQ_IS_PARALLEL_CALIBRATION: (range(14, 30), 9j)}
    records = [
        (size * FULL_KSPACE[..., line], flag, {"kspace_encode_step_1": line}, {})
        for flag, (line_indices, size) in flags.items()
        for line in line_indices
    ]
    mode = "<parallelImaging><calibrationMode>separate</calibrationMode></parallelImaging>"
    write_ismrmrd(format_header((48, 44, 1), (48, 44, 1), 44, extra_xml=mode), records)
    cli("mri in.h5 -o out.npy --effort quick")
    assert compute_rmse(np.load("out.npy"), TRUTH) < 0.02


def test_non_cartesian_trajectory_is_refused_by_name(cli):
    write_ismrmrd(
        format_header((48, 44, 1), (48, 44, 1), 44, "radial"), [(FULL_KSPACE[..., 0], None, {}, {})]
    )
    assert "radial" in cli("mri in.h5 -o out.npy", fails=True)


def test_degraded_scan_is_reconstructed_by_a_tuned_recipe(cli):
    np.save("full.npy", FULL_KSPACE)
    cli("tune full.npy --task mri:2:0.2 --effort quick -o r.json")
    for command, name in [("mri", "y.npy"), ("mri", "y.npz"), ("recover", "y.npz")]:
        cli("degrade full.npy --task mri-equispaced:2:0.2 -o", name)
        assert "sampled: 50.0%" in cli(command, name, "--recipe r.json -o out.png")
        with Image.open("out.png") as image:
            pixels = np.asarray(image) / 65535 * float(image.info["white"])
        assert compute_rmse(pixels, TRUTH) < 0.3 * ZERO_FILLED_ERROR
    assert "not fully sampled" in cli("mri y.npy -o x.npy --reference y.npz", fails=True)


def test_mri_files_accepts_strings_and_returns_metrics(tmp_path):
    np.save(tmp_path / "in.npy", FULL_KSPACE)
    scipy.io.savemat(tmp_path / "extra.mat", {"mask": LINE_MASK, "full": COILS_LAST})
    (result,) = mri_files(
        f"{tmp_path}/in.npy",
        f"{tmp_path}/out.npy",
        sampled=f"{tmp_path}/extra.mat:mask",
        reference=f"{tmp_path}/extra.mat:full",
        prior="smoothness",
    )
    assert (
        compute_rmse(np.load(tmp_path / "out.npy"), compute_magnitude(FULL_KSPACE * LINE_MASK))
        < 1e-6
    )
    assert result.metrics["PSNR"] == pytest.approx(20 * np.log10(TRUTH.max() / ZERO_FILLED_ERROR))
    with pytest.raises(InputError, match="domain must be 'kspace' or 'image', got 'fourier'"):
        mri_files(tmp_path / "in.npy", tmp_path / "other.npy", domain="fourier")


def test_named_variable_file_is_not_overwritten(cli):
    np.save("in.npy", FULL_KSPACE)
    with h5py.File("mask.h5", "w") as file:
        file["lines"] = LINE_MASK
    assert "is an input" in cli("mri in.npy --sampled mask.h5:lines -o mask.h5", fails=True)


def test_real_scans_have_the_expected_shape_and_sampling(shared):
    expected = {
        "brain_8ch_bart.cfl": ((8, 230, 180), 1),
        "brain_16ch_v73.mat": ((16, 96, 96), 1),
        "brain_alias_8ch.mat": ((8, 320, 256), 168 / 256),
        "head_8ch_coil_images.mat": ((8, 256, 256), 1),
        "head_sagittal_1ch.mat": ((1, 256, 256), 1),
        "brain_8ch_undersampled.npy": ((8, 230, 180), 0.124),
        "SIMULATED_ismrmrd_grappa2.h5": ((4, 256, 256), 142 / 256),
        "MPRAGE_multi_channel.mat": ((4, 256, 256), 1),
    }
    for name, (shape, fraction) in expected.items():
        scan = read_scan(shared / "data" / "mri" / name, Hints("kData" if "MPR" in name else None))
        assert scan.kspace.shape == (1, *shape)
        assert scan.is_fully_sampled(scan.find_sampling_mask(0)) == (fraction > 0.6)
        assert scan.find_sampling_mask(0).mean() == pytest.approx(fraction, abs=1e-3)
        peak = np.unravel_index(np.abs(scan.kspace[0]).sum(0).argmax(), shape[1:])
        assert np.abs(np.subtract(peak, np.divide(shape[1:], 2))).max() <= 3
    with pytest.raises(InputError, match="--variable"):
        read_scan(shared / "data" / "mri" / name)
