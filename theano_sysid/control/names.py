"""Users' text, made harmless inside printed source."""

import json
import keyword
import re
import sys
import unicodedata

_C_HEADERS = (
    "alloca assert complex ctype endian errno fcntl features fenv float inttypes iso646 limits "
    "locale malloc math memory pthread sched setjmp signal stdalign stdarg stdatomic stdbool "
    "stddef stdint stdio stdlib stdnoreturn string strings tgmath threads time uchar unistd wchar "
    "wctype"
)
# A file of such a name would hide the real one from the compiler or from `import`.
_TAKEN = {*_C_HEADERS.split(), *sys.stdlib_module_names, "numpy"}
_LONGEST = 48


def identifier(name: str) -> str:
    """A name for files and a prefix for functions, valid in C and Python."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    word = "_".join(re.findall("[A-Za-z0-9]+", plain))[:_LONGEST]
    if not word:
        return "model"
    usable = word[0].isalpha() and not keyword.iskeyword(word) and word.lower() not in _TAKEN
    return word if usable else f"model_{word}"


def c_comment(text: str) -> str:
    """`text` as a JSON string that neither opens nor ends a comment, and holds no trigraph."""
    risky = r"(?<=/)\*|\*(?=/)|(?<=\?)\?"
    return re.sub(risky, lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text))
