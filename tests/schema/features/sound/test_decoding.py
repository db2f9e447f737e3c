import io
import os

import numpy as np
import pytest
import soundfile
import soxr

import rowfeed as rf
from tests.schema.features.sound.clips import encoded, heard, listing, pitch, read, sweep, tone

THIN = {"bitrate_mode": "CONSTANT", "compression_level": 0.9}  # frames too small to state the file's length
ID3 = b"ID3\3\0\0\0\0\1\0" + bytes(128)
FORMS = [
    *(("WAV", None, rate, {}) for rate in (8_000, 16_000, 44_101)),
    *(("FLAC", None, rate, {}) for rate in (11_025, 16_000, 44_100, 96_000)),
    *(("OGG", "VORBIS", rate, {}) for rate in (16_000, 22_050, 44_100)),
    *(("OGG", "OPUS", rate, {}) for rate in (8_000, 16_000, 48_000)),
    *(("MP3", None, rate, {}) for rate in (8_000, 16_000, 44_100, 48_000)),
    ("MP3", None, 22_050, THIN),
    ("AIFF", None, 22_050, {}),
    ("NIST", None, 16_000, {}),
    ("WAV", "GSM610", 8_000, {}),  # in which libsndfile cannot seek
]
every_form = pytest.mark.parametrize(("kind", "subtype", "rate", "options"), FORMS)


def by_hand(content, rate=16_000):
    with soundfile.SoundFile(io.BytesIO(content)) as file:
        samples = file.read(file.frames, "float32", always_2d=True).mean(1)
        return samples if file.samplerate == rate else soxr.resample(samples, file.samplerate, rate)


def place_in(whole, part):
    size = 2 * len(whole)
    agreement = np.fft.irfft(np.fft.rfft(whole, size) * np.fft.rfft(part, size).conj())
    return int(agreement[: len(whole) - len(part) + 1].argmax())


@every_form
def test_a_tone_keeps_its_pitch_whole_and_cropped(tmp_path, kind, subtype, rate, options):
    content = encoded(tone(440, 1, rate), rate, kind, subtype, **options)
    for wanted, duration in ((16_000, None), (16_000, 0.5), (24_000, 0.25)):
        samples = heard(tmp_path, content, sample_rate=wanted, duration=duration)
        assert pitch(samples, wanted) == pytest.approx(440, abs=0.5)
        assert len(samples) == (wanted * duration if duration else pytest.approx(wanted, rel=0.1))
        assert np.abs(samples[1000:-1000]).max() == pytest.approx(0.5, abs=0.12)


@pytest.mark.long
@every_form
def test_a_crop_is_a_part_of_the_whole_clip(tmp_path, capfd, kind, subtype, rate, options):
    content = encoded(sweep(3, rate), rate, kind, subtype, **options)
    whole = heard(tmp_path, content)
    np.testing.assert_allclose(whole, by_hand(content), atol=1e-6)
    crops = read(tmp_path, [content] * 12, duration=0.25)
    ((x, _),) = rf.Loader(crops, 12)
    places = [place_in(whole, crop) for crop in x["input_values"].numpy()]
    assert len(set(places)) > 10
    for place, crop in zip(places, x["input_values"].numpy(), strict=True):
        np.testing.assert_allclose(
            crop, whole[place : place + 4000], atol=5e-3 if subtype == "OPUS" else 1e-5
        )
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *(
            ("WAV", subtype)
            for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
        ),
        *(("FLAC", subtype) for subtype in ("PCM_S8", "PCM_24")),
        *((kind, None) for kind in ("RF64", "WAVEX", "W64", "CAF", "AU")),
    ],
)
def test_every_width_of_sample_has_one_scale(tmp_path, kind, subtype):
    samples = tone(440, 0.1)
    np.testing.assert_allclose(heard(tmp_path, encoded(samples, 16_000, kind, subtype)), samples, atol=0.02)


def test_channels_are_averaged(tmp_path):
    channels = np.stack([tone(hertz, 0.2, 48_000) for hertz in (300, 500, 700)], 1)
    content = encoded(channels, 48_000)
    np.testing.assert_allclose(heard(tmp_path, content), by_hand(content), atol=1e-6)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3"])
def test_a_long_file_gives_the_same_in_pieces(tmp_path, kind):
    options = {"bitrate_mode": "CONSTANT", "compression_level": 0.0} if kind == "MP3" else {}
    samples = sweep(28, 44_100)
    content = encoded(
        samples if kind == "MP3" else np.stack([samples, samples[::-1]], 1), 44_100, kind, **options
    )
    assert len(content) > 1 << 20
    whole = heard(tmp_path, content)
    np.testing.assert_allclose(whole, by_hand(content), atol=1e-6)
    middle = heard(tmp_path, content, duration=2, augment=False)
    np.testing.assert_allclose(middle, whole[13 * 16_000 : 15 * 16_000], atol=1e-5)


def without_first_frame(mp3):
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME")) :]


def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end(tmp_path):
    loud_then_silent = np.concatenate([sweep(0.5, 44_100), np.zeros(3 * 44_100, np.float32)])
    content = without_first_frame(encoded(loud_then_silent, 44_100, "MP3"))
    assert soundfile.info(io.BytesIO(content)).duration < 2
    assert len(heard(tmp_path, content)) == pytest.approx(3.5 * 16_000, rel=0.02)


def test_tags_and_stray_bytes_round_an_mp3_change_nothing(tmp_path, capfd):
    content = encoded(sweep(1, 44_100), 44_100, "MP3")
    before, after = ID3, b"TAG" + bytes(125)
    clean = heard(tmp_path, content)
    for changed in (
        before + content + after,
        before + bytes(300) + content,
        content + b"APETAGEX" + bytes(900),
    ):
        np.testing.assert_array_equal(heard(tmp_path, changed), clean)
    joined = heard(tmp_path, (before + content + after) * 2)
    assert len(joined) == pytest.approx(2 * len(clean), rel=0.05)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("kind", "seconds"), [("WAV", 0.5), ("WAV", 40), ("FLAC", 0.5), ("OGG", 0.5)])
def test_an_id3_tag_before_another_format_changes_nothing(tmp_path, kind, seconds):
    content = encoded(sweep(seconds), kind=kind)
    np.testing.assert_array_equal(heard(tmp_path, ID3 + content), heard(tmp_path, content))


def test_files_that_were_written_to_a_pipe_are_whole(tmp_path):
    wav, flac = (bytearray(encoded(sweep(1), kind=kind)) for kind in ("WAV", "FLAC"))
    clean = [heard(tmp_path, content) for content in (wav, flac)]
    wav[4:8] = wav[40:44] = b"\xff" * 4
    flac[22:26] = bytes(4)
    for content, samples in zip((wav, flac), clean, strict=True):
        np.testing.assert_array_equal(heard(tmp_path, content), samples)
        np.testing.assert_array_equal(
            heard(tmp_path, content, duration=0.5, augment=False), samples[4000:12000]
        )


def halved(kind, subtype=None, **options):
    content = encoded(sweep(2), 16_000, kind, subtype, **options)
    return content[: len(content) * 2 // 3 + 1]


def with_hole(kind, subtype=None):
    content = encoded(sweep(4), 16_000, kind, subtype)
    return content[: len(content) // 2] + bytes(700) + content[len(content) // 2 + 700 :]


BAD = {
    "cut wav": (lambda: halved("WAV"), "cut short"),
    "cut rf64": (lambda: halved("RF64"), "cut short"),
    "cut aiff": (lambda: halved("AIFF"), "cut short"),
    "cut flac": (lambda: halved("FLAC"), "broken|cut short"),
    "cut vorbis": (lambda: halved("OGG", "VORBIS"), "cut short"),
    "cut opus": (lambda: halved("OGG", "OPUS"), "cut short"),
    "cut mp3": (lambda: halved("MP3"), "cut short"),
    "cut thin mp3": (lambda: halved("MP3", **THIN), "cut short"),
    "holed flac": (lambda: with_hole("FLAC"), "broken|damaged"),
    "holed vorbis": (lambda: with_hole("OGG", "VORBIS"), "broken|damaged"),
    "holed opus": (lambda: with_hole("OGG", "OPUS"), "broken|damaged"),
    "holed mp3": (lambda: with_hole("MP3"), "no MP3 frame starts at byte"),
    "chained ogg": (lambda: b"".join(encoded(sweep(1), kind="OGG") for _ in "ab"), "several streams"),
    "empty": (lambda: b"", "the file is empty"),
    "no samples": (lambda: encoded(np.zeros(0)), "no samples"),
    "nan": (lambda: encoded(np.array([0, np.nan, 0]), subtype="FLOAT"), "NaN"),
    "m4a": (lambda: b"\0\0\0\x20ftypM4A " + bytes(99), "MP4 .M4A"),
    "webm": (lambda: b"\x1a\x45\xdf\xa3" + bytes(99), "WebM"),
    "text": (lambda: b"<html>Not found</html>" * 9, "not sound in a known format"),
    "slow": (lambda: encoded(np.zeros(9), 1), "sample rate is 1 Hz"),
    "long": (lambda: encoded(np.zeros(1801 * 1000), 1000, "FLAC"), "lasts 1,801 seconds.*duration="),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_clip_is_named_or_skipped(tmp_path, capfd, name):
    make, reason = BAD[name]
    contents = [make() if number == 2 else encoded(tone(440, 0.01)) for number in range(30)]
    with pytest.raises(rf.DataError, match=rf'2\.clip, .*({reason}).*\n?.*on_error="skip"'):
        list(rf.Loader(read(tmp_path, contents), 8))
    with pytest.warns(rf.DataWarning, match=reason):
        data = read(tmp_path, contents, on_error="skip")
    assert data[:][1].tolist() == [number + 0.5 for number in range(30) if number != 2]
    assert capfd.readouterr().err == ""


def test_a_clip_too_long_to_read_whole_can_be_cropped(tmp_path):
    assert heard(tmp_path, BAD["long"][0](), duration=1).shape == (16_000,)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs a list of open files")
def test_no_file_stays_open(tmp_path):
    contents = [encoded(sweep(0.1), kind="FLAC"), b"fLaC" + bytes(2 << 20), encoded(sweep(40))[:-999]]
    data = rf.read_csv(listing(tmp_path, contents), audio="path", features=[])
    data[0]
    before = len(os.listdir("/proc/self/fd"))
    for row in (1, 2) * 5:
        data[0]
        with pytest.raises(rf.DataError):
            data[row]
    assert len(os.listdir("/proc/self/fd")) <= before
