"""Any text as LaTeX that prints it, with about the width that it takes."""

# ruff: noqa: RUF001  (Its tables list characters that look like others.)

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple


class Glyph(NamedTuple):
    """A line may break between two, but not within one."""

    latex: str
    width: float  # In ems of Computer Modern, rounded up.


Text = tuple[Glyph, ...]
SPACE = Glyph(" ", 0.34)
SENTENCE_SPACE = 0.12  # What TeX adds to a space after a full stop or the like.

# pdflatex's own fonts lack most scripts, so there a character stands as its code. A document may define this itself.
OTHER_CHARACTER = r"\dogmpichar"
OTHER_CHARACTER_DEFINITION = rf"\providecommand{{{OTHER_CHARACTER}}}[2]{{\ifdefined\Umathchar#2\else[U+#1]\fi}}%"


def _commands(characters: str, names: str) -> dict[str, str]:
    return {character: f"\\{name}" for character, name in zip(characters, names.split(), strict=True)}


MATHEMATICAL = {
    **_commands("αβγδεζηθικλμ", "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu"),
    **_commands("νξπρςστυφχψω", "nu xi pi rho varsigma sigma tau upsilon varphi chi psi omega"),
    **_commands("ϵϑϕϖϱΓΔΘΛΞ", "epsilon vartheta phi varpi varrho Gamma Delta Theta Lambda Xi"),
    **_commands("ΠΣΥΦΨΩℓ∞∂∇", "Pi Sigma Upsilon Phi Psi Omega ell infty partial nabla"),
    **_commands("±∓×÷·≤≥≠≈∼≡∝", "pm mp times div cdot leq geq neq approx sim equiv propto"),
    **_commands("→←↔⇒↑↓∈√∑‖•", "to leftarrow leftrightarrow Rightarrow uparrow downarrow in surd Sigma Vert bullet"),
    # TeX has no command for a Greek letter that looks like a Latin one.
    **{greek: rf"\mathrm{{{latin}}}" for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)},
    "ο": "o",
    "−": "-",
    "°": r"{}^\circ",
}
TEXTUAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{
        character: f"{command}{{}}"
        for character, command in (
            _commands("\\~^<>|", "textbackslash textasciitilde textasciicircum textless textgreater textbar")
            | _commands("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i")
            | _commands("–—‘’", "textendash textemdash textquoteleft textquoteright")
            | _commands("“”¡¿", "textquotedblleft textquotedblright textexclamdown textquestiondown")
        ).items()
    },
    # After the end of a row, these would be read as part of it.
    "[": "{[}",
    "*": "{*}",
    # Only the typewriter font has a straight quote.
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
}
ACCENTS = _commands(
    "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "` ' ^ ~ = u . \" r H v d c"
)
WIDTHS = {
    **dict.fromkeys("ijl,'[]|ı", 0.31),
    **dict.fromkeys(".:;!", 0.28),
    **dict.fromkeys("frstI()-", 0.4),
    **dict.fromkeys("0123456789acegz_/*", 0.5),
    **dict.fromkeys("dhknoquvxy", 0.56),
    **dict.fromkeys("bp", 0.59),  # With the gap that TeX puts before a round letter.
    **dict.fromkeys("mMW%#ÆŒ—", 1.03),
}
USUAL_WIDTH, WIDEST = 0.8, 1.1


@lru_cache(maxsize=4096)
def as_latex(text: str) -> Text:
    glyphs: list[Glyph] = []
    for character in unicodedata.normalize("NFC", text):
        glyph = _glyph(character)
        if character in "-'" and glyphs and glyphs[-1].latex.endswith(character):
            glyph = glyph._replace(latex=f"{{}}{character}")  # Or two would merge into a dash or a quote.
        if glyph == SPACE and glyphs and glyphs[-1].latex[-1] in ".:;!?)]'":
            glyphs[-1] = glyphs[-1]._replace(width=glyphs[-1].width + SENTENCE_SPACE)
        glyphs.append(glyph)
    return tuple(glyphs)


def formula_as_latex(formula: str) -> Text:
    """Matplotlib also reads Greek letters and bare `#`, `%` and `&` in a formula, which LaTeX does not."""

    def spelled(match: re.Match[str]) -> str:
        own = match[0]
        return f"{{{MATHEMATICAL[own]}}}" if own in MATHEMATICAL else rf"{{\mbox{{{_glyph(own).latex}}}}}"

    symbols = re.sub(r"[${}_^ ]", "", re.sub(r"\\[a-zA-Z]+", "x", formula))
    width = sum(max(USUAL_WIDTH, _glyph(one).width) + 0.6 * (one in "+-=<>") for one in symbols)
    return (Glyph(re.sub(r"[^ -~]|(?<!\\)[#%&]", spelled, formula), width),)


@cache
def _glyph(character: str) -> Glyph:
    if character.isspace():
        return SPACE
    if character in MATHEMATICAL:
        return Glyph(f"${MATHEMATICAL[character]}$", WIDEST if character in "∞→←↔⇒∇√ΔΜϖ" else USUAL_WIDTH)
    if character in TEXTUAL or "!" <= character <= "~":
        return Glyph(TEXTUAL.get(character, character), WIDTHS.get(character, USUAL_WIDTH))
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks == ["\u0301"] and base in MATHEMATICAL:  # A text accent would stand beside a Greek letter.
        return _glyph(base)._replace(latex=rf"$\acute{{{MATHEMATICAL[base]}}}$")
    if len(marks) == 1 and marks[0] in ACCENTS and base.isascii() and base.isalpha():
        return _glyph(base)._replace(latex=f"{ACCENTS[marks[0]]}{{{base}}}")
    kind, plain = unicodedata.decomposition(character).partition(" ")[0], unicodedata.normalize("NFKC", character)
    if kind.startswith("<") and not any(map(_is_code, parts := [_glyph(one) for one in plain])):
        latex = "".join(part.latex for part in parts)  # Such as a ligature, the micro sign or a raised digit.
        script = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}.get(kind, "")
        return Glyph(f"{script}{{{latex}}}", sum(part.width for part in parts))
    code = f"{ord(character):04X}"
    latex = f"{OTHER_CHARACTER}{{{code}}}{{{character}}}" if character.isprintable() else f"{{[}}U+{code}]"
    return Glyph(latex, sum(WIDTHS.get(one, USUAL_WIDTH) for one in f"[U+{code}]"))


def _is_code(glyph: Glyph) -> bool:
    return glyph.latex.startswith((OTHER_CHARACTER, "{[}U+"))
