"""The metadata section and its weights, on small sections written as TVM writes them."""

import base64
import hashlib
import io
import json
import struct

import numpy as np
import pytest

import relayidx
from relayidx import RelayIdxError, limits
from relayidx.text import decoding, weights
from relayidx.text.metadata import Metadata
from relayidx.text.normalise import Normaliser
from relayidx.text.reader import read_clean
from relayidx.text.source import Source
from relayidx.text.store import Store, StoreWriter

FIRST, SECOND = "meta[relay.Constant][0]", "meta[relay.Constant][1]"


def tensor(*values):
    """An int8 vector, as TVM's SaveDLTensor writes it."""
    size = len(values)
    head = struct.pack("<QQiiiBBHqq", 0xDD5E40F096B4A13F, 0, 1, 0, 1, 0, 8, 1, size, size)
    return head + bytes(values)


def encoded(*values):
    return base64.b64encode(tensor(*values)).decode()


def node(kind, **attrs):
    return {"type_key": kind, "attrs": {key: str(value) for key, value in attrs.items()}}


def text(kind, value):
    return {"type_key": kind, "repr_str": value}


def array(*items):
    return {"type_key": "Array", "data": list(items)}


def constant(slot, span=0):
    return node("relay.Constant", data=slot, span=span)


def section(kind, entries, *objects, tensors=()):
    """A section with entries of one kind. The objects have the positions from 3."""
    root = {"type_key": "Map", "keys": [kind], "data": [2]}
    nodes = [{"type_key": ""}, root, array(*entries), *objects]
    document = {"root": 1, "nodes": nodes, "b64ndarrays": list(tensors)}
    return Metadata(json.dumps({**document, "attrs": {"tvm_version": "0.19.0"}}, indent=2))


def entry(*objects, **options):
    """A section whose only entry is the first object, and the reference to that."""
    kind = objects[0]["type_key"]
    return section(kind, [3], *objects, **options), f"meta[{kind}][0]"


def digest(*objects, **options):
    return Metadata.digest(*entry(*objects, **options))


def objects_of(metadata):
    return json.loads(metadata.text)["nodes"]


TWO = section("relay.Constant", [3, 4], constant(0), constant(1), tensors=[encoded(1), encoded(2)])


@pytest.mark.parametrize(
    ("objects", "value"),
    [
        ([text("runtime.BoxInt", "-3")], -3),
        ([text("runtime.BoxBool", "true")], True),
        ([text("runtime.BoxBool", "false")], False),
        ([text("runtime.BoxFloat", "0x1.8p+1")], 3.0),
        ([text("runtime.BoxFloat", "1.5")], 1.5),
        ([node("IntImm", value=7)], 7),
        ([node("tir.Var", name=4), text("runtime.String", "n")], "n"),
        ([node("tir.SizeVar", name="n")], "n"),
        ([array()], "meta[Array][0]"),
        (
            [
                node("relay.attrs.ROIAlignAttrs", pooled_size=4, ratio=2, scale=0.5, mode="avg"),
                array(5, 5),
                node("IntImm", value=7),
            ],
            {"pooled_size": [7, 7], "ratio": 2, "scale": 0.5, "mode": "avg"},
        ),
    ],
)
def test_the_value_of_an_entry(objects, value):
    assert repr(Metadata.value(*entry(*objects))) == repr(value)


@pytest.mark.parametrize("reference", ["meta[relay.Constant][2]", "meta[tir.Var][0]", "1f"])
def test_an_entry_that_is_not_there(reference):
    assert (TWO.holds(reference), TWO.holds_constant(reference)) == (False, False)
    assert TWO.value(reference) == reference
    with pytest.raises(RelayIdxError, match="has no constant"):
        TWO.constant(reference)


def test_only_a_constant_has_a_tensor():
    assert (TWO.constant(SECOND).tolist(), TWO.constant_type(SECOND)) == ([2], ((1,), "int8"))
    assert TWO.digest(SECOND) == hashlib.sha256(tensor(2)).hexdigest()[:16]
    with pytest.raises(RelayIdxError, match="has no constant"):
        Metadata.constant(*entry(node("IntImm", value=7)))


class TestDigests:
    SEVEN, EIGHT = node("IntImm", value=7), node("IntImm", value=8)

    def test_positions_do_not_count_but_what_stands_there_does(self):
        near = digest(node("acme.Attrs", size=4), self.SEVEN, self.EIGHT)
        assert near == digest(node("acme.Attrs", size=5), self.EIGHT, self.SEVEN)
        assert near != digest(node("acme.Attrs", size=4), self.EIGHT, self.SEVEN)

    @pytest.mark.parametrize("fields", [{"span": 4}, {"index": 4}, {"size": 5}])
    def test_a_span_a_plain_field_and_a_number_past_the_end_lead_nowhere(self, fields):
        owner = node("acme.Thing", **fields)
        assert digest(owner, self.SEVEN) == digest(owner, self.EIGHT)

    @pytest.mark.parametrize("axis", [2, 4, 5])
    def test_an_attribute_does_not_refer_to_other_entries(self, axis):
        owner = node("acme.Attrs", axis=axis)
        one, other = (section("A", [3, 4], owner, e, e) for e in (self.SEVEN, self.EIGHT))
        assert one.digest("meta[A][0]") == other.digest("meta[A][0]")

    def test_a_map_has_keys_but_no_order(self):
        def of(keys, data):
            return digest({"type_key": "Map", "keys": keys, "data": data}, self.SEVEN, self.EIGHT)

        assert of(["a", "b"], [4, 5]) == of(["b", "a"], [5, 4]) != of(["a", "c"], [4, 5])

    def test_a_tensor_inside_an_entry_counts(self):
        objects = node("relay.Function", body=4, again=3), constant(0)
        assert digest(*objects, tensors=[encoded(1)]) != digest(*objects, tensors=[encoded(2)])


class TestKeeping:
    def test_an_entry_keeps_its_reference_and_the_others_go(self):
        kept = TWO.keeping([SECOND, "meta[tir.Var][0]"])
        assert (kept.holds(FIRST), kept.constant(SECOND).tolist()) == (False, [2])
        document = json.loads(kept.text)
        assert (document["b64ndarrays"], len(document["nodes"])) == ([encoded(2)], 4)
        assert document["attrs"] == {"tvm_version": "0.19.0"}

    def test_a_section_that_loses_nothing_is_not_rewritten(self):
        assert TWO.keeping([FIRST, SECOND]).text == TWO.text

    @pytest.mark.parametrize(("owner", "stays"), [(constant(0, 4), True), (node("tir.Var", span=4), False)])  # fmt: skip
    def test_only_a_constant_keeps_its_span(self, owner, stays):
        whole, reference = entry(owner, node("Span", line=1), tensors=[encoded(1)])
        assert ('"Span"' in whole.keeping([reference]).text) == stays

    @pytest.mark.parametrize("kind", ["relay.attrs.ScatterAttrs", "DictAttrs"])
    def test_an_object_whose_fields_are_known_moves_up(self, kind):
        whole = section("A", [3, 4], array(), node(kind, axis=5), node("IntImm", value=3))
        assert objects_of(whole.keeping(["meta[A][1]"]))[3] == node(kind, axis=4)

    def test_references_move_and_plain_numbers_do_not(self):
        attrs = node("relay.attrs.ROIAlignAttrs", pooled_size=5, ratio=3)
        whole = section("A", [3, 4], array(), attrs, array(6), node("IntImm", value=3))
        kept = whole.keeping(["meta[A][1]"])
        assert kept.value("meta[A][1]") == {"pooled_size": [3], "ratio": 3}
        assert len(objects_of(kept)) == 6

    @pytest.mark.parametrize(
        ("number", "brought"),
        [
            (2, []),  # The list of entries.
            (3, []),  # An earlier entry.
            (4, ["runtime.String"]),  # A part of that which can be shared.
            (6, ["acme.Part"]),  # Its own part.
            (7, []),  # The next entry,
            (8, []),  # and a part of that.
            (9, []),  # Past the end.
        ],
    )
    def test_what_a_number_of_a_vendors_object_brings_along(self, number, brought):
        owner, part = node("acme.Attrs", axis=number), node("acme.Part")
        objects = constant(0), text("runtime.String", "x"), owner, part, constant(0), constant(0)
        kept = section("A", [3, 5, 7], *objects, tensors=[encoded(1)]).keeping(["meta[A][1]"])
        kinds = [each["type_key"] for each in objects_of(kept)]
        assert {*kinds} - {"", "Map", "Array", "acme.Attrs"} == {*brought}
        assert objects_of(kept)[5] == owner
        assert [kinds.index(kind) for kind in brought] == [number for _ in brought]


@pytest.mark.parametrize(("slot", "stored"), [(0, 3), (1, 2)], ids=["shared", "own"])
def test_a_new_value_reaches_only_its_own_constant(slot, stored):
    tensors = [encoded(1), encoded(1)]
    old = section("relay.Constant", [3, 4], constant(0), constant(slot), tensors=tensors)
    new = old.with_constants({SECOND: np.array([9], "int8")})
    assert [new.constant(each).tolist() for each in (FIRST, SECOND)] == [[1], [9]]
    assert len(json.loads(new.text)["b64ndarrays"]) == stored


def test_all_tensors_change_but_the_kept_ones():
    new = TWO.with_tensors(np.negative, [FIRST])
    assert [new.constant(each).tolist() for each in (FIRST, SECOND)] == [[1], [-2]]
    in_place, _ = entry(text("runtime.NDArray", encoded(1)))
    assert objects_of(in_place.with_tensors(np.zeros_like, []))[3]["repr_str"] == encoded(0)


def test_sections_are_the_same_only_with_the_same_weights():
    assert TWO.is_same(Metadata(TWO.text))
    assert not TWO.is_same(Metadata(TWO.text.replace(encoded(2), encoded(3))))


@pytest.mark.parametrize(
    ("written", "options", "plain"),
    [
        ('a=1, hash="1f"', {}, "a=1"),
        ('hash="1f", a=1', {"hashes": True}, 'hash="1f", a=1'),
        ("Target(id=0x1f, kind='c')", {}, "Target(kind='c')"),
        ("Target(id=0x1f, kind='c')", {"addresses": True}, "Target(id=0x1f, kind='c')"),
        ("meta[tir.Var][5], meta[tir.Var][2], meta[tir.Var][5]", {}, "meta[tir.Var][0], meta[tir.Var][1], meta[tir.Var][0]"),
        ("meta[relay.Var][5], meta[relay.Var][2]", {}, "meta[relay.Var][0], meta[relay.Var][0]"),
    ],
)  # fmt: skip
def test_what_varies_between_runs_is_dropped(written, options, plain):
    assert Normaliser(None, **options)(written) == Normaliser(TWO, **options)(written) == plain


def test_a_reference_becomes_its_value_or_its_digest():
    assert Normaliser(TWO)(SECOND) == f"meta[relay.Constant:{TWO.digest(SECOND)}][0]"
    boxed, reference = entry(text("runtime.BoxInt", "3"))
    assert Normaliser(boxed)(f"axis={reference}") == "axis=3"


def test_a_listing_reads_only_the_constants_that_its_metadata_holds():
    listing = read_clean(Source(f"f({SECOND}, meta[relay.Constant][2])"), TWO)
    held, absent = listing.program.body.result.args
    assert (listing.value_of(held).tolist(), listing.digest_of(held)) == ([2], TWO.digest(SECOND))
    asked = listing.value_of, listing.digest_of, listing.stored_type
    assert [ask(absent) for ask in asked] == [None] * 3


def test_a_symbolic_dim_gets_its_name():
    metadata, dim = entry(node("tir.Var", name="n"))
    listing = read_clean(Source(f"f(%x) /* ty=Tensor[({dim}, 2), int8] */"), metadata)
    assert listing.named_shape(listing.type_of(listing.program.body.result)) == ("n", 2)


def test_stored_attributes_do_not_hide_written_ones():
    metadata, reference = entry(node("relay.attrs.TriluAttrs", upper=1))
    listing = read_clean(Source(f"f(%x, {reference}, k=2)"), metadata)
    assert listing.attrs_of(listing.program.body.result)["k"] == 2


def test_a_dump_in_a_log_gets_the_section_that_ends_it():
    (first, second) = relayidx.parse_all(f"one\n{DUMP}\ntwo\n{DUMP}\nthe end")
    assert first.astext() == second.astext() == DUMP


LARGE = section("relay.Constant", [3], constant(0), tensors=[encoded(*range(128), *range(128))])
DUMP = f"def @main() {{\n  {FIRST}\n}}\n\n#[metadata]\n{LARGE.text}"


class TestSettingAside:
    WEIGHT = b"A" * 300

    @pytest.mark.parametrize("ending", [b'"]', b'\\"]', b"\r\nKilled", b""])
    @pytest.mark.parametrize("size", [300, 20_000])
    def test_a_weight_ends_at_its_quote_or_where_it_is_cut(self, size, ending):
        start = b'"b64ndarrays": ["'
        kept, spans = weights.set_aside(io.BytesIO(start + b"A" * size + ending), "f")
        assert (kept, spans) == (start + b"~weight 0~" + ending, [(len(start), size)])

    def test_a_long_string_in_the_code_stays(self):
        data = b'f(a="%s") "b64ndarrays": [] %%0 = f(a="%s")' % (self.WEIGHT, self.WEIGHT)
        assert weights.set_aside(io.BytesIO(data), "f") == (data, [])

    @pytest.mark.parametrize("padding", [16_120, 16_380, 16_500, 16_635])
    def test_the_list_is_found_across_two_reads(self, padding):
        data = b" " * padding + b'b64ndarrays"' + self.WEIGHT + b'"'
        assert weights.set_aside(io.BytesIO(data), "f")[1] == [(padding + 12, 300)]

    @pytest.mark.parametrize("given", [DUMP, DUMP.encode()], ids=["text", "bytes"])
    def test_it_comes_back_on_demand(self, given):
        read = decoding.from_text if isinstance(given, str) else decoding.from_bytes
        metadata = read(given, "f").metadata
        assert (metadata.text, metadata.constant(FIRST)[-1]) == (LARGE.text, 127)
        assert metadata.constant_type(FIRST) == ((256,), "int8")

    def test_a_header_is_read_without_the_rest(self):
        found = decoding.from_text(DUMP).weights
        assert found.decoded("~weight 0~", 8) == tensor()[:9]
        assert found.restored("~weight 1~") == "~weight 1~"

    def test_a_large_file_keeps_its_weights_and_must_not_change(self, tmp_path, monkeypatch):
        monkeypatch.setattr(decoding, "_READ_WHOLE_UP_TO", 100)
        (path := tmp_path / "m").write_text(DUMP)
        metadata = decoding.from_file(path).metadata
        assert metadata.text == LARGE.text
        path.write_text(DUMP + "\n")
        with pytest.raises(RelayIdxError, match="has changed since"):
            metadata.constant(FIRST)

    def test_a_stream_is_read_from_where_it_stands(self, tmp_path, monkeypatch):
        monkeypatch.setattr(decoding, "_READ_WHOLE_UP_TO", 0)
        (path := tmp_path / "m").write_text("skip %0")
        with open(str(path), "rb") as stream:
            stream.read(5)
            assert decoding.from_stream(stream, str(path)).source.text == "%0"

    def test_weights_do_not_count_towards_the_limit(self, monkeypatch):
        size = len(DUMP) - len(encoded(*[0] * 256)) + len("~weight 0~")
        monkeypatch.setattr(limits, "TEXT_BYTES", size)
        assert decoding.from_stream(io.BytesIO(DUMP.encode()), "f").metadata
        assert decoding.from_stream(io.BytesIO(b"x" * size), "f").source.text
        with pytest.raises(RelayIdxError, match="past the limit"):
            decoding.from_text("x" * (size + 1))


@pytest.mark.parametrize("rest", ["{\n  cut", "{\n}\nmore", "no JSON\n}", "{"])
def test_a_section_that_does_not_end_the_text_is_left_in_it(rest):
    assert decoding.from_text(f"%0\n#[metadata]\n{rest}").metadata is None


def test_the_line_of_a_bad_byte_is_named():
    assert [note.line for note in decoding.from_bytes(b"abc\ndef\ncaf\xe9 x", "f").notes] == [3]
    with pytest.raises(decoding.NotTextError, match="line 3001 has a NUL"):
        decoding.from_bytes(b"some text\n" * 3000 + b"a\0bc", "f")


class TestStore:
    @pytest.fixture
    def log(self, tmp_path):
        return str(tmp_path / "log")

    def test_a_weight_is_stored_once_and_read_by_its_digest(self, log, tmp_path):
        writer = StoreWriter(log)
        name = writer.add(b"abcdef")
        assert writer.add(b"abcdef") == name == "sha256=bef57ec7f53a6d40"
        assert (tmp_path / "log.weights").read_bytes().count(b"abcdef") == 1
        store = Store(log)
        assert (store.decoded(name), store.decoded(name, 2)) == (b"abcdef", b"ab")
        assert store.restored(f"[{name}]") == "[YWJjZGVm]"
        assert store.digest(name) == store.digest("YWJjZGVm") == "bef57ec7f53a6d40"

    def test_a_section_is_found_by_the_ending_of_its_dump(self, log):
        ending = StoreWriter(log).reference(TWO.text)
        assert Store(log).metadata(Metadata(ending).stored_as).is_same(TWO)
        assert (Store(log).metadata("0" * 16), TWO.stored_as) == (None, None)

    @pytest.mark.parametrize(
        ("old", "new", "why"),
        [
            (b"abcdef", b"abcde", "lacks a weight"),
            (b"abcdef", b"abcdeF", "is damaged"),
            (b"format 1", b"format 9", "does not start with"),
        ],
    )
    def test_damage_is_an_error(self, log, tmp_path, old, new, why):
        name, path = StoreWriter(log).add(b"abcdef"), tmp_path / "log.weights"
        path.write_bytes(path.read_bytes().replace(old, new))
        with pytest.raises(RelayIdxError, match=why):
            Store(log).decoded(name)
