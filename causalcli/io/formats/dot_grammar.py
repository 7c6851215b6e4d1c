"""Reads DOT, and dagitty's language, which is DOT's grammar with more operators.

pydot takes `--` in a digraph for an arrow and fails on igraph's files, and pygraphviz brings all of Graphviz.
"""

import re
from typing import get_args

from causalcli.errors import InputError
from causalcli.io.formats.document import Json
from causalcli.results import Kind

OPERATORS = {marks: marks for marks in ("-->", "<--", "---")}
OPERATORS |= {"<->": "<->", "@->": "o->", "@-@": "o-o", "--@": "--o", "<-@": "<-o", "@--": "o--"}
OPERATORS |= {"->": "-->", "<-": "<--", "--": "---"}
FLAGS = ("exposure", "outcome", "adjusted", "selected")
_SYNONYMS = {flag[0]: flag for flag in ("latent", *FLAGS)}
_SYNONYMS |= {"u": "latent", "unobserved": "latent", "source": "exposure", "target": "outcome"}
_ENDS = {"none": "-", "odot": "o"}
_NAME = r'"(?:\\.|[^"\\])*+"|[\d.]+[eE][-+]\d+|[\w.]+|<(?:[^<>]|<[^<>]*>)*>'
_REMARK = r"/\*.*?\*/|(?://|#)[^\n]*"
# A quote that never closes takes the rest, which is then no name.
_TOKEN = re.compile("|".join([f"({_REMARK})", *OPERATORS, _NAME, r'".*', r"[^\s;,]"]), re.DOTALL)


def read_dot(text: str) -> list[Json]:
    parser, graphs = _Parser(text), []
    while parser.tokens:
        graphs.append(parser.graph())
    return graphs


class _Parser:
    """A block holds chains; a chain joins names or blocks with operators; either may have attributes."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [token for token in _TOKEN.finditer(text) if not token[1]][::-1]

    def graph(self) -> Json:
        """dagitty lets the outer `dag { }` be left out."""
        self.nodes: dict[str, Json] = {}
        self.edges: list[Json] = []
        self.skip("strict")
        headers = ("digraph", "graph", "dag", "pdag", "mag", "pag")
        self.header = next((word for word in headers if "{" in (self.peek(1), self.peek(2)) and self.skip(word)), "")
        if self.header and not self.skip("{"):
            self.name()
            self.skip("{")
        defaults: dict[str, Json] = {"graph": {}, "node": {}, "edge": {}}
        self.block(defaults, "}" if self.header else "")
        kind = "pag" if self.header in ("pag", "mag") else defaults["graph"].get("kind")
        about = {"kind": kind} if kind in get_args(Kind) else {}
        return {"graph": about, "nodes": list(self.nodes.values()), "edges": self.edges}

    def block(self, defaults: dict[str, Json], end: str = "}") -> list[str]:
        names: list[str] = []
        while not self.skip(end):
            if self.peek(1) == "=":  # An attribute of the graph, such as its bounding box.
                self.attribute()
            elif (word := self.peek().lower()) in defaults and self.skip(word):
                defaults[word] = defaults[word] | self.attributes()
            else:
                names += self.chain(defaults)
        return list(dict.fromkeys(names))

    def chain(self, defaults: dict[str, Json]) -> list[str]:
        groups, operators = [self.ends(defaults)], []
        while self.peek() in OPERATORS:
            operators.append(OPERATORS[self.tokens.pop()[0]])
            groups.append(self.ends(defaults))
        own = self.attributes()
        for name in groups[0] if not operators else ():
            flags = {_SYNONYMS.get(key, key) for key, value in own.items() if not value}
            self.nodes[name] |= {flag: True for flag in FLAGS if flag in flags}
            self.nodes[name] |= {key: own[key] for key in ("name", "label") if own.get(key, name) != name}
            if "latent" in flags or own.get("observed") == "no":
                self.nodes[name]["role"] = "latent"
        if "invis" not in (own := defaults["edge"] | own).get("style", ""):
            for sources, marks, targets in zip(groups, operators, groups[1:], strict=False):
                self.edges += [{"source": a, "target": b, "type": _drawn(marks, own)} for a in sources for b in targets]
        return [name for group in groups for name in group]

    def ends(self, defaults: dict[str, Json]) -> list[str]:
        if self.skip("subgraph") and self.peek() != "{":
            self.name()
        if self.skip("{"):
            return self.block(dict(defaults))
        name = self.name()
        while self.header.endswith("graph") and self.skip(":"):  # A port.
            self.name()
        self.nodes.setdefault(name, {"id": name})
        return [name]

    def attributes(self) -> Json:
        found: Json = {}
        while self.skip("["):
            while not self.skip("]"):
                found.update([self.attribute()])
        return found

    def attribute(self) -> tuple[str, str]:
        return self.name(), "-" * self.skip("-") + self.name() if self.skip("=") else ""

    def name(self) -> str:
        if not self.tokens:
            raise InputError("it ends where a name or a closing bracket should come")
        if not re.fullmatch(_NAME, token := self.peek(), re.DOTALL) or token in OPERATORS:
            line = self.text.count("\n", 0, self.tokens[-1].start()) + 1
            raise InputError(f"line {line} has {token!r:.40} where a name or a closing bracket should come")
        self.tokens.pop()
        escapes = r'\\(["\\])|\\\n' if self.header.endswith("graph") else r'\\(")'
        return re.sub(escapes, r"\1", token[1:-1]) if token[0] in '"<' else token

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[-1 - ahead][0] if ahead < len(self.tokens) else ""

    def skip(self, token: str) -> bool:
        """The empty token is the end of the text."""
        return self.peek().lower() == token and (not token or bool(self.tokens.pop()))


def _drawn(marks: str, attributes: Json) -> str:
    """The marks that Graphviz would show."""
    if re.search(r"\blag \d", attributes.get("label", "")):
        raise InputError("it is a drawing with lags, which DOT holds only as labels. Give the graph as json")
    if not (way := attributes.get("dir", "forward" if marks == "-->" else "")):
        return marks
    tail = attributes.get("arrowtail", "") if way in ("both", "back") else "none"
    head = attributes.get("arrowhead", "") if way in ("both", "forward") else "none"
    return f"{_ENDS.get(tail, '<')}-{_ENDS.get(head, '>')}"
