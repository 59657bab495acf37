"""Sound files for tests: tones whose pitch is their class."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from support import require

PITCHES = {"high": 2000, "low": 300, "middle": 900}


def tone(hertz, seconds=0.3, rate=8000, level=0.5):
    """It fades in and out, so that it has no clicks."""
    times = np.arange(round(seconds * rate)) / rate
    return level * np.sin(2 * np.pi * hertz * times) * np.sin(np.pi * times / seconds) ** 2


def write_sound(name, samples, rate=8000, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    require("soundfile").write(name, samples, rate, **options)
    return str(name)


def write_tones(folder, each=4, seed=0):
    random = np.random.default_rng(seed)
    for name, hertz in PITCHES.items():
        for at in range(each):
            samples = tone(hertz * random.uniform(0.9, 1.1), random.uniform(0.2, 0.3))
            write_sound(f"{folder}/{name}/{at}.wav", samples)
    return str(folder)


def encode_sound(name, samples, rate, codec, piped=False, video_seconds=0, pause=0, **options):
    """Through PyAV. A `pause` of so many seconds comes in the middle, in the timestamps alone."""
    av = require("av")
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("wb") as file:
        target = SimpleNamespace(write=file.write, name=name) if piped else name
        with av.open(target, "w", options=options) as container:
            stream = container.add_stream(codec, rate=rate, layout="stereo")
            stream.codec_context.bit_rate = 128_000
            if video_seconds:
                video = container.add_stream("mpeg4", rate=10, width=16, height=16)
                for at in range(10 * video_seconds):
                    picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                    picture.pts = at
                    container.mux(video.encode(picture))
                container.mux(video.encode())
            planes = np.array([samples, samples], np.float32)
            frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout="stereo")
            frame.rate, frame.pts = rate, 0
            packets = stream.encode(frame) + stream.encode()
            for packet in packets[len(packets) // 2 :] if pause else ():
                packet.pts = packet.dts = packet.pts + round(pause / packet.time_base)
            container.mux(packets)
    return name


def deep_flac(samples, bits):
    """4,096 samples at 16,000 Hz, in one verbatim frame. No encoder at hand writes such depths."""

    def packed(*fields):
        digits = "".join(f"{value % (1 << width):0{width}b}" for value, width in fields)
        return int(digits, 2).to_bytes(len(digits) // 8)

    def with_crc(content, polynomial, width):
        rest = int.from_bytes(content) << width
        while rest >> width:
            rest ^= polynomial << rest.bit_length() - width - 1
        return content + rest.to_bytes(width // 8)

    info = packed((4096, 16), (4096, 16), (0, 48), (16000, 20), (bits - 1, 8), (4096, 36), (0, 128))
    head = with_crc(b"\xff\xf8\xc5\0\0", 0x107, 8)
    values = packed(*((round(each * 2 ** (bits - 1)), bits) for each in samples))
    return b"fLaC\x80\0\0\x22" + info + with_crc(head + b"\x02" + values, 0x18005, 16)
