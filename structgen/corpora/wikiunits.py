"""The measurement that a {{convert}} template was given, in words or symbols."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class _Unit(NamedTuple):
    symbol: str  # Empty for a unit that is always written out.
    singular: str
    plural: str


# A unit's codes, its symbol and its name, in which "~" stands for the plural's "s".
# The codes and their meanings are those of Wikipedia's Module:Convert/data.
_TABLE = """
    m:m:metre~; km:km:kilometre~; cm:cm:centimetre~; mm:mm:millimetre~; nm:nm:nanometre~;
    um μm:μm:micrometre~; mi:mi:mile~; mile miles::mile~; smi:mi:statute mile~;
    ft feet foot:ft:foot; in inch inches:in:inch; yd yard yards:yd:yard~; nmi:nmi:nautical mile~;
    fathom::fathom~; furlong::furlong~; chain ch::chain~;
    AU au:AU:astronomical unit~; ly:ly:light-year~; pc:pc:parsec~;
    m2 m² sqm:m²:square metre~; km2 km² sqkm:km²:square kilometre~; cm2:cm²:square centimetre~;
    sqmi mi2:sq mi:square mile~; sqft ft2:sq ft:square foot; sqin in2:sq in:square inch;
    sqyd:sq yd:square yard~; ha:ha:hectare~; acre acres::acre~;
    m3:m³:cubic metre~; km3:km³:cubic kilometre~; cm3:cm³:cubic centimetre~;
    cc:cc:cubic centimetre~; L l:L:litre~; mL ml:mL:millilitre~; cuft ft3::cubic foot;
    cuin in3::cubic inch; cuyd::cubic yard~; cumi::cubic mile~; acre.ft acre-ft::acre-foot;
    USgal usgal::US gallon~; impgal::imperial gallon~; oilbbl::barrel~;
    g:g:gram~; kg:kg:kilogram~; mg:mg:milligram~; t tonne::tonne~; MT::metric ton~;
    lb lbs:lb:pound~; oz:oz:ounce~; ozt::troy ounce~; st:st:stone; carat::carat~;
    LT::long ton~; ST::short ton~;
    C °C C-change:°C:degree~ Celsius; F °F F-change:°F:degree~ Fahrenheit; K:K:kelvin~;
    mph:mph:mile~ per hour; km/h kph:km/h:kilometre~ per hour; kn knot knots::knot~;
    s:s:second~; min:min:minute~; h:h:hour~; d::day~; yr year::year~;
    W:W:watt~; kW:kW:kilowatt~; MW:MW:megawatt~; GW:GW:gigawatt~; hp:hp:horsepower;
    bhp:bhp:brake horsepower; shp:shp:shaft horsepower; PS::metric horsepower;
    J:J:joule~; kJ:kJ:kilojoule~; MJ:MJ:megajoule~; kcal:kcal:kilocalorie~;
    kWh:kWh:kilowatt-hour~; GWh:GWh:gigawatt-hour~; N:N:newton~; kN:kN:kilonewton~;
    Pa:Pa:pascal~; hPa:hPa:hectopascal~; kPa:kPa:kilopascal~; MPa:MPa:megapascal~;
    bar::bar~; mbar:mbar:millibar~; psi:psi:pound~ per square inch; PD::inhabitant~
"""
_PLURALS = {"foot": "feet", "inch": "inches"}
_UNITS = {
    code: _Unit(
        symbol,
        name.replace("~", ""),
        re.sub(r"foot$|inch$", lambda word: _PLURALS[word[0]], name.replace("~", "s")),
    )
    for codes, symbol, name in (row.strip().split(":") for row in _TABLE.split(";"))
    for code in codes.split()
}
# Only these make one measurement, as in 6 ft 4 in.
_SUBDIVISIONS = {
    "mi": ("ch", "chain", "furlong", "yd", "ft"),
    "yd": ("ft",),
    "ft": ("in",),
    "st": ("lb",),
    "lb": ("oz",),
}
_MULTIPLE = re.compile(r"e(?:3|6|9|12)|[kMGT](?=oilbbl|cuft|USgal|impgal)")
_MULTIPLES = {
    prefix: word
    for word, prefixes in [
        ("thousand", "e3 k"),
        ("million", "e6 M"),
        ("billion", "e9 G"),
        ("trillion", "e12 T"),
    ]
    for prefix in prefixes.split()
}
_RANGES = {
    **{word: f" {word.removesuffix('(-)')} " for word in ("to", "to(-)", "and", "and(-)", "or")},
    **dict.fromkeys(("by", "x", "\xd7"), " by "),
    **dict.fromkeys(("-", "\u2013"), "\u2013"),
    **dict.fromkeys(("+/-", "±"), " ± "),
}
_NUMBER = re.compile(r"[-\u2212]?(?:\d[\d,]*(?:\.\d+)?|\.\d+|(?:\d+\+)?\d+/\d+)")
# Any other display leaves out the given measurement or its unit, or adds words of its own.
_PLAIN_DISPLAYS = frozenset({"", "b", "or", "flip", "sqbr", "br", "comma", "semicolon"})


def measurement(values: Sequence[str], options: Mapping[str, str]) -> str | None:
    """The measurement without its conversion, or None if any part of it is unknown."""
    adjective = options.get("adj") or options.get("sing") or "off"
    if options.get("disp", "") not in _PLAIN_DISPLAYS or adjective not in ("on", "off", "mid"):
        return None
    if (abbreviation := options.get("abbr", "")) == "values":
        return None
    rest, parts = list(filter(None, values)), list[str]()
    ending = rest.pop() if adjective == "mid" and len(rest) > 2 else ""
    code = ""
    # A number at the very end is the conversion's precision.
    while len(rest) > 1 and _NUMBER.fullmatch(rest[0]):
        amount = _number(rest.pop(0))
        while len(rest) > 2 and rest[0] in _RANGES and _NUMBER.fullmatch(rest[1]):
            amount += _RANGES[rest.pop(0)] + _number(rest.pop(0))
        if code and rest[0] not in _SUBDIVISIONS.get(code, ()):
            return None
        code = rest.pop(0)
        if multiple := _MULTIPLE.match(code):
            amount, code = f"{amount} {_MULTIPLES[multiple[0]]}", code[multiple.end() :]
        unit = _unit(code)
        if unit is None:
            return None
        # Alone, as in "5 in long", this symbol would read as a word.
        style = abbreviation or ("off" if unit.symbol == "in" and not parts else "")
        parts.append(_phrase(amount, unit, adjective != "off", style))
    text = (" " if adjective == "off" or abbreviation == "on" else "-").join(parts)
    if options.get("sp") == "us":
        text = text.replace("metre", "meter").replace("litre", "liter")
    return text + ending if text and ending[:1] in ("", "-") else None


def _number(text: str) -> str:
    return text.replace("-", "\u2212").replace("+", " ")


def _unit(code: str) -> _Unit | None:
    top, slash, bottom = code.partition("/")
    if code in _UNITS or not slash:
        return _UNITS.get(code)
    # "a" is a year only below the line. Alone it is the are, 100 m².
    unit, per = _UNITS.get(top), _UNITS.get("year" if bottom == "a" else bottom)
    if unit is None or per is None:
        return None
    symbol = f"{unit.symbol}/{per.symbol}" if unit.symbol and per.symbol else ""
    return _Unit(symbol, f"{unit.singular} per {per.singular}", f"{unit.plural} per {per.singular}")


def _phrase(amount: str, unit: _Unit, is_adjective: bool, abbreviation: str) -> str:
    by_default = not is_adjective or unit.symbol.startswith("°")
    if unit.symbol and (abbreviation in ("on", "in") or (by_default and abbreviation != "off")):
        return f"{amount} {unit.symbol}"
    if is_adjective:
        return f"{amount} {unit.singular}".replace(" ", "-")
    return f"{amount} {unit.singular if re.fullmatch('1(/[0-9]+)?', amount) else unit.plural}"
