"""Any text as LaTeX that prints it."""

# ruff: noqa: RUF001  (It lists characters that look like others.)

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from pylatexenc.latexencode import unicode_to_latex


class Glyph(NamedTuple):
    """A line may break between two, but not within one."""

    latex: str
    width: int  # About how many digits would cover it.


Text = tuple[Glyph, ...]
SPACE = Glyph(" ", 1)
NARROW = re.compile(r"[a-ln-vx-z0-9.,:;()/_-]")

# pylatexenc knows further characters, but many of its commands for those need packages or fonts.
PRINTABLE = re.compile(r"[!-~¡-ª¬®-·¹º¼-¿ÆØßæøıŁłŒœΑ-ΡΣ-Ωά-ία-ωό-ώϑϕϖϱϵ–—‖‘’“”•…⁰ⁱ⁴-₎€ℓ←-↔⇒∂∇∈∑−∓√∝∞∼≈≠≡≤≥×÷ﬀ-ﬄ]")
# It leaves these as they are. But after a row's end, the first two would be read as part of that, and the default font
# has other signs in the places of the rest.
OVERRIDES = {"[": "{[}", "*": "{*}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\`{}"}
# It also puts wrong accents on some letters, such as ű, so those are taken apart.
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)

# Any other character stands as its code, unless the engine or the document can do better.
OTHER_CHARACTER = r"\dogmpichar"
OTHER_CHARACTER_DEFINITION = rf"\providecommand{{{OTHER_CHARACTER}}}[2]{{\ifdefined\Umathchar#2\else[U+#1]\fi}}%"


def as_latex(text: str) -> Text:
    glyphs: list[Glyph] = []
    for character in unicodedata.normalize("NFC", text):
        glyph = _glyph(character)
        if character in "-'" and glyphs and glyphs[-1].latex.endswith(character):
            glyph = glyph._replace(latex=f"{{}}{character}")  # Or two would merge into a dash or a quote.
        glyphs.append(glyph)
    return tuple(glyphs)


def formula_as_latex(formula: str) -> Text:
    """Matplotlib also reads Greek letters and bare `#`, `%` and `&` in a formula, which LaTeX does not."""

    def spelled(match: re.Match[str]) -> str:
        latex = _glyph(match[0]).latex
        return f"{{{latex[1:-1]}}}" if latex.startswith("$") else rf"{{\mbox{{{latex}}}}}"

    return (Glyph(re.sub(r"[^ -~]|(?<!\\)[#%&]", spelled, formula), len(formula)),)


@cache
def _glyph(character: str) -> Glyph:
    if character.isspace():
        return SPACE
    if PRINTABLE.match(character):
        latex = OVERRIDES.get(character) or unicode_to_latex(
            character, replacement_latex_protection="braces-after-macro"
        )
        return Glyph(re.sub(r"^\\ensuremath\{(.*)\}$", r"$\1$", latex), 1 if NARROW.match(character) else 2)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and (accent := ACCENTS.get("".join(marks))):
        return _glyph(letter)._replace(latex=f"\\{accent}{{{letter}}}")
    code = f"{ord(character):04X}"
    latex = f"{OTHER_CHARACTER}{{{code}}}{{{character}}}" if character.isprintable() else f"{{[}}U+{code}]"
    return Glyph(latex, 10)
