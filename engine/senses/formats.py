"""Reads and writes sound and pictures. It is run as a program, so that a hostile file can cost only so much.

It takes a job's name as its argument and a file on standard input, and writes the result to standard output.
"""

import io
import sys
from collections.abc import Callable
from contextlib import suppress

MAX_SECONDS, MAX_PIXELS, MAX_MEMORY_BYTES = 600, 120_000_000, 2 * 2**30
RATE, OPUS_RATE = 16_000, 48_000  # samples a second, of 16 bits
PICTURE_SIDE = 1024
TOO_LARGE, UNREADABLE = 3, 4  # exit statuses
# A playlist is a "format" too, and would have the decoder fetch whatever it names.
SOUND_FORMATS = {"format_whitelist": "ogg,mp3,wav,flac,mov,matroska,aac", "protocol_whitelist": "none"}


def samples(file: bytes) -> bytes:
    import av

    heard, resampler = bytearray(), av.AudioResampler("s16", "mono", RATE)
    with av.open(io.BytesIO(file), "r", options=SOUND_FORMATS) as container:
        for frame in container.decode(audio=0):
            heard += b"".join(bytes(one.planes[0])[: 2 * one.samples] for one in resampler.resample(frame))
            if len(heard) > 2 * RATE * (MAX_SECONDS + 1):
                sys.exit(TOO_LARGE)
    return bytes(heard)


def opus(file: bytes) -> bytes:
    import av

    with (
        av.open(io.BytesIO(file), "r", options=SOUND_FORMATS) as source,
        av.open(out := io.BytesIO(), "w", "ogg") as ogg,
    ):
        stream = ogg.add_stream("libopus", OPUS_RATE, layout="mono", bit_rate=32_000)
        assert isinstance(stream, av.AudioStream)
        for frame in source.decode(audio=0):
            ogg.mux(stream.encode(frame))
        ogg.mux(stream.encode(None))
    return out.getvalue()


def jpeg(file: bytes) -> bytes:
    """Upright, scaled down, and painted anew, so that none of its metadata is left."""
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None
    picture: Image.Image = Image.open(io.BytesIO(file), formats=("JPEG", "PNG", "WEBP", "GIF", "BMP", "AVIF"))
    if picture.width * picture.height > MAX_PIXELS:
        sys.exit(TOO_LARGE)
    picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    picture = ImageOps.exif_transpose(picture).convert("RGBA")
    (canvas := Image.new("RGB", picture.size, "white")).paste(picture, mask=picture)
    canvas.save(out := io.BytesIO(), "JPEG", quality=85)
    return out.getvalue()


JOBS: dict[str, Callable[[bytes], bytes]] = {job.__name__: job for job in (samples, opus, jpeg)}

if __name__ == "__main__":
    with suppress(ImportError, ValueError):  # Windows has no such limit, and macOS may refuse it
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        sys.stdout.buffer.write(JOBS[sys.argv[1]](sys.stdin.buffer.read()))
    except MemoryError:
        sys.exit(TOO_LARGE)
    except ImportError:
        raise
    except Exception:  # a decoder raises anything at all on a damaged file
        sys.exit(UNREADABLE)
