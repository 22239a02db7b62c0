"""PNG, JPEG and BMP files keep their meaning, and do not leak masked content."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from file_helpers import GRAY, HOLE, MASK, RGB, list_dropped, render_image, rewrite_file
from PIL import Image, ImageCms, JpegImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from autoprior import InputError
from autoprior.io.signals import read_mask, read_source

pytestmark = pytest.mark.usefixtures("cli")  # For its empty working directory.
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PREVIEW = b"unedited preview " * 30
SUFFIXES = ["png", "jpg", "bmp", "tif"]


@pytest.mark.parametrize("output_suffix", SUFFIXES)
@pytest.mark.parametrize("intermediate_suffix", SUFFIXES)
def test_profile_and_resolution_survive_conversions(intermediate_suffix, output_suffix):
    Image.fromarray(RGB).save("in.png", icc_profile=PROFILE, dpi=(300, 150))
    rewrite_file("in.png", f"middle.{intermediate_suffix}")
    rewrite_file(f"middle.{intermediate_suffix}", f"out.{output_suffix}")
    with Image.open(f"out.{output_suffix}") as output:
        assert tuple(map(float, output.info["dpi"])) == pytest.approx((300, 150), abs=0.02)
        if output_suffix == "bmp":  # Pillow does not read a BMP's profile, which comes last.
            assert Path("out.bmp").read_bytes().endswith(PROFILE)
        else:
            assert output.info["icc_profile"] == PROFILE
    assert np.abs(render_image(f"out.{output_suffix}", "RGB") - RGB).mean() < 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_color_chunks_are_copied_or_named(dtype):
    payloads = {
        b"gAMA": struct.pack(">I", 100_000),
        b"cHRM": struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000),
        b"sRGB": b"\1",
        b"cICP": bytes([9, 16, 0, 1]),
    }
    chunks = PngImagePlugin.PngInfo()
    for chunk_type, payload in payloads.items():
        chunks.add(chunk_type, payload)
    chunks.add_text("Author", "A. Name")
    Image.fromarray(GRAY.astype(dtype)).save("in.png", pnginfo=chunks)
    assert not list_dropped(rewrite_file("in.png", "out.png"))
    content = Path("out.png").read_bytes()
    for chunk_type, payload in payloads.items():
        assert 0 < content.find(chunk_type + payload) < content.find(b"IDAT")
    with Image.open("out.png") as output:
        assert output.text == {"Author": "A. Name"}
    assert "gamma (gAMA)" in list_dropped(rewrite_file("in.png", "out.tif"))


def test_file_without_metadata_gives_no_message():
    Image.fromarray(RGB).save("in.png")
    tifffile.imwrite("in.tif", RGB)
    assert rewrite_file("in.png", "out.jpg") == rewrite_file("in.tif", "out.png") == ""


@pytest.mark.parametrize("bit_depth", [2, 4])
def test_low_bit_depth_survives_png_and_tiff(bit_depth):
    max_value = 2**bit_depth - 1
    levels = GRAY % (max_value + 1)
    tifffile.imwrite("in.tif", levels, bitspersample=bit_depth)
    rewrite_file("in.tif", "out.png", hole_value=200)
    expected = np.where(MASK, max_value, levels)
    assert Path("out.png").read_bytes()[24] == bit_depth
    assert np.array_equal(render_image("out.png", "L"), expected * (255 // max_value))
    rewrite_file("out.png", "out.tif")
    with tifffile.TiffFile("out.tif") as output:
        assert output.pages.first.bitspersample == bit_depth
        assert np.array_equal(output.asarray(), expected)
    assert f"{bit_depth}-bit depth" in list_dropped(rewrite_file("in.tif", "out.bmp"))
    assert np.array_equal(render_image("out.bmp", "L"), levels * (255 // max_value))


def test_twelve_bit_white_stays_white_in_png():
    tifffile.imwrite("in.tif", np.uint16([[0, 4095]]), bitspersample=12)
    assert "12-bit depth" in list_dropped(rewrite_file("in.tif", "out.png"))
    assert imagecodecs.imread("out.png").tolist() == [[0, 65535]]


def test_png_color_key_does_not_capture_recovered_pixels():
    pixels = RGB.copy()
    pixels[:4] = color_key = (255, 0, 255)
    Image.fromarray(pixels).save("in.png", transparency=color_key)
    rewrite_file("in.png", "out.png", hole_value=color_key)
    with Image.open("out.png") as output:
        assert (output.mode, output.info["transparency"]) == ("RGB", color_key)
    assert np.array_equal(render_image("out.png")[..., 3], render_image("in.png")[..., 3])


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_palette_entry_of_masked_pixels_is_cleared(suffix):
    image = Image.fromarray(np.uint8(np.where(MASK, 2, GRAY > 120)))
    image.putpalette([10, 20, 30, 200, 200, 200, 251, 7, 13])
    image.save(f"in.{suffix}")
    rewrite_file(f"in.{suffix}", f"out.{suffix}", hole_value=(250, 8, 12))
    with Image.open(f"out.{suffix}") as output:
        assert output.getpalette()[:9] == [10, 20, 30, 200, 200, 200, 0, 0, 0]
        assert np.array_equal(output, np.where(MASK, 0, GRAY > 120))


def test_palette_alpha_is_kept_and_unused_entries_are_named():
    image = Image.fromarray(np.uint8(GRAY > 120))
    image.putpalette([10, 20, 30, 200, 200, 200, 1, 2, 3])
    image.save("in.png", transparency=b"\x80")
    assert "1 colours that no pixel uses" in rewrite_file("in.png", "out.png", hole_value=200)
    assert np.array_equal(render_image("out.png"), render_image("in.png"))


def test_hidden_colors_and_alpha_inside_the_mask_are_named():
    Image.fromarray(np.dstack([RGB, np.uint8(255 * (GRAY > 120))])).save("in.png")
    messages = rewrite_file("in.png", "out.png", hole_value=9)
    assert f"{(GRAY <= 120).sum()} fully transparent pixels keep their hidden" in messages
    assert "varies inside the mask" in messages
    assert (render_image("out.png")[HOLE][..., :3] == 9).all()
    Image.fromarray(RGB).convert("RGBA").save("opaque.png")
    assert rewrite_file("opaque.png", "out.png", hole_value=9) == ""


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_inpainted_jpeg_keeps_quantization_and_subsampling(subsampling):
    Image.fromarray(RGB).save("in.jpg", quality=63, subsampling=subsampling, progressive=True)
    rewrite_file("in.jpg", "out.jpg", hole_value=90)
    with Image.open("in.jpg") as original, Image.open("out.jpg") as output:
        assert output.quantization == original.quantization
        assert JpegImagePlugin.get_sampling(output) == subsampling
        assert output.info["progressive"]


@pytest.mark.parametrize(("quality", "expected_quality"), [(40, 95), (100, 100)])
def test_restored_jpeg_has_at_least_quality_95(quality, expected_quality):
    Image.fromarray(RGB).save("in.jpg", quality=quality)
    Image.fromarray(RGB).save("expected.jpg", quality=expected_quality)
    dropped = list_dropped(rewrite_file("in.jpg", "out.jpg"))
    assert ("JPEG quality" in dropped) == (quality < 95)
    with Image.open("expected.jpg") as expected, Image.open("out.jpg") as output:
        assert output.quantization[0] == expected.quantization[0]
        assert np.all(np.less_equal(output.quantization[1], expected.quantization[1]))


def test_cmyk_survives_jpeg_and_tiff_and_is_refused_as_png():
    Image.fromarray(RGB).convert("CMYK").save("in.jpg", quality=98)
    rewrite_file("in.jpg", "out.tif")
    rewrite_file("out.tif", "out.jpg")
    assert np.abs(render_image("out.jpg", "RGB") - RGB).mean() < 1.5
    with pytest.raises(InputError, match="cannot hold CMYK"):
        rewrite_file("in.jpg", "out.png")


def _build_segment(marker, payload):
    return bytes([0xFF, marker]) + struct.pack(">H", len(payload) + 2) + payload


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_jpeg_previews_are_dropped_and_gps_is_named(suffix):
    exif = Image.Exif()
    exif[Base.Model] = "Camera"
    exif[IFD.Exif] = {Base.MakerNote: PREVIEW, Base.UserComment: PREVIEW, Base.ISOSpeedRatings: 200}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N"}
    exif[0xC634] = PREVIEW
    segments = _build_segment(0xED, b"Photoshop 3.0\0" + PREVIEW)
    segments += _build_segment(0xE0, b"JFXX\0\x10" + PREVIEW)
    image = Image.fromarray(RGB)
    image.save("in.jpg", exif=exif, xmp=PREVIEW, extra=segments)
    with Path("in.jpg").open("ab") as stream:  # As in a motion photo.
        stream.write(PREVIEW)
    dropped = list_dropped(messages := rewrite_file("in.jpg", f"out.{suffix}"))
    assert b"unedited" not in Path(f"out.{suffix}").read_bytes()
    assert {"maker notes", "XMP", "Photoshop resources", "thumbnail"} <= set(dropped)
    assert "GPS position" in messages
    assert ("GPS position" in dropped) == (suffix in ("bmp", "tif"))
    if suffix in ("jpg", "png"):
        with Image.open(f"out.{suffix}") as output:
            assert output.getexif().get_ifd(IFD.Exif) == {Base.ISOSpeedRatings: 200}
            assert output.getexif().get_ifd(IFD.GPSInfo) == {GPS.GPSLatitudeRef: "N"}


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_exif_thumbnail_is_dropped(suffix):
    first_ifd = struct.pack("<H HHI4s I", 1, Base.Model, 2, 4, b"Cam\0", 26)
    second_ifd = struct.pack("<H HHII HHII I", 2, 513, 4, 1, 56, 514, 4, 1, len(PREVIEW), 0)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + first_ifd + second_ifd + PREVIEW
    Image.fromarray(RGB).save(f"in.{suffix}", exif=exif, quality=100)
    assert list_dropped(rewrite_file(f"in.{suffix}", f"out.{suffix}")) == ["thumbnail"]
    assert b"unedited" not in Path(f"out.{suffix}").read_bytes()


def test_additional_mpf_images_are_dropped():
    image = Image.fromarray(RGB)
    image.save("in.jpg", "MPO", save_all=True, append_images=[image])
    assert "additional images (MPF)" in list_dropped(rewrite_file("in.jpg", "out.jpg"))
    assert Path("out.jpg").read_bytes().count(b"\xff\xd8\xff") == 1


def test_nonstandard_png_text_and_chunks_are_dropped():
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("mxfile", PREVIEW.decode())
    chunks.add_itxt("XML:com.adobe.xmp", PREVIEW.decode())
    chunks.add(b"prVW", PREVIEW[:-1])
    Image.fromarray(RGB).save("in.png", pnginfo=chunks)
    assert list_dropped(rewrite_file("in.png", "out.png")) == ["text 'mxfile'", "XMP", "prVW chunk"]
    assert b"unedited" not in Path("out.png").read_bytes()


def test_bilevel_and_rgba_bmp_are_kept():
    Image.fromarray(MASK).save("bilevel.bmp")
    rewrite_file("bilevel.bmp", "out.bmp")
    with Image.open("out.bmp") as output:
        assert output.mode == "1"
        assert np.array_equal(output, MASK)
    rgba = np.dstack([RGB, GRAY])
    Image.fromarray(rgba).save("rgba.png", icc_profile=PROFILE)
    rewrite_file("rgba.png", "first.bmp")
    rewrite_file("first.bmp", "second.bmp")
    assert np.array_equal(render_image("second.bmp"), rgba)


@pytest.mark.parametrize("has_alpha", [False, True])
def test_padding_of_32_bit_bmp_is_alpha_unless_zero(has_alpha):
    rgba = np.dstack([RGB, GRAY if has_alpha else np.zeros_like(GRAY)])
    header = struct.pack("<2sI4xI IiiHH24x", b"BM", 54 + rgba.size, 54, 40, 40, 32, 1, 32)
    Path("in.bmp").write_bytes(header + rgba[::-1, :, [2, 1, 0, 3]].tobytes())
    rewrite_file("in.bmp", "out.png")
    assert np.array_equal(imagecodecs.imread("out.png"), rgba if has_alpha else RGB)


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "LAB"])
def test_mask_is_bright_where_it_is_displayed_white(mode):
    image = Image.fromarray(MASK).convert("RGB")
    image.convert(mode).save("mask.tif")
    assert np.array_equal(read_mask(Path("mask.tif")).max(-1) > 0, MASK)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "BMP", "TIFF"])
def test_truncated_image_is_refused(image_format):
    Image.fromarray(RGB).save(buffer := io.BytesIO(), image_format)
    content = buffer.getvalue()
    path = Path(f"in.{image_format.lower()}")
    for length in (0, 3, 20, len(content) // 2, len(content) * 9 // 10, len(content) - 3):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="cannot be read as an image"):
            read_source(path)


def test_oversized_image_is_refused_from_its_header():
    Image.fromarray(RGB).save("in.bmp")
    content = bytearray(Path("in.bmp").read_bytes())
    struct.pack_into("<ii", content, 18, 20_000, 10_000)
    Path("in.bmp").write_bytes(content)
    with pytest.raises(InputError, match=r"600,000,000 values \(20,000 x 10,000.*268,435,456"):
        read_source(Path("in.bmp"))
