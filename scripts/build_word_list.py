"""Rebuilds the English word list that tells a typo from another word.

    python scripts/build_word_list.py /usr/share/dict/scowl

The folder holds SCOWL's lists, as installed by Debian's `scowl` package (version 2020.12.07).
"""

import gzip
import re
import sys
from itertools import groupby
from pathlib import Path

from toolmend.names._words import ENGLISH_FILE, PREFIX_LENGTH

# Larger sizes add rare words that are more often typos, such as "calender".
LARGEST_SIZE = 60


def read_words(folder: Path) -> set[str]:
    words: set[str] = set()
    for path in folder.iterdir():
        listed = re.fullmatch(r"(?:english|american|british)-[a-z-]+\.(\d+)", path.name)
        if listed and int(listed[1]) <= LARGEST_SIZE:
            text = path.read_text(encoding="utf-8").lower()
            words.update(re.findall(r"(?m)^[a-z]{3,}$", text))
    return words


def main() -> None:
    words = read_words(Path(sys.argv[1])) if len(sys.argv) == 2 else None
    if not words:
        sys.exit(__doc__)
    lines = [
        f"{prefix}: {' '.join(word[PREFIX_LENGTH:] for word in group)} \n"
        for prefix, group in groupby(sorted(words), key=lambda word: word[:PREFIX_LENGTH])
    ]
    ENGLISH_FILE.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    print(f"Wrote {len(words):,} words to {ENGLISH_FILE}")


if __name__ == "__main__":
    main()
