import base64
import io
import pickle
import random
import sys

import pytest
from PIL import ExifTags, Image
from servers import Handler

from longthread import ConfigError, HumanMessage, ImageAttach, ImageMessage, MessageError, Thread
from longthread.messages.images.limits import within_limits


def saved(image, format="png", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def payload(message):
    return base64.b64decode(message.media[-1]["image_url"]["url"].partition(",")[2])


def sent(source, **options):
    return Image.open(io.BytesIO(payload(ImageMessage(source, **options))))


RED = saved(Image.new("RGB", (400, 200), (200, 40, 40)))


def test_attaching_makes_a_new_message_that_reaches_the_model(agent, server):
    question = HumanMessage("Which is larger?", pinned=True)
    message = question.attach(RED, detail="high").attach("https://images.invalid/a.png?b=c")
    agent().invoke(message | Thread())
    text, first, second = server.requests[0]["messages"][0]["content"]
    assert text == {"type": "text", "text": "Which is larger?"}
    assert first["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert first["image_url"]["detail"] == "high"
    assert second["image_url"] == {"url": "https://images.invalid/a.png?b=c"}
    assert not question.parts
    assert message.pinned
    assert message.id != question.id
    assert pickle.loads(pickle.dumps(message)) == message


def test_every_kind_of_source_gives_the_same_message(tmp_path):
    (path := tmp_path / "red.png").write_bytes(RED)
    inline = "data:image/png;base64," + base64.b64encode(RED).decode()
    for source in (path, "red.png", io.BytesIO(RED), inline, Image.open(io.BytesIO(RED))):
        assert ImageMessage(source) == ImageMessage(RED, ImageAttach())


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"max_size": 100}, (100, 50)),
        ({"max_width": 116}, (116, 58)),
        ({"max_height": 20, "max_width": 300}, (40, 20)),
        ({"max_pixels": 5_000}, (100, 50)),
        ({"max_size": 1}, (1, 1)),
        ({"max_size": 9_000}, (400, 200)),
    ],
)
def test_limits_keep_proportions(options, size):
    assert sent(RED, **options).size == size


def test_a_large_image_is_scaled_down_unless_a_limit_is_given():
    wide = Image.new("L", (4_096, 8))
    assert (sent(wide).width, sent(wide, max_height=8).width) == (2_000, 4_096)


def test_colour_and_quality_options():
    assert sent(RED, format="png", brightness=0.5).getpixel((0, 0)) == (100, 20, 20)
    assert len(set(sent(RED, format="png", saturation=0).getpixel((0, 0)))) == 1
    noise = Image.frombytes("L", (64, 64), random.Random(0).randbytes(64 * 64))
    assert len(sent(noise, format="png", contrast=0).getcolors()) == 1
    assert len(payload(ImageMessage(noise, quality=10))) < len(payload(ImageMessage(noise))) / 2


@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_a_photo_is_upright_and_says_nothing_of_where_it_was_taken(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "Lisbon"
    photo = saved(Image.new("RGB", (40, 20)), "jpeg", exif=exif, comment="Lisbon", xmp=b"Lisbon")
    assert photo.count(b"Lisbon") == 3
    image = sent(photo, format=format)
    assert (image.size, image.format.lower(), dict(image.getexif())) == ((20, 40), format, {})
    assert b"Lisbon" not in payload(ImageMessage(photo, format=format))


@pytest.mark.parametrize(("ink", "ground"), [("black", 255), ("white", 0)])
def test_a_drawing_on_a_clear_ground_stays_visible(ink, ground):
    drawing = Image.new("RGBA", (64, 64))
    drawing.paste(ink, (32, 32, 64, 64))
    for source in (saved(drawing), saved(drawing.quantize())):
        assert sent(source).getpixel((0, 0)) == (ground,) * 3
        assert sent(source, format="png").getpixel((0, 0))[3] == 0
    assert sent(Image.new("RGBA", (8, 8))).getpixel((0, 0)) == (255,) * 3


def test_deep_and_print_colours_survive():
    assert sent(saved(Image.new("I;16", (8, 8), 257 * 100))).getpixel((0, 0)) == (100,) * 3
    assert sent(saved(Image.new("CMYK", (8, 8)), "jpeg")).getpixel((0, 0)) == (255,) * 3


def test_a_url_is_fetched_only_on_request(server, monkeypatch):
    def get(handler):
        server.paths.append(handler.path)
        handler.send_response(200 if "red" in handler.path else 404)
        handler.send_header("content-length", str(len(RED)))
        handler.end_headers()
        handler.wfile.write(RED)

    monkeypatch.setattr(Handler, "do_GET", get, raising=False)
    ImageMessage(f"{server.url}/red.png")
    with pytest.raises(ConfigError, match="process_url=True"):
        ImageMessage(f"{server.url}/red.png", max_size=10)
    assert server.paths == []
    assert sent(f"{server.url}/red.png", process_url=True, max_size=10).size == (10, 5)
    with pytest.raises(MessageError, match=r"/gone\.png': HTTP 404$"):
        ImageMessage(f"{server.url}/gone.png?signature=secret", process_url=True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda: "missing.png", "'missing.png': No such file"),
        (lambda: b"<svg/>", "not an image"),
        (lambda: RED[:100], "truncated"),
        (lambda: 7, "give a path"),
        (lambda: io.StringIO("text"), "binary file"),
        (lambda: bytes(2**26 + 1), "over 64 MiB"),
        (lambda: saved(Image.new("1", (9_000, 9_000))), "over 80,000,000 pixels"),
    ],
)
def test_a_bad_image_gets_one_line(source, words):
    with pytest.raises(MessageError, match=words):
        ImageMessage(source())


@pytest.mark.parametrize(
    "options", [{"max_size": 0}, {"format": "gif"}, {"quality": 101}, {"contrast": -1}, {"size": 1}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=min(options)):
        ImageMessage(RED, **options)
    with pytest.raises(ConfigError, match="not both"):
        ImageMessage(RED, ImageAttach(), **options)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_an_image_in_anthropics_form_goes_to_any_api_like_one_in_openais(agent, server, api):
    ours = ImageMessage(RED)
    source = {
        "type": "base64",
        "media_type": "image/jpeg",
        "data": base64.b64encode(payload(ours)).decode(),
    }
    for message in (ours, HumanMessage([{"type": "image", "source": source}])):
        agent(api=api).invoke(message)
    assert server.requests[0] == server.requests[1]


def test_a_large_photo_on_its_side_comes_out_at_the_full_size_asked_for():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = saved(Image.new("RGB", (4_000, 400)), "jpeg", exif=exif)
    assert sent(photo, max_width=100).size == (100, 1_000)
    assert sent(photo, max_height=100).size == (10, 100)


def inline(data, kind="png"):
    url = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url, "detail": "high"}}


def opened(encoded):
    return Image.open(io.BytesIO(base64.b64decode(encoded.rpartition(",")[2])))


def test_a_part_within_the_limits_is_itself_and_needs_no_pillow(monkeypatch):
    picture = Image.new("RGB", (400, 200))
    parts = [inline(saved(picture, kind), kind) for kind in ("png", "jpeg", "gif", "webp")]
    parts.append(inline(saved(picture, "jpeg", icc_profile=bytes(300_000)), "jpeg"))
    parts += [ImageMessage("https://images.invalid/a.png").parts[0], {"type": "text", "text": "a"}]
    monkeypatch.delitem(sys.modules, "longthread.messages.images.pixels", raising=False)
    monkeypatch.delattr("longthread.messages.images.pixels", raising=False)
    monkeypatch.setitem(sys.modules, "PIL", None)
    for part in parts:
        assert within_limits(part, side=400, size=10**6) is part
    assert "longthread[images]" in within_limits(parts[0], side=399, size=10**6)["text"]
    assert "not a readable" in within_limits(inline(b"abc"), side=399, size=10**6)["text"]


def test_a_long_image_is_scaled_down_in_the_form_that_it_came_in():
    page = saved(Image.new("RGB", (128, 900), "white"))
    copy = within_limits(inline(page), side=200, size=10**6)
    image = opened(copy["image_url"]["url"])
    assert (image.size, image.format, copy["image_url"]["detail"]) == ((28, 200), "PNG", "high")
    assert copy == within_limits(inline(page), side=200, size=10**6)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(page).decode()}
    part = {"type": "image", "source": source, "cache_control": {"type": "ephemeral"}}
    data = copy["image_url"]["url"].partition(",")[2]
    assert within_limits(part, side=200, size=10**6) == part | {"source": source | {"data": data}}


@pytest.mark.parametrize(("size", "is_whole"), [(100_000, True), (5_000, False)])
def test_a_heavy_image_gives_up_quality_before_pixels(size, is_whole):
    noise = Image.frombytes("RGB", (200, 200), random.Random(0).randbytes(120_000))
    url = within_limits(inline(saved(noise)), side=2_000, size=size)["image_url"]["url"]
    assert url.startswith("data:image/jpeg;base64,")
    assert len(url.partition(",")[2]) <= size
    assert (opened(url).size == noise.size) == is_whole


@pytest.mark.parametrize("data", [b"", b"abc", RED[:10], RED[:100], b"\xff\xd8\xff\xe0\0"])
def test_data_that_is_no_image_becomes_text(data):
    assert "cannot be shown" in within_limits(inline(data), side=100, size=10**6)["text"]
