"""Tables that are easy to misread: each gives the right numbers, or a refusal that names the cause."""

import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_readers import CLEAN, FEATURES, read

import oracle
from dog_mpi import InputError
from dog_mpi.config.load import load_config
from dog_mpi.data.columns.labels import LabelReader
from dog_mpi.data.readers import delimited

CASES = Path(__file__).parents[1] / "inputs" / "tables"


@pytest.mark.parametrize(
    ("name", "words", "loss"),
    [
        ("ordinal-words.csv", [], 0.605219),
        ("age-named-time.csv", ["loss.name=squared"], 381.808),
        ("final-commas.arff", [], 0.446877),
        ("spaces.arff", [], 0.446877),
        ("comments.arff", [], 0.446877),
    ],
)
def test_the_loss_of_an_independent_run(run, name, words, loss):
    result = run("nodes=3", f"data.path={CASES / name}", "step.size=0.3", *words)
    assert result.average_loss == pytest.approx(loss, rel=2e-6)


def test_a_named_index_a_list_column_and_a_numbered_header(run):
    frame = pd.read_parquet(CASES / "named-index.parquet")
    assert np.array_equal(read(CASES / "named-index.parquet")[0], frame[["a", "b"]])
    frame = pd.read_parquet(CASES / "list-column.parquet")
    lists = np.column_stack([frame[name].tolist() for name in frame.drop(columns="label")])
    assert lists.shape[1] == 4 and np.array_equal(read(CASES / "list-column.parquet")[0], lists)
    result = run("nodes=3", f"data.path={CASES / 'list-column.parquet'}")
    assert np.array_equal(result.scores(frame), result.scores(lists))
    features, labels, _ = read(CASES / "numbered-header.csv")
    assert np.array_equal(np.column_stack([features, labels]), pd.read_csv(CASES / "numbered-header.csv"))


def test_numbers_within_one_cell_are_never_left_out_as_names():
    frame = pd.DataFrame({"x": np.arange(20.0) % 3, "v": [[row + 0.5, 1.0] for row in range(20)], "label": [0, 1] * 10})
    frame.to_csv("lists.csv", index=False)
    frame.assign(v=[{"a": row} for row in range(20)]).to_parquet("structs.parquet")
    frame.assign(v=[[1.0] * (1 + row % 2) for row in range(20)]).to_parquet("ragged.parquet")
    for name in ("lists.csv", "structs.parquet", "ragged.parquet"):
        with pytest.raises(InputError, match=r"'v'.*data\.drop"):
            read(name)
        assert read(name, "data.drop=v")[2].numbers == ["x"]
    pd.DataFrame({"v": [[1.0, 2.0]] * 700 + [[1.0]], "label": 1}).to_parquet("late.parquet")
    with pytest.raises(InputError, match=r"row 701.*2 numbers"):
        read("late.parquet")


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.vw", (CASES / "namespaces.vw").read_text(), "Vowpal Wabbit"),
        ("a.txt", (CASES / "namespaces.vw").read_text(), "Vowpal Wabbit"),
        ("a.txt", "1 | price:.23 sqft:.25\n0 | price:.18 sqft:.15\n", "Vowpal Wabbit"),
        ("a.txt", "1 0:3:0.5 1:7:1\n", "LIBFFM"),
        ("a.txt", '{"a": 1, "label": 0}\n', "JSON"),
        ("a.data", b"\x89HDF\r\n", "HDF5"),
    ],
)
def test_another_format_is_named(write, name, content, format):
    with pytest.raises(InputError, match=f"the {format} format is not read"):
        read(write(name, content), "data.label=0")


@pytest.mark.parametrize("bar", ["|", " | "])
def test_bars_between_columns_are_not_vowpal_wabbit(write, bar):
    assert read(write("a.txt", CLEAN.partition("\n")[2].replace(",", bar)), "data.label=-1")[0].tolist() == FEATURES


def test_an_open_quote_is_refused_with_its_row():
    with pytest.raises(InputError, match="data row 50: a quote is opened"):
        read(CASES / "open-quote.csv")


@given(st.integers(0, 1499), st.sampled_from([0, 1, 7, 1200]), st.sampled_from(['"oops', '"']), st.booleans())
def test_an_open_quote_anywhere_in_a_file_of_many_chunks(write, monkeypatch, row, gap, cell, is_last):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 5000)
    notes = ['"two,\nlines"' if number % 100 == 1 and number < row else f"remark {number}" for number in range(3000)]
    notes[row] = notes[row + gap] = cell
    form = "{0},{1},{2}\n" if is_last else "{0},{2},{1}\n"
    lines = [form.format(number % 7, number % 2, note) for number, note in enumerate(notes)]
    with pytest.raises(InputError, match=f"data row {row + 1}: a quote"):
        read(write("a.csv", form.format("x", "label", "note") + "".join(lines)), "data.drop=note")


def test_quotes_that_hide_no_row_are_read(write):
    notes = ['5" disk', '"a ""big"",\n1,2,one"', '"x, y\nz, w, v"', "plain"]
    text = "x,label,note\n" + "".join(f"{row},{row % 2},{notes[row % 4]}\n" for row in range(40))
    assert read(write("a.csv", text), "data.drop=note")[0][:, 0].tolist() == list(range(40))


def test_a_zip_that_holds_one_table(write):
    def zipped(members):
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, member in members.items():
                archive.writestr(name, member)
        return write("a.zip", content.getvalue())

    parquet = pd.read_csv(io.StringIO(CLEAN)).to_parquet()
    for name, table in {"set/a.csv": CLEAN, "a.csv.gz": gzip.compress(CLEAN.encode()), "a.parquet": parquet}.items():
        assert read(zipped({name: table, "README.txt": "", "__MACOSX/._a": ""}))[0].tolist() == FEATURES
    with pytest.raises(InputError, match=r"one data file, but holds a\.csv, b\.csv"):
        read(zipped({"a.csv": CLEAN, "b.csv": CLEAN}))


def test_the_users_own_missing_values(run, write):
    rows = "1,u,0\n{},v,1\n3,{},1\n{},u,0\n5,v,{}\n6,v,1\n"
    usual = run(f"data.path={write('a.csv', 'x,k,y' + chr(10) + rows.format(*'????'))}", "data.missing=mean")
    own = write("b.csv", "x,k,y\n" + rows.format("-999.0", "Not known", ".", "-999"))
    result = run(f"data.path={own}", "data.missing=mean", "data.missing_values=[-999, not known, .]")
    assert np.array_equal(result.models, usual.models)
    assert result.scores({"x": [-999], "k": ["not known"]}) == usual.scores({"x": [np.nan], "k": [None]})
    np.save("a.npy", [[1, 0], [-999, 1], [3, 1]])
    assert read("a.npy", "data.label=1", "data.missing=drop", "data.missing_values=-999")[0].tolist() == [[1], [3]]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("format", ["csv", "parquet", "npz", "svm"])
def test_labels_that_floats_would_merge_are_two_classes(run, write, format, sign):
    features, signs = oracle.table()
    labels, frame = sign * (2**53 + (signs > 0)), pd.DataFrame(features, columns=list("abc"))
    frame.assign(label=labels).to_csv("a.csv", index=False)
    frame.assign(label=labels).to_parquet("a.parquet")
    np.savez("a.npz", X=features, y=labels)
    write("a.svm", "".join(f"{y} 1:{a} 2:{b} 3:{c}\n" for y, (a, b, c) in zip(labels, features, strict=True)))
    np.savez("plain.npz", X=features, y=signs)
    plain, result = run("data.path=plain.npz"), run(f"data.path=a.{format}", f"data.positive={sign * (2**53 + 1)}")
    np.testing.assert_allclose(result.models, plain.models, atol=1e-12)
    assert result.predict(features).tolist() == (sign * (2**53 + (plain.predict(features) > 0))).tolist()


@pytest.mark.parametrize("low", [2**53, -(2**53) - 1, 10**20])
def test_such_labels_from_python(low):
    reader = LabelReader("classes", load_config({"data.classes": [low, low + 1]}).data)
    assert [reader.target(low), reader.target(low + 1)] == [0, 1]
    assert reader.labels.restore(np.array([1, 0])).tolist() == [low + 1, low]


def test_long_labels_that_come_late_are_refused_and_not_merged(run, write):
    path = write("a.csv", "x,label\n" + "1,0\n2,1\n" * 300 + f"3,{2**53}\n4,{2**53 + 1}\n")
    with pytest.raises(InputError, match=r"data\.classes"):
        run(f"data.path={path}", "loss=softmax")
    assert len(run(f"data.path={path}", "loss=softmax", f"data.classes=[0,1,{2**53},{2**53 + 1}]").models[0]) == 8


@pytest.mark.parametrize(
    "pair", [("FALSE", "TRUE"), ("false", "true"), (False, True), ("007", "012"), (0.5, 1.5), (2, 4), ("No", "Yes")]
)
def test_predictions_are_spelled_as_the_file_spells_them(run, write, pair):
    path = write("a.csv", "x,label\n" + f"-1,{pair[0]}\n1,{pair[1]}\n" * 20)
    assert list(map(repr, run(f"data.path={path}").predict([[-1], [1]]).tolist())) == list(map(repr, pair))


def test_words_that_begin_with_digits_and_numbers_with_units(write):
    def kinds(cells):
        text = "x,k,label\n" + "".join(f"{row},{cell},1\n" for row, cell in enumerate(cells * 3))
        return read(write("a.csv", text))[2].feature_names()

    assert kinds(["1st", "2nd", "3rd"]) == ["x", "k=1st", "k=2nd", "k=3rd"]
    assert kinds(["fwd", "4wd", "rwd"]) == ["x", "k=4wd", "k=fwd", "k=rwd"]
    with pytest.raises(InputError, match="'3kg' is not a number"):
        kinds(["3kg", "4kg", "heavy"])


def test_a_stray_index_is_refused_and_hashed_features_are_not(run, write):
    rows = "".join(f"{row % 2} 1:{row} 2:1\n" for row in range(30))
    write("site-0.svm", rows + "1 10000000:1\n")
    for path in ("site-0.svm", "site-{node}.svm"):
        with pytest.raises(InputError, match=r"index 10,000,000 .*data\.features=10000000"):
            run(f"data.path={path}")
    random = np.random.default_rng(0)
    indices = [np.sort(random.choice(2**20, 60, replace=False)) + 1 for _ in range(4)]
    lines = [f"{row % 2} " + " ".join(f"{index}:1" for index in used) for row, used in enumerate(indices)]
    result = run(f"data.path={write('hashed.svm', chr(10).join(lines))}", "regret.static=false", "step.size=0.001")
    with np.load(result.folder / "scaling.npz") as scaling:
        dense = np.zeros((4, len(scaling["centre"])))
        np.put_along_axis(dense, np.array(indices) - 1, 1, axis=1)
        assert np.array_equal(scaling["centre"], dense.mean(axis=0))
        assert np.array_equal(scaling["scale"], np.where(dense.any(axis=0), dense.std(axis=0, ddof=1), 1))
