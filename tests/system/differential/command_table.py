"""The data commands that a server says it has, with their keywords."""

from collections.abc import Iterator

from differential.request import Request
from harness import Node, Reply

_DATA_GROUPS = {b"string", b"generic", b"stream", b"transactions"}

# Filed under "generic", but about replication.
_NOT_DATA = {"wait", "waitaof"}

# A command's name, and one of its keywords or "" for the command itself.
Feature = tuple[str, str]


def features_offered(node: Node) -> set[Feature]:
    with node.connect(3) as connection:
        commands = dict(_leaves(connection.call("COMMAND", "DOCS")))
        rows = connection.call("COMMAND", "INFO", *commands)
    return {
        (name, keyword)
        for (name, docs), (_, _, flags, *_) in zip(commands.items(), rows, strict=True)
        if docs[b"group"] in _DATA_GROUPS or {"write", "readonly"} & set(flags)
        if name not in _NOT_DATA
        for keyword in ("", *_keywords(docs))
    }


def features_used(request: Request) -> set[Feature]:
    name = request.name
    return {(name, ""), *((name, word.decode("latin-1")) for word in request.words[1:])}


def _leaves(commands: Reply) -> Iterator[tuple[str, Reply]]:
    for name, docs in commands.items():
        if b"subcommands" in docs:
            yield from _leaves(docs[b"subcommands"])
        else:
            yield name.decode(), docs


def _keywords(node: Reply) -> Iterator[str]:
    for argument in node.get(b"arguments", ()):
        if b"token" in argument:
            yield argument[b"token"].decode()
        yield from _keywords(argument)
