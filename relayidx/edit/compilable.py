"""Text that TVM's own parser accepts, which is much less than its printer writes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from relayidx.dump import Dump, Key
from relayidx.errors import RelayIdxError, counted, shortened
from relayidx.ir.nodes import (
    Alias,
    Call,
    Constant,
    Definition,
    Elided,
    Expr,
    Function,
    Missing,
    Name,
    Program,
    Var,
)
from relayidx.ir.renumber import UniqueNames, in_printed_order, number
from relayidx.ir.rewrite import Rewrite
from relayidx.ir.walk import children, declared_by, postorder
from relayidx.text.comments import split_comment
from relayidx.text.metadata import MARKER, REFERENCE
from relayidx.text.parser import split_attributes
from relayidx.text.printer import Printer

_RESERVED = re.compile(
    r"let|fn|def|if|else|type|match|extern|free_var|ref|ref_read|ref_write|True|False|_|inff.*"
)
# A build sets these anew, and their printed form cannot be read back.
_PLANNING = ("virtual_device", "executor", "runtime", "result_virtual_device")
_WITH_METADATA = "print the module with astext(show_meta_data=True)"


class Compilable:
    """``main`` as a module, with the globals that it calls. Nodes in ``cuts`` become inputs."""

    def __init__(self, dump: Dump, main: Function, cuts: Mapping[Expr, Var]) -> None:
        self._dump, self._main = dump, main
        self._cuts = dict(cuts)
        self._definitions = {each.name: each for each in dump.program.definitions}
        starts: list[Expr] = [main]
        self._nodes = list(postorder(starts, self._needs))
        self._refuse_gaps()
        self.notes: list[str] = []
        self._lift_constants()
        self._names = self._legal_names()
        self.new_inputs: dict[Key, str] = {dump.key(n): var.name for n, var in self._cuts.items()}
        inputs = [var.first for var in main.params]
        self.renamed = {v.name: self._names[v][1:] for v in inputs if self._names[v] != v.text}
        self.text = self._printed()

    def _needs(self, node: Expr) -> list[Expr]:
        if node in self._cuts:
            return []
        if isinstance(node, Name) and node.text.startswith("@"):
            definition = self._definitions.get(node.text)
            if definition is None or isinstance(definition.value, str):
                raise RelayIdxError(f"the text has no Relay definition of {shortened(node.text)}")
            return [definition.value]
        if isinstance(node, Var) and node.original:
            return [node.original]
        return [*declared_by(node), *children(node)]

    def _refuse_gaps(self) -> None:
        for node in self._nodes:
            if node in self._cuts:
                continue
            if isinstance(node, Missing):
                self._dump.shown(node)
            attrs = node.attrs or "" if isinstance(node, Call) else ""
            cut_attrs = re.search(r"(?:^|[ =\[])\.\.\.", attrs)
            if isinstance(node, Elided) or cut_attrs or any(s.result is None for s in node.scopes):
                raise self._dump.error(node, "the text is cut here, so it cannot be compiled")
            if "VirtualDevice(" in attrs:
                raise self._dump.error(node, f"TVM cannot read this device; {_WITH_METADATA}")

    def _lift_constants(self) -> None:
        """Without metadata, a constant of the main function can still be an input."""
        dump = self._dump
        lifted: dict[str, Var] = {}
        names = UniqueNames({node.text for node in dump.nodes if isinstance(node, Var)})
        for node in postorder(children(self._main), self._outside_functions):
            found = re.fullmatch(REFERENCE, node.text) if isinstance(node, Constant) else None
            if found and not dump.metadata and (annotation := dump.type_text(node)):
                if found[0] not in lifted:
                    lifted[found[0]] = Var(
                        node.pos, names.fresh(f"%const_{found[2]}"), "", annotation
                    )
                self._cuts[node] = lifted[found[0]]
        if lifted:
            listed = shortened(", ".join(var.text for var in lifted.values()), 100)
            self.notes.append(
                f"the text has no metadata, so {counted(len(lifted), 'constant')} became inputs "
                f"({listed}); bind them with params= if an operator needs a constant"
            )

    def _outside_functions(self, node: Expr) -> tuple[Expr, ...]:
        return () if isinstance(node, Function) or node in self._cuts else children(node)

    def _legal_names(self) -> dict[Expr, str]:
        variables = [n for n in self._nodes if isinstance(n, Var) and not n.original]
        inputs = {var.first for var in self._main.params}
        variables.sort(key=lambda var: (_legal(var.text) != var.text, var not in inputs))
        unique = UniqueNames({var.text for var in self._cuts.values()})
        return {var: unique.fresh(_legal(var.text)) for var in variables}

    def _edit(self, old: Expr, new: Expr) -> Expr:
        if isinstance(new, Alias):
            return new.args[0]
        info = split_comment(new.comment)
        new.comment = str(info._replace(span="" if "*" in info.span else info.span, digest=""))
        if isinstance(new, Var):
            declared = old.first if isinstance(old, Var) else new
            new.text, new.annotation = self._names[declared], _readable(declared.annotation)
            new.device, new.free, new.original = "", False, None
        elif isinstance(new, Name) and new.text.startswith("@"):
            new.text = self._globals[new.text]
        elif isinstance(new, Constant) and re.fullmatch(r"-?nanf\d*", new.text):
            minus_one = Constant(new.pos, "-1" + new.text.lstrip("-").removeprefix("nan"))
            return Call(new.pos, Name(new.pos, "sqrt"), (minus_one,), "")
        elif isinstance(new, Function):
            kept = [item for item in split_attributes(new.attrs) if item.key not in _PLANNING]
            kept.sort(key=lambda item: "." in item.key)  # A dotted key cannot come first.
            new.attrs = ", ".join(item.text for item in kept)
            new.returns = _readable(new.returns)
        return new

    def _printed(self) -> str:
        dump, needed = self._dump, set(self._nodes)
        called = [each for each in dump.program.definitions if each.value in needed]
        unique = UniqueNames({"@main"})
        self._globals = {each.name: unique.fresh(_legal(each.name)) for each in called}
        definitions = [Definition(self._globals[each.name], each.value) for each in called]
        definitions += [each for each in dump.program.definitions if not each.name.startswith("@")]
        definitions.append(Definition("@main", self._main))
        rewrite = Rewrite(
            Program(in_printed_order(definitions), versioned=True), self._edit, self._cuts
        )
        rewrite.program.functions["@main"].params += tuple(dict.fromkeys(self._cuts.values()))

        # TVM's order of lines, which its parser can follow, with the user's numbers.
        numbering = number(rewrite.program)
        written = {rewrite.nodes[n]: i for n, i in dump.numbering.index.items() if n in needed}
        spare = max([*dump.by_index, *dump.missing], default=-1) + 1
        numbering.index = {
            node: written.get(node, spare + i) for i, node in enumerate(numbering.index)
        }
        printer = Printer(numbering, bracketed=True).write(rewrite.program)
        return self._with_metadata("\n".join(printer.lines))

    def _with_metadata(self, text: str) -> str:
        metadata = self._dump.metadata
        code = re.sub(r"/\*.*?\*/", "", text)
        references = list(dict.fromkeys(found[0] for found in re.finditer(REFERENCE, code)))
        if missing := [each for each in references if not (metadata and metadata.holds(each))]:
            raise RelayIdxError(
                f"TVM needs {shortened(', '.join(missing), 200)}, which the text does not hold; "
                + _WITH_METADATA
            )
        if not (metadata and references):
            return text
        return f"{text}\n{MARKER}\n{metadata.keeping(references).text}\n"


def _legal(name: str) -> str:
    sigil, word = name[0], re.sub(r"[^A-Za-z0-9_/]", "_", name[1:])
    return sigil + (f"v{word}" if _RESERVED.fullmatch(word) or not word[0].isalpha() else word)


def _readable(annotation: str) -> str:
    """TVM cannot read a reference's type, but it can infer it."""
    return "" if "ref(" in annotation else annotation
