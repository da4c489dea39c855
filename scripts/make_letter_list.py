"""Print the letters beyond ASCII of Europe's languages and a few more, from Unicode's CLDR.

    npm install cldr-core cldr-misc-full
    python scripts/make_letter_list.py node_modules > cnfmce/_training/alphabet/letters.txt

Each line has a language and its main exemplar characters. The most spoken languages come first.
A language is Europe's if it has an official status in a territory there.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

EUROPE = "150"  # in UN M49
OTHER_LANGUAGES = ("az", "hy", "ka", "kk", "tr", "vi")
OLDER_FORMS = {"ro": "şţ"}  # ISO 8859-2 has only these, so much text still does


def main(folder: Path) -> None:
    speakers, languages = Counter[str](), set(OTHER_LANGUAGES)
    parts = supplemental(folder, "territoryContainment")
    europe = {code for part in parts[EUROPE]["_contains"] for code in parts[part]["_contains"]}
    for code, territory in supplemental(folder, "territoryInfo").items():
        for language, use in territory.get("languagePopulation", {}).items():
            share = float(use["_populationPercent"]) / 100
            speakers[language] += round(share * int(territory["_population"]))
            if code in europe and "_officialStatus" in use:
                languages.add(language)
    for language in sorted(languages, key=lambda language: (-speakers[language], language)):
        locale = language.replace("_", "-")
        file = folder / "cldr-misc-full" / "main" / locale / "characters.json"
        if file.exists():
            found = json.loads(file.read_bytes())["main"][locale]["characters"]
            listed = found["exemplarCharacters"] + OLDER_FORMS.get(language, "")
            letters = sorted(letter for letter in set(listed) if not letter.isascii())
            if letters:
                print(locale, "".join(letters))


def supplemental(folder: Path, name: str) -> Any:
    file = folder / "cldr-core" / "supplemental" / f"{name}.json"
    return json.loads(file.read_bytes())["supplemental"][name]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
