"""Any text as LaTeX that prints it."""

# ruff: noqa: RUF001  (It lists characters that look like others.)

import re
import unicodedata
from functools import cache

from pylatexenc.latexencode import unicode_to_latex

LONGEST_WORD = 26  # In a longer one, LaTeX may break the line anywhere.
LAST_RESORT_BREAK = r"\penalty999 "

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


def as_latex(text: str) -> str:
    return " ".join(map(_word, re.split(r"\s", unicodedata.normalize("NFC", text))))


def formula_as_latex(formula: str) -> str:
    """Matplotlib also reads Greek letters and bare `#`, `%` and `&` in a formula, which LaTeX does not."""

    def spelled(match: re.Match[str]) -> str:
        latex = _character(match[0])
        return f"{{{latex[1:-1]}}}" if latex.startswith("$") else rf"{{\mbox{{{latex}}}}}"

    return re.sub(r"[^ -~]|(?<!\\)[#%&]", spelled, formula)


def _word(word: str) -> str:
    characters = list(map(_character, word))
    latex = (LAST_RESORT_BREAK if sum(map(len, characters)) > LONGEST_WORD else "").join(characters)
    return re.sub(r"([-'])(?=\1)", r"\1{}", latex)  # Or two would merge into a dash or a quote.


@cache
def _character(character: str) -> str:
    if PRINTABLE.match(character):
        latex = unicode_to_latex(character, replacement_latex_protection="braces-after-macro")
        return OVERRIDES.get(character) or re.sub(r"^\\ensuremath\{(.*)\}$", r"$\1$", latex)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and (accent := ACCENTS.get("".join(marks))):
        return f"\\{accent}{{{letter}}}"
    code = f"{ord(character):04X}"
    return f"{OTHER_CHARACTER}{{{code}}}{{{character}}}" if character.isprintable() else f"{{[}}U+{code}]"
