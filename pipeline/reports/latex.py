"""Tables in LaTeX, for the booktabs and graphicx packages. Text is escaped here and nowhere else."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate

from pipeline.reports.document import Table, WithMath

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # at the start of a row, they would be arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"{\ttfamily\symbol{34}}"}
    | {"\u2212": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "≠": r"$\neq$", "⊕": r"$\oplus$"}
    | {"±": r"$\pm$", "†": r"$^{\dagger}$", "‡": r"$^{\ddagger}$"}
    | dict.fromkeys(map(chr, [*range(32), *range(127, 160)]), "")
)
_LONE_GREEK = re.compile(r"(?<![\u0370-\u03ff])[\u03b1-\u03be\u03c0\u03c1\u03c3-\u03c9ΓΔΘΛΞΠΣΦΨΩ](?![\u0370-\u03ff])")
KEY_PATTERN = r"[A-Za-z0-9_:./+-]+"  # of a label or a citation
SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


def _greek_as_math(letter: re.Match[str]) -> str:
    """Writes a Greek letter as math, the only way in which pdfLaTeX has it."""
    name = unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name if letter[0].islower() else name.capitalize()}$"


def _escape(text: str) -> str:
    escaped = re.sub(r"\s+", " ", text).translate(_ESCAPES)
    return _LONE_GREEK.sub(_greek_as_math, re.sub(r"-(?=-)", "-{}", escaped))


def math_pieces(text: str) -> list[str]:
    """Splits a text into plain text and math, in turn. Raises a `ValueError` that says what would stop LaTeX."""
    pieces = re.split(r"(?<!\\)\$", text.strip())
    if len(pieces) % 2 == 0:
        raise ValueError(r"a $ is not closed; write \$ for a dollar sign")
    for math in pieces[1::2]:
        bare = re.sub(r"\\.", "x", math)
        depths = list(accumulate(bare, lambda depth, sign: depth + (sign == "{") - (sign == "}"), initial=0))
        if not bare.strip() or min(depths) < 0 or depths[-1] or set(bare) & set("%#&"):
            raise ValueError(f"LaTeX cannot set ${math}$; pair its braces, and put a backslash before %, # and &")
    return pieces


def escape_latex(text: object) -> str:
    """Escapes any text. In a `WithMath`, what stands between dollar signs stays LaTeX."""
    if not isinstance(text, WithMath):
        return _escape(str(text).strip())
    pieces = math_pieces(text)
    pieces[::2] = [_escape(piece.replace(r"\$", "$")) for piece in pieces[::2]]
    pieces[1::2] = [_LONE_GREEK.sub(lambda x: _greek_as_math(x).strip("$") + " ", math) for math in pieces[1::2]]
    return "$".join(pieces)


def table_environment(
    caption: str,
    label: str,
    alignment: str,
    header: Sequence[str],
    groups: Sequence[Sequence[Sequence[str]]],
    wide: bool = True,
) -> str:
    """Writes a table from escaped text. `header` is whole lines, and a rule parts the groups of rows."""
    environment = "table*" if wide else "table"
    key = re.sub(r"[^A-Za-z0-9_:./+-]", "-", label)
    lines = [
        rf"\begin{{{environment}}}",
        r"\centering\footnotesize",
        rf"\caption{{{caption}}}" + (rf"\label{{{key}}}" if key else "") + r"\smallskip",
        SHRINK_TO_FIT + "{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *header,
    ]
    for rows in groups:
        lines += [r"\midrule", *(" & ".join(row) + r" \\" for row in rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", rf"\end{{{environment}}}", ""])


def comments(caveats: Sequence[str]) -> str:
    """Writes what an author must know about a table, and may word otherwise in the paper."""
    return "".join(f"% Caveat: {' '.join(caveat.split())}\n" for caveat in caveats)


def plain_table(caption: str, table: Table, label: str = "", alignment: str = "", rule_each_row: bool = False) -> str:
    """Writes a table of text. Without an `alignment`, each column is set left."""
    rows = [[escape_latex(cell) for cell in row] for row in table.rows]
    header = [" & ".join(map(escape_latex, table.header)) + r" \\"]
    groups = [[row] for row in rows] if rule_each_row else [rows]
    return table_environment(escape_latex(caption), label, alignment or "l" * len(table.header), header, groups)
