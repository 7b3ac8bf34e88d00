import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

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
    rgba[:2] = (200, 0, 0, 0)
    Image.fromarray(rgba).save("a.png")
    assert (read_photo("a.png").pixels == 255).all()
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


def test_a_colour_profile_is_carried_or_the_format_is_refused(pig):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = srgb.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))
    Image.fromarray(pig).save("wide.jpg", icc_profile=profile)
    photo = read_photo("wide.jpg")
    for suffix in (".png", ".jpg", ".webp"):
        assert Image.open(io.BytesIO(encode(photo, suffix))).info["icc_profile"] == profile
    with pytest.raises(InputError, match="colour profile"):
        encode(photo, ".bmp")
