"""Text that stays text in Markdown and LaTeX, whatever a user has named a method."""

import re

_LATEX = {
    "&": r"\&",
    "%": r"\%",
    "$": r"\$",
    "#": r"\#",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "²": "$^2$",
    "′": "$'$",
    "×": r"$\times$",
    "–": "--",
    "†": r"$\dagger$",
}
_IN_LATEX_FONTS = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ý]")  # ASCII, and most of Latin-1's letters


def escape_markdown(text: str) -> str:
    """Text with no emphasis, links, cell borders or HTML."""
    escaped = re.sub(r"([\\`*_|~$]|\](?=[(\[]))", r"\\\1", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escape_latex(text: str) -> str:
    """Text that pdflatex accepts. It stops at a character that its fonts lack, so those become code points.

    >>> print(escape_latex("5% 噪"))
    5\\% (U+566A)
    """
    return "".join(map(_latex_character, text))


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if _IN_LATEX_FONTS.match(character):
        return character
    return f"(U+{ord(character):04X})"
