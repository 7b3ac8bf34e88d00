import io
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, TiffImagePlugin

from pyimagesearch.errors import InputError
from pyimagesearch.images import OUTPUT_SUFFIXES, Photo, encode, read_mask, read_photo


def quality(name):
    return {} if name.endswith("tiff") else {"quality": 95}


def close(path, reference):
    pixels = read_photo(path).pixels
    return pixels.shape == reference.shape and np.abs(pixels - reference.astype(int)).mean() < 4


@pytest.mark.parametrize(
    "name", ["a.JPG", "a.png", "a.bmp", "a.tiff", "a.webp", "a.avif", "豚 ü.jpg"]
)
def test_formats_and_names(pig, name):
    Image.fromarray(pig).save(name, **quality(name))
    assert close(name, pig)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("CMYK", "a.jpg"), ("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.gif"), ("1", "a.png")],
)
def test_colour_modes(pig, mode, name):
    image = Image.fromarray(pig).convert(mode)
    image.save(name, quality=95)
    assert close(name, np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_16_bits_are_scaled_not_clipped(pig, name):
    Image.fromarray(pig[..., 0].astype(np.uint16) * 257).save(name)
    assert (read_photo(name).pixels == pig[..., :1]).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tiff"])
@pytest.mark.parametrize(("tag", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_orientation(pig, name, tag, turns):
    exif = Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(np.rot90(pig[:200], turns)).save(name, exif=exif, **quality(name))
    assert close(name, pig[:200])


def test_transparency_is_white_in_a_photo_and_unmarked_in_a_mask():
    rgba = np.full((4, 4, 4), 255, np.uint8)
    rgba[:2], rgba[3] = (200, 0, 0, 0), (255, 0, 0, 255)
    Image.fromarray(rgba).save("a.png")
    assert (read_photo("a.png").pixels[:3] == 255).all()
    assert read_mask("a.png").sum(axis=1).tolist() == [0, 0, 4, 4]


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_cut_short_files_are_named(pig, suffix, share):
    whole = encode(Photo(pig), suffix)
    Path(f"cut{suffix}").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_photo(f"cut{suffix}")


def test_too_many_pixels_are_refused_from_the_header():
    Path("huge.ppm").write_bytes(b"P6 10001 10000 255\n")
    with pytest.raises(InputError, match="100 megapixels"):
        read_photo("huge.ppm")


def test_postscript_is_not_handed_to_an_interpreter(pig):
    Image.fromarray(pig).save("a.jpg", format="EPS")
    with pytest.raises(InputError, match="not an image"):
        read_photo("a.jpg")


@pytest.mark.parametrize("suffix", [s for s in OUTPUT_SUFFIXES if "jp" not in s])
def test_lossless_formats_are_lossless(pig, suffix):
    assert (read_photo(encode(Photo(pig), suffix)).pixels == pig).all()


def display_p3(name):
    """The sRGB profile with the primaries of Display P3, under a name of four letters."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(v * 65536) for v in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), name.encode("utf-16-be"))


@pytest.mark.parametrize("name", ["wide", "sRGB"])
def test_a_wide_profile_is_carried_whatever_its_name_or_the_format_is_refused(pig, name):
    Image.fromarray(pig).save("wide.jpg", icc_profile=(profile := display_p3(name)))
    photo = read_photo("wide.jpg")
    for suffix in (".png", ".jpg", ".webp"):
        assert Image.open(io.BytesIO(encode(photo, suffix))).info["icc_profile"] == profile
    with pytest.raises(InputError, match="colour profile"):
        encode(photo, ".bmp")


def test_srgb_and_damaged_profiles_are_dropped(pig):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, display_p3("wide")[:150]):
        Image.fromarray(pig).save("a.jpg", icc_profile=profile)
        assert read_photo("a.jpg").profile is None


def test_a_resolution_stored_as_text_does_not_hide_the_orientation(pig):
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(np.rot90(pig[:200])).save("a.jpg", exif=exif, quality=95)
    assert close("a.jpg", pig[:200])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "gif", "bmp", "tiff", "ppm"])
def test_damage_gives_a_picture_or_a_message_that_names_the_file(pig, suffix, capfd):
    Image.fromarray(pig[:40, :48]).save(name := f"a.{suffix}")
    whole, rng, refusals = np.fromfile(name, np.uint8), np.random.default_rng(0), 0
    for _ in range(60):
        damaged = whole[: rng.choice([len(whole), rng.integers(20, len(whole))])].copy()
        damaged[rng.integers(min(len(damaged), 400), size=3)] = rng.integers(256, size=3)
        damaged.tofile(name)
        try:
            assert read_photo(name).pixels.shape[2] == 3
        except InputError as error:
            assert name in str(error)
            refusals += 1
    assert refusals
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("dtype", "white"), [("int32", 255), ("int32", 65535), ("float32", 1)])
def test_32_bit_tiffs_are_scaled(pig, dtype, white):
    grey = cv2.normalize(pig[..., 0], None, 0, 255, cv2.NORM_MINMAX)
    Image.fromarray((grey * float(white) / 255).astype(dtype)).save("a.tiff")
    assert (read_photo("a.tiff").pixels == grey[..., None]).all()


def test_a_16_bit_tiff_is_turned_once_and_white_may_be_zero(pig):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[0x0112] = 6
    grey = pig[:200, :, 0]
    Image.fromarray(np.rot90(grey).astype(np.uint16) * 257).save("a.tiff", tiffinfo=tags)
    assert (read_photo("a.tiff").pixels[..., 0] == grey).all()
    black_is_zero, white_is_zero = (struct.pack("<HHII", 262, 3, 1, value) for value in (1, 0))
    Path("b.tiff").write_bytes(Path("a.tiff").read_bytes().replace(black_is_zero, white_is_zero))
    assert (read_photo("b.tiff").pixels[..., 0] == 255 - grey).all()


@pytest.mark.parametrize(
    ("name", "store"),
    [
        ("12-bit.png", lambda x: x[..., 0].astype("uint16") * 16),
        ("12-bit-colour.png", lambda x: x.astype("uint16") * 16),
        ("12-bit-colour.tiff", lambda x: x.astype("uint16") * 16),
        ("signed.tiff", lambda x: x[..., 0].astype("int16") * 100 - 9000),
        ("signed-bytes.tiff", lambda x: (x[..., 0] - 128).astype("int8")),
        ("wide.tiff", lambda x: x[..., 0].astype("int32") << 23),
        ("nan.tiff", lambda x: x[..., 0] * np.float32("nan")),
    ],
)
def test_pixels_of_unclear_depth_are_refused(pig, name, store):
    cv2.imwrite(name, store(pig))
    with pytest.raises(InputError, match=f"{name}: .*(scale|store|save)"):
        read_photo(name)


def test_a_clear_value_in_16_bits_goes_on_white():
    Image.fromarray(np.uint16([[0, 0x8080]])).save("a.png", transparency=0)
    assert read_photo("a.png").pixels[0, :, 0].tolist() == [255, 128]
