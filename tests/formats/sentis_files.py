"""Sentis files, made with the flatbuffers builder."""

import flatbuffers


def sentis(inputs, outputs, symbols=(), version=7):
    """A port is a name, a data type's number, and a shape: "unstored", None for no rank, or dims."""
    builder = flatbuffers.Builder()

    def table(**slots):
        """A slot is s3=("Int8", 1), or an offset."""
        builder.StartObject(10)
        for slot, value in slots.items():
            kind, content = value if isinstance(value, tuple) else ("UOffsetTRelative", value)
            getattr(builder, f"Prepend{kind}Slot")(int(slot[1:]), content, 0)
        return builder.EndObject()

    def vector(items, kind="UOffsetTRelative"):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            getattr(builder, f"Prepend{kind}")(item)
        return builder.EndVector()

    def dim(size):
        if size is None:
            return table()
        if isinstance(size, int):
            return table(s0=("Uint8", 1), s1=table(s0=("Int32", size)))
        return table(s0=("Uint8", 2), s1=table(s0=("Uint8", symbols.index(size))))

    def value(dtype, shape):
        if shape == "unstored":
            slots = {}
        elif shape is None:
            slots = {"s5": ("Int8", 2), "s7": ("Bool", True)}
        elif all(isinstance(size, int) for size in shape):
            slots = {"s2": vector(shape, "Int32")}
        else:
            slots = {"s5": ("Int8", 2), "s6": vector([*map(dim, shape)])}
        return table(s0=("Uint8", 6), s1=table(s0=("Int8", dtype), **slots))

    def names(listed):
        return vector([builder.CreateString(name) for name in listed])

    positions = range(len(inputs) + len(outputs))
    plan = table(
        s1=vector([value(*port[1:]) for port in (*inputs, *outputs)]),
        s2=vector(positions[: len(inputs)], "Int32"),
        s3=names(port[0] for port in inputs),
        s4=vector(positions[len(inputs) :], "Int32"),
        s5=names(port[0] for port in outputs),
        s9=names(symbols),
    )
    builder.FinishSizePrefixed(table(s0=("Uint32", version), s1=plan))
    return bytes(builder.Output())
