"""TIFF files keep their colour interpretation, storage, and GeoTIFF, ImageJ and OME metadata."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from file_helpers import GRAY, HOLE, MASK, RGB, list_dropped, render_image, rewrite_file
from PIL import Image, ImageOps

from autoprior import InputError, Recipe, inpaint_files
from autoprior.io.signals import read_mask, read_source

pytestmark = pytest.mark.usefixtures("cli")  # For its empty working directory.
STACK = np.uint16([[GRAY + 100 * channel + time for channel in range(2)] for time in range(3)])


def read_tag(name, code):
    with tifffile.TiffFile(name) as file:
        return file.pages.first.tags.valueof(code)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (RGB, {"compression": "lzw", "predictor": True}),
        (RGB, {"compression": "webp", "compressionargs": {"lossless": True}}),
        (RGB, {"compression": "jpeg2000"}),
        (RGB, {"compression": "jpegxl"}),
        (RGB, {"photometric": "ycbcr", "subsampling": (1, 1)}),
        (RGB, {"photometric": "cielab", "byteorder": ">"}),
        (RGB, {"photometric": "minisblack", "planarconfig": "contig"}),
        (RGB, {"photometric": "rgb", "metadata": {"axes": "YXC"}}),
        (RGB[..., :2], {"metadata": {"axes": "YXC"}}),
        (np.dstack([RGB, GRAY, GRAY]), {"photometric": "rgb", "extrasamples": [2, 0]}),
        (np.float32(GRAY), {"compression": "zstd", "predictor": True, "tile": (16, 16)}),
        (np.int16(GRAY) - 99, {"compression": "lerc", "bigtiff": True}),
        (np.uint16(GRAY) * 16, {"bitspersample": 12}),
        (MASK, {"photometric": "miniswhite", "compression": "packbits"}),
        (STACK, {"photometric": "minisblack", "compression": "zlib", "metadata": {"a": 1}}),
    ],
)
def test_samples_and_storage_are_kept(data, options):
    tifffile.imwrite("in.tif", data, **options)
    assert not list_dropped(rewrite_file("in.tif", "out.tif"))
    with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile("out.tif") as output:
        assert np.array_equal(output.asarray(), original.asarray())
        assert output.pages.first.hash == original.pages.first.hash
        assert output.shaped_metadata == original.shaped_metadata


def test_jpeg_compression_is_kept():
    tifffile.imwrite("in.tif", RGB, compression="jpeg")
    rewrite_file("in.tif", "out.tif")
    assert read_tag("out.tif", "Compression") == tifffile.COMPRESSION.JPEG
    assert np.abs(render_image("out.tif", "RGB") - RGB).mean() < 2


def test_fax_compression_is_named_as_dropped():
    Image.fromarray(MASK).save("in.tif", compression="group4")
    assert list_dropped(rewrite_file("in.tif", "out.tif")) == ["CCITTFAX4 compression"]
    assert np.array_equal(render_image("out.tif"), render_image("in.tif"))


def test_rational_and_text_tags_are_copied():
    white_point = (3127, 10000, 3290, 10000)
    tags = [(318, "2I", 2, white_point), (33432, "s", 0, "Owner"), (65000, "B", 3, b"abc")]
    tifffile.imwrite("in.tif", RGB, extratags=tags, description="Notes", metadata=None)
    assert list_dropped(rewrite_file("in.tif", "out.tif")) == ["TIFF tag 65000"]
    copied = [read_tag("out.tif", code) for code in (318, 33432, 270)]
    assert copied == [white_point, "Owner", "Notes"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_and_kept(orientation):
    tifffile.imwrite("in.tif", RGB, extratags=[(274, "H", 1, orientation)])
    with Image.open("in.tif") as image:
        assert np.array_equal(read_source(Path("in.tif")).frames[0], ImageOps.exif_transpose(image))
    rewrite_file("in.tif", "out.tif")
    assert np.array_equal(tifffile.imread("out.tif"), RGB)
    assert (read_tag("out.tif", 274) or 1) == orientation


def test_lab_channels_are_continuous_through_neutral():
    ramp = np.int8(np.linspace(-20, 19, 40)).view(np.uint8)
    tifffile.imwrite("in.tif", np.dstack([GRAY, 0 * GRAY + ramp, GRAY]), photometric="cielab")
    assert np.array_equal(read_source(Path("in.tif")).frames[0][0, :, 1], np.arange(108, 148))
    with pytest.raises(InputError, match="cannot hold Lab"):
        rewrite_file("in.tif", "out.png")


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_min_is_white_mask_is_bright_where_it_stores_zero(dtype):
    tifffile.imwrite("mask.tif", np.where(MASK, 0, 255).astype(dtype), photometric="miniswhite")
    assert np.array_equal(read_mask(Path("mask.tif"))[..., 0] > 0, MASK)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_min_is_white_image_is_displayed_the_same(suffix):
    tifffile.imwrite("in.tif", 255 - GRAY, photometric="miniswhite")
    rewrite_file("in.tif", f"out.{suffix}")
    assert np.array_equal(render_image(f"out.{suffix}", "L"), GRAY)


def test_associated_alpha_is_divided_out_and_multiplied_back():
    alpha = GRAY[..., None]
    stored = np.uint8(np.dstack([np.rint(RGB * (alpha / 255)), alpha]))
    stored[0, 0, :3] = 255  # Brighter than its alpha, which straight colour cannot express.
    tifffile.imwrite("in.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    rewrite_file("in.tif", "out.png")
    assert np.abs(render_image("out.png")[1:, :, :3] - RGB[1:]).max() <= 2
    rewrite_file("in.tif", "out.tif", hole_value=255)
    stored[HOLE] = alpha[HOLE]
    assert np.array_equal(tifffile.imread("out.tif"), stored)
    assert read_tag("out.tif", "ExtraSamples") == (1,)


def test_palette_with_alpha_channel_is_kept():
    image = Image.fromarray(RGB).quantize(32).convert("PA")
    image.putalpha(Image.fromarray(GRAY))
    image.save("in.tif")
    for name in ("out.tif", "out.png"):
        rewrite_file("in.tif", name)
        assert np.array_equal(render_image(name), render_image("in.tif"))
    assert read_tag("out.tif", "PhotometricInterpretation") == tifffile.PHOTOMETRIC.PALETTE


@pytest.mark.parametrize(("raster_type", "shift"), [(1, 0), (2, 0.5)], ids=["area", "point"])
def test_upscaled_geotiff_covers_the_same_ground(raster_type, shift):
    matrix = (30, 0, 0, 5000, 0, -30, 0, 9000, 0, 0, 0, 0, 0, 0, 0, 1)
    tags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (4, 0, 0, 5120, 9000, 0)),
        (34264, "d", 16, matrix),
        (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster_type)),
    ]
    tifffile.imwrite("in.tif", GRAY, extratags=tags, resolution=(10, 10), byteorder=">")
    rewrite_file("in.tif", "out.tif", scale=2)
    assert read_tag("out.tif", 33550) == (15, 15, 0)
    assert read_tag("out.tif", 33922) == (8 + shift, shift, 0, 5120, 9000, 0)
    expected = [[15, 0, 0, 5000 - 15 * shift], [0, -15, 0, 9000 + 15 * shift]]
    assert np.reshape(read_tag("out.tif", 34264), (4, 4))[:2].tolist() == expected
    assert read_tag("out.tif", "XResolution") == (20, 1)


def test_recovered_value_never_equals_nodata():
    elevation = GRAY.copy()
    elevation[:2] = 0
    tifffile.imwrite("in.tif", elevation, extratags=[(42113, "s", 0, "0")])
    rewrite_file("in.tif", "out.tif", hole_value=0)
    assert np.array_equal(tifffile.imread("out.tif"), np.where(MASK, 1, elevation))
    assert list_dropped(rewrite_file("in.tif", "out.png")) == ["nodata value"]


def test_pages_keep_their_own_tags():
    with tifffile.TiffWriter("in.tif") as writer:
        for description in ("first", "second"):
            writer.write(GRAY, description=description, metadata=None)
    rewrite_file("in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as output:
        assert [page.description for page in output.pages] == ["first", "second"]


@pytest.mark.parametrize("is_subifd", [False, True])
def test_reduced_resolution_copies_are_dropped(is_subifd):
    preview = np.random.default_rng(0).integers(0, 256, (16, 20), np.uint8)
    with tifffile.TiffWriter("in.tif", ome=is_subifd, shaped=False) as writer:
        writer.write(GRAY, subifds=int(is_subifd))
        writer.write(preview, subfiletype=1)
    assert list_dropped(rewrite_file("in.tif", "out.tif")) == ["reduced-resolution copies"]
    assert preview.tobytes() not in Path("out.tif").read_bytes()


def test_imagej_metadata_is_kept_without_image_overlays():
    outline = b"Iout".ljust(64, b"\0")
    image_overlay = b"Iout".ljust(48, b"\0") + b"\0\4unedited".ljust(16)
    metadata = {
        "axes": "TCYX",
        "finterval": 0.5,
        "xorigin": 3.0,
        "Info": "Objective: 40\N{MULTIPLICATION SIGN}",
        "Labels": list("abcdef"),
        "Ranges": (0.0, 9.0, 1.0, 8.0),
        "Overlays": [outline, image_overlay],
    }
    tifffile.imwrite("in.tif", STACK, imagej=True, resolution=(4, 4), metadata=metadata)
    assert list_dropped(rewrite_file("in.tif", "out.tif")) == ["ImageJ image overlays"]
    with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile("out.tif") as output:
        assert output.imagej_metadata == original.imagej_metadata | {"Overlays": [outline]}
        assert np.array_equal(output.asarray(), STACK)
    assert "regions of interest" in list_dropped(rewrite_file("in.tif", "large.tif", scale=2))
    with tifffile.TiffFile("large.tif") as output:
        assert output.pages.first.resolution == (8, 8)
        assert output.imagej_metadata["xorigin"] == 6


def test_imagej_color_map_does_not_turn_intensities_into_colors():
    colormap = np.uint16([np.arange(256) * 256, np.zeros(256), np.zeros(256)])
    tifffile.imwrite("in.tif", GRAY, imagej=True, colormap=colormap)
    assert np.array_equal(read_source(Path("in.tif")).frames[0][..., 0], GRAY)
    rewrite_file("in.tif", "out.tif")
    assert np.array_equal(render_image("out.tif"), render_image("in.tif"))


def list_ome_elements(name):
    with tifffile.TiffFile(name) as file:
        root = ElementTree.fromstring(file.ome_metadata)
    return [(node.tag, node.attrib, node.text) for node in root.iterfind(".//*")]


def test_ome_metadata_is_kept_for_images_of_different_shapes():
    with tifffile.TiffWriter("in.ome.tif") as writer:
        planes = {"DeltaT": [0, 0.1, 2, 2.1, 5, 5.1]}
        writer.write(STACK, metadata={"axes": "TCYX", "Plane": planes, "PhysicalSizeX": 0.2})
        writer.write(RGB[:20], metadata={"Name": "5 \N{MICRO SIGN}m", "MapAnnotation": {"a": "b"}})
    assert not list_dropped(rewrite_file("in.ome.tif", "out.tif"))
    assert list_ome_elements("out.tif") == list_ome_elements("in.ome.tif")
    rewrite_file("in.ome.tif", "large.tif", scale=2)
    with tifffile.TiffFile("large.tif") as output:
        assert np.array_equal(output.series[0].asarray()[..., ::2, ::2], STACK)
        assert np.array_equal(output.series[1].asarray()[::2, ::2], RGB[:20])
        assert 'PhysicalSizeX="0.1"' in output.ome_metadata
    with pytest.raises(InputError, match="different shapes"):
        rewrite_file("in.ome.tif", "out.npy")


def write_micro_manager_position(position):
    """Write one of the two files of an acquisition, with its planes in reverse order."""
    images = []
    for index in range(2):
        uuid = f'<UUID FileName="Pos{index}.ome.tif">urn:uuid:{index}</UUID>'
        planes = "".join(
            f'<TiffData FirstT="{time}" IFD="{2 - time}" PlaneCount="1">{uuid}</TiffData>'
            for time in range(3)
        )
        images.append(
            f'<Image ID="Image:{index}" Name="Pos{index}"><Pixels ID="Pixels:{index}" Type="uint16"'
            ' DimensionOrder="XYCZT" SizeX="40" SizeY="32" SizeC="1" SizeZ="1" SizeT="3">'
            f"{planes}</Pixels></Image>"
        )
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
        f"{''.join(images)}</OME>"
    )
    tags = [
        (51123, "s", 0, json.dumps({"Camera": "Demo"})),
        ("ImageDescription", "s", 0, "ImageJ=1.53\nframes=3\nhyperstack=true\norder=ctz\n", True),
        *tifffile.imagej_metadata_tag({"Info": '{"Frames": 3}'}, "<"),
    ]
    data = STACK[::-1, position]
    options = {"photometric": "minisblack", "metadata": None, "ome": False}
    tifffile.imwrite(f"Pos{position}.ome.tif", data, description=xml, extratags=tags, **options)


def test_micro_manager_file_gives_its_own_position():
    for position in range(2):
        write_micro_manager_position(position)
    dropped = list_dropped(rewrite_file("Pos1.ome.tif", "out.tif"))
    assert dropped == [
        "Micro-Manager's per-plane JSON",
        "OME metadata of images in other files",
        "ImageJ description",
    ]
    with tifffile.TiffFile("out.tif") as output:
        (series,) = output.series
        assert (series.name, series.axes) == ("Pos1", "TYX")
        assert np.array_equal(series.asarray(), STACK[:, 1])


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"ome": True},
        {"metadata": None},
        {"compression": "zlib"},
        {"bigtiff": True},
    ],
)
def test_truncated_stack_is_refused(options):
    tifffile.imwrite("whole.tif", STACK, photometric="minisblack", **options)
    content = Path("whole.tif").read_bytes()
    for length in range(10, len(content) - 40, len(content) // 40):
        Path("in.tif").write_bytes(content[:length])
        with pytest.raises(InputError):
            read_source(Path("in.tif"))


def test_imagej_stack_with_one_ifd_is_read_whole_or_refused():
    tifffile.imwrite("in.tif", STACK, imagej=True, truncate=True)
    assert not list_dropped(rewrite_file("in.tif", "out.tif"))
    assert np.array_equal(tifffile.imread("out.tif"), STACK)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-1000])
    with pytest.raises(InputError, match="truncated"):
        read_source(Path("in.tif"))


def test_ome_image_with_a_missing_plane_is_refused():
    tifffile.imwrite("in.ome.tif", STACK, metadata={"axes": "TCYX"})
    xml = tifffile.tiffcomment("in.ome.tif").replace('SizeT="3"', 'SizeT="4"')
    tifffile.tiffcomment("in.ome.tif", xml)
    with pytest.raises(InputError, match="lacks 2 of its 8 planes"):
        read_source(Path("in.ome.tif"))


@pytest.mark.parametrize("dtype", ["uint32", "uint64", "int64"])
def test_wide_integers_are_written_exactly(dtype):
    pixels = np.iinfo(dtype).max - GRAY.astype(dtype)
    tifffile.imwrite("in.tif", pixels)
    rewrite_file("in.tif", "out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), pixels, strict=True)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_gps_position_of_a_tiff_is_reported_as_dropped(suffix):
    exif = Image.Exif()
    exif[0x8825] = {1: "N"}
    Image.fromarray(RGB).save("in.tif", exif=exif.tobytes())
    assert "GPS position" in list_dropped(rewrite_file("in.tif", f"out.{suffix}"))


def test_truncated_ome_file_gives_one_line_of_error():
    tifffile.imwrite("in.tif", GRAY, ome=True)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-300])
    command = [sys.executable, "-m", "autoprior", "denoise", "in.tif", "-o", "out.tif"]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "is truncated" in line


def test_image_with_more_bands_than_rows_is_inpainted():
    bands = np.float32(GRAY[:20, :20, None] + np.arange(24))
    damaged = bands.copy()
    damaged[9, 9] = np.nan
    tifffile.imwrite("in.tif", damaged, photometric="minisblack", planarconfig="contig")
    inpaint_files("in.tif", "out.tif", recipe=Recipe.single("smoothness"))
    np.testing.assert_allclose(tifffile.imread("out.tif"), bands, atol=0.1)
