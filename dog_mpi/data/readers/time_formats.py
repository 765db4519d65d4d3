"""From the text of a time stamp to a moment, whatever the host's own zone is."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dog_mpi.errors import InputError

ISO_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T]+(\d\d?)(.*))?")
NAMES_OF_UTC = ("UTC", "GMT", "Z")
DIGITS = {"%Y": 4, "%j": 3} | dict.fromkeys(["%y", "%m", "%d", "%H", "%I", "%M", "%S"], 2)
PACKED_FIELDS = f"((?:{'|'.join(DIGITS)})+)"
PACKED_FORMAT = re.compile(rf"{PACKED_FIELDS}(?:\.{PACKED_FIELDS})?")
# strptime silently drops or misplaces these fields unless one of their companions is there too.
COMPANIONS = {
    "p": ("I", "%p needs %I, the hour from 1 to 12, in the place of %H"),
    "I": ("p", "%I needs %p, which is AM or PM; the hour from 0 to 23 is %H"),
    "M": ("HIS", "%M is the minute, and needs an hour; the month is %m"),
    "dY": ("mbB", "%d and %Y need the month, which is %m; %M is the minute"),
    "U": ("wuaA", "%U needs the day of the week, %w"),
    "W": ("wuaA", "%W needs the day of the week, %w"),
}


class ZoneNameError(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"the zone's name {name!r} is not read, since such names mean different zones in different countries; "
            "write offsets, such as +01:00, which are %z in data.time_format"
        )


def check_format(format: str) -> None:
    fields = re.findall("%(.)", format)
    for needy, (companions, rule) in COMPANIONS.items():
        if set(needy) <= set(fields) and not set(companions) & set(fields):
            raise InputError(f"data.time_format={format}: {rule}")


def parse_time(text: str, format: str | None, is_number: bool = False) -> datetime:
    """Dates in ISO 8601 are read beside those that fit a format, since sites differ. 24:00 is the end of its day."""
    if format is not None:
        if moment := _formatted(_with_zeros(text, format, is_number), format):
            return moment
        if not ISO_DATE.fullmatch(text) or re.match("%Y.%d", format) or not (moment := _iso(text)):
            raise ValueError(f"{text!r} does not fit data.time_format={format}")
    elif not (moment := _iso(text)):
        raise ValueError(
            f"{text!r} is not a time such as 2024-05-31 17:00; for another form, set data.time_format, "
            "to '%d/%m/%Y %H:%M' say"
        )
    return moment


def _iso(text: str) -> datetime | None:
    text, days = re.sub(" ?(UTC|GMT)$", "Z", text), 0
    if parts := ISO_DATE.fullmatch(text):
        year, month, day, hour, rest = parts.groups("")
        if zone := re.search(r" (?![AP]M$)([A-Z]{2,5})$", rest):
            raise ZoneNameError(zone[1])
        if hour == "24" and re.fullmatch(r"(:?00)*(\.0+)? ?(Z|[-+].*)?", rest):
            hour, days = "00", 1
        text = f"{year}-{month:0>2}-{day:0>2} {hour:0>2}{rest}"
    if re.search(r"[ T]\d\d(:?\d\d)?[.,]\d", text):  # Python would take the 15 of 10.15 for a fraction of a second.
        return None
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text) + timedelta(days)
    return None


def _formatted(text: str, format: str) -> datetime | None:
    if "%Z" not in format:
        return _with_hour_24(text, format)
    for name in re.findall("[A-Za-z]+", text):  # strptime knows only the host's own zone, and drops even that.
        if moment := _formatted(text, format.replace("%Z", name)):
            if not moment.tzinfo and name.upper() not in NAMES_OF_UTC:
                raise ZoneNameError(name)
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    return None


def _with_hour_24(text: str, format: str) -> datetime | None:
    with suppress(ValueError, re.error):
        return datetime.strptime(text, format)
    with suppress(ValueError, OverflowError, re.error):
        day = datetime.strptime(text, format.replace("%H", "24"))
        return None if day.minute or day.second or day.microsecond else day + timedelta(days=1)
    return None


def _with_zeros(text: str, format: str, is_number: bool) -> str:
    """Puts back the zeros that a stamp loses when it is stored as a number, as 01112024 and 10.20 do."""
    words, forms = text.split(), format.split()
    if len(words) != len(forms):
        return text
    for place, (word, form) in enumerate(zip(words, forms, strict=True)):
        number, packed = re.fullmatch(r"(\d+)(?:\.(\d*))?", word), PACKED_FORMAT.fullmatch(form)
        if number and packed:
            (whole, decimals), (before, after) = number.groups(""), packed.groups("")
            if not after and not decimals.strip("0"):
                words[place] = whole.zfill(_digits(before))
            elif after.startswith(("%H", "%M", "%S")) or (after and is_number):  # As text, 1.3 may be 1 March.
                words[place] = f"{whole.zfill(_digits(before))}.{decimals.ljust(_digits(after), '0')}"
    return " ".join(words)


def _digits(fields: str) -> int:
    return sum(DIGITS[field] for field in re.findall("%.", fields))
