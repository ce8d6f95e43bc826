"""Uses parts of the standard library that load code or data on first use. Each is checked in the call."""

import decimal
import email
import hashlib
import random
from datetime import datetime, timedelta

from trimtab import Context, Object, Output

UNSEEDED, SEEDED = random.Random(), random.Random(1)


def reconcile(cx: Context, parent: Object) -> Output:
    import importlib.metadata
    import importlib.resources
    import zoneinfo

    assert datetime.strptime("2 Jan 2030", "%d %b %Y") == datetime(2030, 1, 2)
    assert datetime(2030, 7, 1, tzinfo=zoneinfo.ZoneInfo("America/New_York")).utcoffset() == timedelta(hours=-4)
    assert "Asia/Tokyo" in zoneinfo.available_timezones()
    assert ["ü".encode(codec) for codec in ("cp1252", "utf-16-be", "idna")] == [b"\xfc", b"\0\xfc", b"xn--tda"]
    assert "世".encode("shift_jis") == b"\x90\xa2"
    assert decimal.Decimal("0.1") + decimal.Decimal("0.2") == decimal.Decimal("0.3")
    assert hashlib.pbkdf2_hmac("sha1", b"password", b"salt", 2).hex().startswith("ea6c014dc72d6f8c")
    assert email.message_from_string("Subject: hello\n\n")["subject"] == "hello"
    # No analysis can foresee this one.
    assert importlib.import_module("toml" + "lib").loads("a = 1") == {"a": 1}
    data = importlib.resources.files("tzdata")
    assert "Europe/Berlin" in data.joinpath("zones").read_text()
    assert "zones" in [entry.name for entry in data.iterdir()]
    assert importlib.metadata.version("tzdata") == importlib.import_module("tzdata").__version__
    assert SEEDED.random() == random.Random(1).random()
    # These must differ between live calls.
    cx.set_status({"greeting": f"{random.random()} {UNSEEDED.random()}"})
    return []
