"""Which field of a record holds the text."""

from collections.abc import Collection

from cnfmce._base.errors import InputError


def named_field(names: Collection[str], wanted: str | None) -> str | None:
    """The field that was asked for, or else `text`, or else `content`, in any case and spacing."""
    for target in [wanted] if wanted else ["text", "content"]:
        if target in names:
            return target
        for name in names:
            if name.strip().casefold() == target.strip().casefold():
                return name
    return None


def text_field(
    where: object, names: Collection[str], strings: Collection[str], wanted: str | None
) -> str:
    found = named_field(names, wanted)
    if found is None and not wanted and len(strings) == 1:
        (found,) = strings
    if found is None:
        fault = f"has no field {wanted!r}" if wanted else "has no obvious text field"
        listed = ", ".join(repr(name[:40]) for name in list(names)[:30]) or "none"
        raise InputError(
            f"{where} {fault}; its fields are {listed}.\n"
            "Choose one with --text-column, or read files whole with --input-format text"
        )
    return found
