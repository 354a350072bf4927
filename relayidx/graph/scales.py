"""Scalars that TVM's printer has rounded to six digits, where the rest can change an integer."""

from __future__ import annotations

import re
import struct

from relayidx.errors import counted
from relayidx.graph import flow
from relayidx.graph.module import Module
from relayidx.graph.node import Node


def is_rounded(node: Node) -> bool:
    """Five or six digits that no float32 has exactly. Fewer were probably typed by a person."""
    written = node.kind == "constant" and re.fullmatch(r"-?(([\d.]+)(?:e[-+]\d\d)?)f", node.text)
    if not written or len(written[2].replace(".", "").strip("0")) not in (5, 6):
        return False
    value = min(float(written[1]), 3e38)
    return bool(f"{struct.unpack('f', struct.pack('f', value))[0]:.9g}" != f"{value:.9g}")


def rounded_scales(module: Module) -> list[Node]:
    nodes = list(module.walk())
    rounds = any(node.op == "round" for node in nodes)

    def is_scaled(user: Node) -> bool:
        op = user.op or ""
        if op in ("multiply", "divide"):
            return rounds
        return op.startswith("qnn.") or (
            user.kind == "tuple" and any(map(is_qnn, flow.consumers(user)))
        )

    def is_qnn(user: Node) -> bool:
        return (user.op or "").startswith("qnn.")

    users = filter(is_scaled, nodes)
    operands = (each.source for user in users for each in flow.shown_operands(user))
    return [*filter(is_rounded, dict.fromkeys(operands))]


def scale_notes(module: Module) -> list[str]:
    if not (scales := rounded_scales(module)):
        return []
    return [
        f"TVM printed {counted(len(scales), 'scale')} with only six digits, such as {scales[0]}, "
        "so an integer may be one step off; relayidx.live.exact_text(mod) prints them in full"
    ]
