"""Profiles in every form that TVM and spreadsheets give them. TVM wrote those in data/profiles."""

import csv
import io
import re

import pytest
from support import DATA, read

import relayidx
from relayidx import RelayIdxError, debug

HERE = DATA / "profiles"
REPORT, TABLE, PRINTED = (read(HERE / name) for name in ("report.csv", "table.txt", "debug.txt"))
COVERS = [[0, 1], [2, 3], [4, 5], [6], [7], [9, 8, "result"]]


@pytest.fixture
def annotated(tmp_path):
    def annotate(text, module="model.relay", fused=HERE / "fused.relay"):
        (tmp_path / "profile").write_text(text)
        return debug.annotate(
            relayidx.load(HERE / module), profile=tmp_path / "profile", fused=fused
        )

    return annotate


def by_node(found):
    return {time.covers[0]: (time.microseconds, time.share) for time in found.times if time.covers}


def as_a_german_sheet(text):
    out = io.StringIO()
    rows = (
        [re.sub(r"^(\d+)\.", r"\1,", cell) for cell in row] for row in csv.reader(text.splitlines())
    )
    csv.writer(out, delimiter=";").writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    "text", [REPORT, TABLE, PRINTED, read(HERE / "unsorted.txt")], ids=range(4)
)
def test_a_kernel_covers_all_that_was_fused_into_it(text, annotated):
    found = annotated(text)
    assert sorted(time.covers for time in found.times) == COVERS
    assert sum(time.share for time in found.times) == pytest.approx(1)
    assert re.search(r"%9 = exp.*us .* in fused_reshape_exp_reshape, with %8, result", found.text)
    assert re.search(r"%8 = reshape.*in the kernel of %9", found.text)


@pytest.mark.parametrize(
    ("text", "change"),
    [
        (REPORT, lambda text: f"Board 2, second run\n\n{text}"),
        (
            REPORT,
            lambda text: text.replace("Name", "NAME").replace("Duration (us)", "duration (US)"),
        ),
        (REPORT, lambda text: f"sep=;\n{as_a_german_sheet(text)}"),
        (REPORT, lambda text: f"{text},1,cpu0,9999,,Total,,\n"),
        (REPORT, lambda text: f"```\n{text}```"),
        (TABLE, lambda text: re.sub(" +", "\N{NO-BREAK SPACE}", text)),
        (TABLE, lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text)),
        (PRINTED, lambda text: re.sub(r"  +", " | ", text)),
        (PRINTED, lambda text: text.replace("tvmgen_default_", "")),
        (PRINTED, lambda text: text + text.splitlines()[2]),
    ],
    ids=[
        "title",
        "case",
        "sheet",
        "total",
        "fenced",
        "pasted",
        "commas",
        "markdown",
        "old",
        "second-output",
    ],
)
def test_a_profile_as_people_save_it(text, change, annotated):
    assert by_node(annotated(change(text))) == by_node(annotated(text))


LOCALES = {"english": ",.", "german": ".,", "french": "\u202f,", "swiss": "\u2019.", "typed": "'."}


def in_locale(number, digits, name):
    return f"{number:,.{digits}f}".translate(str.maketrans(",.", LOCALES[name]))


@pytest.mark.parametrize("locale", LOCALES)
def test_tvms_table_in_any_locale(locale, annotated):
    def row(found):
        time, percent = float(found[2]) * 300, float(found[3])
        return f"{found[1]}{in_locale(time, 2, locale)}  {in_locale(percent, 2, locale)}"

    text = re.sub(r"(?m)^(\S+ +)(\d+\.\d+) +(\d+\.\d+)", row, TABLE)
    assert by_node(annotated(text))[7][0] == 5.32 * 300


def as_a_sheet(times, without=()):
    rows = [*csv.DictReader(REPORT.splitlines())]
    out = io.StringIO()
    writer = csv.DictWriter(
        out, [key for key in rows[0] if key not in without], extrasaction="ignore"
    )
    writer.writeheader()
    writer.writerows({**row, "Duration (us)": times(float(row["Duration (us)"]))} for row in rows)
    return out.getvalue()


@pytest.mark.parametrize("locale", LOCALES)
def test_whole_microseconds_are_told_from_fractions_by_the_percentages(locale, annotated):
    text = as_a_sheet(lambda time: in_locale(time * 300, 0, locale))
    expected = [round(each.microseconds * 300) for each in annotated(REPORT).times]
    assert min(expected) < 1000 < max(expected)
    assert [each.microseconds for each in annotated(text).times] == expected


def test_durations_that_cannot_be_told(annotated):
    with pytest.raises(RelayIdxError, match="may be decimal or not"):
        annotated(as_a_sheet(lambda time: f"{time * 300:,.0f}", without=["Percent"]))
    with pytest.raises(RelayIdxError, match="do not fit its percentages"):
        annotated(as_a_sheet(lambda time: f"{time**2:.2f}"))


def test_the_calls_of_a_shared_kernel_get_their_mean(annotated):
    found = annotated(TABLE)
    assert by_node(found)[0][0] == by_node(found)[4][0] == 3.96 / 2
    assert any("each has their mean" in note for note in found.notes)


def test_sorted_rows_are_not_taken_for_the_order_of_execution(annotated):
    header, _, exp, softmax, tanh, relu, dense, other_relu, _ = PRINTED.splitlines()
    rows = enumerate([relu, tanh, other_relu, dense, softmax, exp])
    lines = (
        re.sub(r" \d\.\d+ +[\d.]+ ", f" {60 - 10 * at} {30 - 5 * at} ", row, count=1)
        for at, row in rows
    )
    times = by_node(annotated("\n".join([header, *lines])))
    assert times[0][0] == times[4][0] == 50


def test_kernels_that_only_look_alike_are_not_guessed(annotated, tmp_path):
    hashes = re.findall(r'hash="(\w+)"', fused := read(HERE / "fused.relay"))
    shared = max(hashes, key=hashes.count)
    (tmp_path / "fused.relay").write_text(fused.replace(shared, "0" * 16, 1))
    text = re.sub(r"(nn_relu_1 +\S+nn_relu)", r"\1_1", PRINTED)
    assert {0, 4}.isdisjoint(by_node(annotated(text, fused=tmp_path / "fused.relay")))


@pytest.mark.parametrize("name", ["vm.csv", "vm.txt"])
def test_the_vms_text_takes_its_profile(name, annotated):
    found = annotated(read(HERE / name), "vm.relay", None)
    assert sorted(by_node(found)) == [8, 17, 26, 35, 43, 51]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE * 2, "2 tables"),
        ("hello", "no line has the columns"),
        (PRINTED.replace("tanh", "erf"), "lacks"),
    ],
    ids=range(3),
)
def test_what_is_no_profile_of_the_text(text, message, annotated):
    with pytest.raises(RelayIdxError, match=message):
        annotated(text)


def test_a_partition_that_is_one_external_kernel_has_its_own_time():
    here = HERE / "external"
    module = relayidx.load(here / "model.relay")
    found = debug.annotate(module, profile=here / "report.csv", fused=here / "fused.relay")
    assert [time.covers for time in found.times] == [[0], [1], ["result"]]
    assert re.search(r"%1 = @tvmgen.*// 1.0 us .* in tvmgen_default_ccompiler_main_0\n", found.text)


@pytest.mark.parametrize("name", ["model", "partitioned"])
def test_an_int8_kernel_ends_with_its_cast_and_a_partition_has_the_sum_inside(name):
    here = HERE / "int8"
    module = relayidx.load(here / f"{name}.relay")
    found = debug.annotate(module, profile=here / "profile.csv", fused=here / "fused.relay")
    kernels = [[module[key].op for key in time.covers] for time in found.times]
    assert kernels[1] == ["qnn.conv2d", "nn.bias_add", "qnn.requantize", "clip", "cast"]
    assert kernels[3][2:] == ["qnn.requantize", "clip", "cast", "qnn.add", "clip", "cast"]
    assert kernels[4] == ["nn.adaptive_avg_pool2d", "cast"]
    partitions = re.findall(r"= @tvmgen.*// (.*)", found.text)
    assert [each.endswith("in 1 kernel inside") for each in partitions] == [True] * 2 * (
        name != "model"
    )


def test_no_node_of_a_composite_is_in_two_kernels():
    here = HERE / "composites"
    module = relayidx.load(here / "partitioned.relay")
    found = debug.annotate(module, profile=here / "profile.csv", fused=here / "fused.relay")
    inner = [
        key for time in found.times for key in time.covers if module[key].parent != module.main
    ]
    assert len(inner) == len(set(inner)) > 20
    assert re.search(r"%26 = .*// no kernel of its own", found.text)
