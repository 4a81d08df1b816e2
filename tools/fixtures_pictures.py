"""Writes internal/video/testdata: awkward pictures, each beside what a viewer shows of it."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

OUT = Path(__file__).resolve().parent.parent / "internal/video/testdata"
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"/></rdf:RDF></x:xmpmeta>'
)


def card() -> Image.Image:
    """The picture of the Go tests' helper of that name."""
    quarters = np.array([[(200, 40, 30), (40, 180, 60)], [(30, 50, 210), (220, 210, 40)]], "u1")
    return Image.fromarray(quarters.repeat(8, 0).repeat(16, 1))


def want(name: str, *frames: Image.Image) -> None:
    """Saves frames over white, one below another."""
    rows = [Image.alpha_composite(Image.new("RGBA", f.size, "white"), f.convert("RGBA")).convert("RGB") for f in frames]
    Image.fromarray(np.concatenate([np.asarray(row) for row in rows])).save(OUT / f"{name}.want.png")


def save(name: str, **options: Any) -> None:
    """Saves the card, and what Pillow and Little CMS make of that file."""
    card().save(OUT / name, **options)
    shown = ImageOps.exif_transpose(Image.open(OUT / name))
    if profile := options.get("icc_profile"):
        converted = ImageCms.profileToProfile(
            shown, ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        )
        assert converted is not None
        shown = converted
    want(name, shown)


def display_p3() -> bytes:
    """sRGB's profile with Display P3's primaries, adapted to D50."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[24:36] = struct.pack(">6H", 2020, 1, 1, 0, 0, 0)  # its date
    for tag, xyz in {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }.items():
        (at,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, at + 8, *(round(v * 65536) for v in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))


def tiff(name: str, strips: list[bytes], tags: dict[int, int]) -> None:
    """Writes the card's samples as uncompressed strips, in layouts that Pillow does not write."""
    offsets = [38 + sum(map(len, strips[:i])) for i in range(len(strips))]
    sizes = [len(strip) for strip in strips]
    arrays = struct.pack("<3H3I3I", 8, 8, 8, *(offsets * 3)[:3], *(sizes * 3)[:3])
    entries = {
        tag: (3, 1, value) for tag, value in ({256: 32, 257: 16, 259: 1, 262: 2, 277: 3, 278: 16} | tags).items()
    }
    entries[258] = (3, 3, 8)
    entries |= (
        {273: (4, 3, 14), 279: (4, 3, 26)} if len(strips) == 3 else {273: (4, 1, offsets[0]), 279: (4, 1, sizes[0])}
    )
    body = arrays + b"".join(strips)
    table = b"".join(struct.pack("<HHII", tag, *entries[tag]) for tag in sorted(entries))
    (OUT / name).write_bytes(
        b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(entries)) + table + bytes(4)
    )
    want(name, Image.open(OUT / name))


def text(key: str, value: str, international: bool = False) -> PngImagePlugin.PngInfo:
    info = PngImagePlugin.PngInfo()
    if international:
        info.add_itxt(key, value, zip=True)
    else:
        info.add_text(key, value, zip=True)
    return info


def main() -> None:
    OUT.mkdir(exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = 7
    block = exif.tobytes()
    save("exif.webp", exif=exif, lossless=True)
    save("exif.avif", exif=exif, quality=100, subsampling="4:4:4")
    save("exif-as-text.png", pnginfo=text("Raw profile type exif", f"\nexif\n{len(block)}\n{block.hex()}\n"))
    save("xmp.png", pnginfo=text("XML:com.adobe.xmp", XMP.decode(), international=True))
    save("xmp.jpg", xmp=XMP, quality=100, subsampling=0)
    save("xmp.webp", xmp=XMP, lossless=True)
    save("wide-gamut.png", icc_profile=display_p3())
    save("wide-gamut.jpg", icc_profile=display_p3(), quality=100, subsampling=0)
    save("wide-gamut.webp", icc_profile=display_p3(), lossless=True)
    save("wide-gamut.tiff", icc_profile=display_p3(), compression="tiff_lzw")

    pixels = np.asarray(card())
    tiff("planar.tiff", [plane.tobytes() for plane in pixels.transpose(2, 0, 1)], {284: 2})
    tiff("reversed.tiff", [np.packbits(np.unpackbits(pixels.ravel()), bitorder="little").tobytes()], {266: 2})

    frames = [card().convert("RGBA") for _ in range(3)]
    frames[1].paste((0, 100, 255, 51), (16, 8, 32, 16))
    frames[2].paste((0, 0, 0, 0), (0, 0, 16, 8))
    for name in ("animated.webp", "animated.png"):
        frames[0].save(OUT / name, save_all=True, append_images=frames[1:], duration=50, lossless=True)
        want(name, *frames)

    frames[2].save(OUT / "clear.avif")
    card().save(OUT / "jpeg.tiff", compression="jpeg")
    card().convert("CMYK").save(OUT / "cmyk.tiff", compression="tiff_lzw")


if __name__ == "__main__":
    main()
