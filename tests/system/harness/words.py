"""Replies as flat lists of words, so that a test can state one in a line."""

from harness.resp import Error, Reply


def flatten(reply: Reply) -> list[str]:
    """`nil` is a null, `EMPTY` an empty list, `BLANK` an empty string; `ERR` opens an error."""
    match reply:
        case None:
            return ["nil"]
        case Error(text):
            return ["ERR", *text.split()]
        case []:
            return ["EMPTY"]
        case list():
            return [word for item in reply for word in flatten(item)]
        case dict():
            return flatten([list(pair) for pair in reply.items()])
        case bytes():
            return [reply.decode() or "BLANK"]
    return [str(reply)]


def contains(words: list[str], wanted: list[str]) -> bool:
    """Whether `wanted` occurs in a row. `*` is any one word."""
    return any(
        all(want in ("*", words[start + place]) for place, want in enumerate(wanted))
        for start in range(len(words) - len(wanted) + 1)
    )
