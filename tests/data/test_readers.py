import bz2
import gzip
import io
import lzma
import re
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import oracle
from dog_mpi import InputError
from dog_mpi.config.load import load_config
from dog_mpi.data.readers import delimited
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.shards.staging import make_shards

CLEAN = "size,weight,colour,label\n1.5,20,red,1\n-2.25,0.5,blue,0\n3,1e3,red,1\n"
FEATURES = [[1.5, 20, 0, 1], [-2.25, 0.5, 1, 0], [3, 1000, 0, 1]]


def read(path, *words):
    """The features, the labels as numbers or words, and the schema."""
    folder = Path(mkdtemp(dir=".")) / "shards"
    manifest = make_shards(folder, load_config({"data.path": path}, words).data, nodes=1, seed=0)
    shards, levels = Shards(folder, manifest), manifest.schema.label.levels
    shape = manifest.rows, manifest.schema.width
    features = sparse.csr_array(shards.csr, shape=shape).toarray() if manifest.sparse else shards.features
    return (
        features,
        [levels[int(code)] for code in shards.labels] if levels else shards.labels.tolist(),
        manifest.schema,
    )


def with_first_column(name, cells):
    return "".join(f"{cell},{line}\n" for cell, line in zip([name, *cells], CLEAN.splitlines(), strict=True))


SAME_AS_CLEAN = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned by spaces": CLEAN.replace(",", "   "),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "spaces and case": CLEAN.replace(",", " , ").replace("label", "LABEL").replace("3 , 1e3 , red", "3 , 1E3 , Red"),
    "full stops and full-width letters": CLEAN.replace("20,red", "20,\uff52ed."),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows only": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "booleans": CLEAN.replace("d,1", "d,TRUE").replace("e,0", "e,false"),
    "pandas index": with_first_column("", [0, 1, 2]),
    "R row names": with_first_column("", ['"1"', '"2"', '"3"'])[1:],
    "ids": with_first_column("ID", [7, 3, 9]),
    "time stamps": with_first_column("when", ["2015-02-04 17:51:00", "2015-02-04 17:52:00", "2015-02-04 17:52:00"]),
    "dates": with_first_column("day", ["4.2.2015", "5.2.2015", "5.2.2015"]),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_csv_as_people_save_it(write, form):
    features, labels, _ = read(write("a.csv", SAME_AS_CLEAN[form]))
    assert (features.tolist(), labels) == (FEATURES, [1, 0, 1])


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (CLEAN.encode("utf-16"), "data.encoding", "data.encoding=utf-16"),
        ("Survey of 2015\n\n" + CLEAN, "data.skip_rows=2", "data.skip_rows=2"),
        ("Survey of 2015,,,\n" + CLEAN, "data.skip_rows=1", "data.skip_rows=1"),
        (CLEAN.partition("\n")[2], "data.label", "data.label=-1"),
        (CLEAN.replace("size,weight,colour", "0,1,2").replace("label", "3"), "data.header", "data.header=true"),
        (CLEAN.replace("1e3", '"1,000"'), "data.decimal", "data.decimal=point"),
        (CLEAN + "4,,red,1\n", "data row 4, column 'weight'.*data.missing", "data.missing=drop"),
        (with_first_column("price", ["$1", "$2", "$2"]), r"'\$1' is not a number.*data.drop", "data.drop=price"),
    ],
)
def test_an_ambiguous_file_names_the_key_that_settles_it(write, content, message, remedy):
    with pytest.raises(InputError, match=message):
        read(write("a.csv", content))
    assert read("a.csv", remedy)[0].tolist() == FEATURES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "size,label\n", "no rows"),
        ("a.csv", CLEAN + "1,2\n", "data row 4: 2 fields"),
        ("a.csv", CLEAN + "1,2O,red,1\n", "data row 4, column 'weight': '2O' is not a number"),
        ("a.csv", CLEAN + "1,inf,red,1\n", "data row 4, column 'weight': the value is infinite"),
        ("a.csv", CLEAN + CLEAN, "data row 4, column 'size'"),
        ("a.csv", CLEAN.replace("weight", "size"), "two columns are named 'size'"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "a.csv.gz"),
        ("a.xlsx", "PK", "not read"),
        ("a.parquet", CLEAN, "not valid Parquet"),
        ("a.npy", CLEAN, "pickles are never loaded"),
        ("a.svm", "1 1:1\n1 10000001:1\n", "line 2.*limit of 10,000,000"),
        ("a.svm", "1 99999999999999:1\n", "limit of 10,000,000"),
        ("a.arff", "@relation r\n@attribute a real\n@attribute c {x,y}\n@data\n1,x\n2,z\n", "line 6"),
        ("a.arff", "@relation r\n@attribute a real\n@attribute c {?,x}\n@data\n1,x\n", r"'c' lists \?"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(name, content))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=30), st.sampled_from(",;\t"))
def test_numbers_are_read_exactly_across_chunks(write, monkeypatch, values, delimiter):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 50)
    rows = [delimiter.join([repr(value), '"two\nlines"', "1"]) for value in values]
    path = write("a.csv", "\n".join([delimiter.join("xny"), *rows]))
    assert read(path, "data.decimal=point", "data.drop=n")[0][:, 0].tolist() == values


def test_all_formats_give_the_same_rows(write):
    features, labels = oracle.table()
    text, frame, libsvm = oracle.csv_text(features, labels), pd.DataFrame(features, columns=list("abc")), io.BytesIO()
    frame.assign(when=pd.Timestamp("2020-01-01"), label=labels).set_axis(np.arange(60) ** 2).to_parquet("a.parquet")
    np.savez("a.npz", X=features, y=labels)
    np.save("a.npy", np.column_stack([labels, features]))
    dump_svmlight_file(features, labels, libsvm, zero_based=False)
    header = "@relation r\n" + "".join(f"@attribute\t{name} integer\n" for name in "abc") + "@attribute y real\n@data\n"
    sparse_rows = "".join(
        "{" + ",".join(f"{at} {cell}" for at, cell in enumerate(line.split(","))) + "}\n" for line in text.split()[1:]
    )
    lines = text.splitlines(keepends=True)
    swapped = pd.DataFrame({"LABEL": labels, "x2": features[:, 2], "x1": features[:, 1], "x0": features[:, 0]})[25:]
    paths = [
        *(
            write(f"a.csv.{suffix}", module.compress(text.encode()))
            for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items()
        ),
        "a.parquet",
        "a.npz",
        write("no-suffix", libsvm.getvalue()),
        write("dense.arff", header + "".join(lines[1:])),
        write("sparse.arff", header + sparse_rows),
        [write("first.csv", "".join(lines[:26])), write("second.csv", swapped.to_csv(index=False))],
    ]
    for path, words in [*((path, []) for path in paths), ("a.npy", ["data.label=0"])]:
        found, found_labels, _ = read(path, *words)
        np.testing.assert_allclose(found, features, rtol=1e-15, err_msg=str(path))
        assert found_labels == labels.tolist()


def test_sparse_arff_leaves_out_the_first_value(write):
    header = (
        "@relation r\n@attribute a real\n@attribute b {x,y,z}\n@attribute c {1,0}\n@attribute class {ham,spam}\n@data\n"
    )
    features, labels, _ = read(write("a.arff", header + "{0 2.5, 3 spam}\n{1 z, 2 0}\n"))
    assert (features.tolist(), labels) == ([[2.5, 1, 0, 0, 1], [0, 0, 0, 1, 0]], ["spam", "ham"])


@pytest.mark.parametrize(
    ("negative", "positive", "words"),
    [
        (0, 1, []),
        (-1, "+1", []),
        (1, 2, []),
        ("False", "TRUE", []),
        ("no", " Yes", []),
        ("<=50K", ">50K.", []),
        ("well", "ill", ["data.positive=ILL"]),
    ],
)
def test_labels_in_any_spelling(run, write, negative, positive, words):
    features, labels = oracle.table()
    spelled = write("b.csv", oracle.csv_text(features, [str(positive if label > 0 else negative) for label in labels]))
    expected = run("nodes=3", f"data.path={write('a.csv', oracle.csv_text(features, labels))}")
    assert np.array_equal(run("nodes=3", f"data.path={spelled}", *words).models, expected.models)


@pytest.mark.parametrize("policy", ["mean", "zero", "drop"])
def test_missing_values_and_constant_columns(run, write, policy):
    features, labels = oracle.table()
    features[:, 0], features[[3, 8], 1] = 0.1, np.nan
    words = "nodes=4", f"data.path={write('a.csv', oracle.csv_text(features, labels))}", f"data.missing={policy}"
    kept = np.isfinite(features[:, 1]) | (policy != "drop")
    rest = np.nan_to_num(features[kept, 1:], nan=np.nan if policy == "mean" else 0)
    scaled = np.nan_to_num((rest - np.nanmean(rest, axis=0)) / np.nanstd(rest, axis=0, ddof=1))
    streams = oracle.dealt(np.column_stack([np.zeros(len(rest)), scaled]), labels[kept], 4, standardize=False)
    expected = oracle.learn(streams, [np.eye(len(streams))], "local")[1][-1]
    np.testing.assert_allclose(run(*words, "algorithm=local", "step.size=0.3").models, expected, atol=1e-12)


def test_the_public_sets(shared):
    data = shared / "data"
    for name in ("datatest", "datatraining", "datatest2"):
        expected = pd.read_csv(data / f"occupancy/{name}.txt", dtype=str)
        features, labels, schema = read(data / f"occupancy/{name}.txt")
        assert (
            np.array_equal(np.column_stack([features, labels]), expected.iloc[:, 1:].map(float))
            and "date" in schema.left_out
        )
    for name in ("usenet1", "usenet2"):
        features, labels, _ = read(data / f"usenet/{name}.arff")
        assert np.array_equal(
            np.column_stack([features, np.array(labels, float)]),
            np.loadtxt(data / f"usenet/{name}.arff", delimiter=",", comments="@"),
        )
    for name in ("susy_sample_8_features.csv.gz", "SUSY_first_row.csv"):
        features, labels, _ = read(data / "susy" / name, "data.label=0")
        assert np.array_equal(
            np.column_stack([labels, features]), np.loadtxt(data / "susy" / name, delimiter=",", ndmin=2)
        )


def test_the_valid_format_samples(shared):
    formats = shared / "data/formats"
    for name in ("heart_scale", "sklearn/svmlight_classification.txt"):
        matrix, expected = load_svmlight_file(formats / name)
        features, labels, _ = read(formats / name)
        assert np.array_equal(features, matrix.toarray()) and labels == expected.tolist()
    for name in ("iris", "test1", "test5", "quoted_nominal", "quoted_nominal_spaces"):
        rows = arff.loadarff(formats / f"scipy/{name}.arff")[0].tolist()
        features, labels, _ = read(formats / f"scipy/{name}.arff")
        assert features.tolist() == [list(row[:-1]) for row in rows] and labels == [row[-1].decode() for row in rows]
    features, labels, schema = read(formats / "liac-arff/issue69.arff")
    assert features.tolist() == np.tile(np.eye(3)[[0, 1, 2, 0]], 2).tolist() and list(schema.left_out) == ["input3"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("scipy/missing.arff", "data row 3, column 'yop': the value is missing"),
        ("scipy/nodata.arff", "no rows"),
        ("scipy/test7.arff", "no feature.*time stamps"),
        ("scipy/iris.arff", "this loss takes two"),
        ("sklearn/svmlight_invalid.txt", "line 1.*python"),
        ("sklearn/svmlight_invalid_order.txt", "line 1.*sorted"),
        ("sklearn/svmlight_multilabel.txt", "line 2.*several labels"),
    ],
)
def test_the_invalid_format_samples(run, shared, name, message):
    with pytest.raises(InputError, match=message):
        run(f"data.path={shared / 'data/formats' / name}")


def test_a_pandas_index_is_never_the_default_label():
    pd.DataFrame({"x": [1.0, 2, 3], "price": [5.0, 7, 6]}, index=[4, 0, 9]).to_parquet("a.parquet")
    features, labels, _ = read("a.parquet")
    assert (features.tolist(), labels) == ([[1], [2], [3]], [5, 7, 6])
