"""Tells a table's format from its name and first lines, and names the formats that are not read."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dog_mpi.errors import InputError
from dog_mpi.support.compressed import open_compressed, open_text, uncompressed_name


class Format(NamedTuple):
    reader: str  # Its module in this folder and its class. Libraries are slow to import, so only that in use is.
    suffixes: str
    first_bytes: bytes | None = None


FORMATS = {
    "csv": Format("delimited:DelimitedTable", ".csv .tsv .tab"),
    "arff": Format("arff:ArffTable", ".arff"),
    "libsvm": Format("libsvm:LibsvmTable", ".libsvm .svm .svmlight"),
    "parquet": Format("parquet:ParquetTable", ".parquet .pq", b"PAR1"),
    "numpy": Format("arrays:NumpyTable", ".npy .npz", b"\x93NUMPY"),
}
LIBSVM_LINE = re.compile(r"\S*(\s+(qid|\d+):[^\s:,;]+)+\s*(#.*)?")
VOWPAL_WABBIT_LINE = (
    r"([-+]?\d[\d.,:]* +([^|\s]+ +){0,3}('[^|\s]*)?)?\|"
    r"([A-Za-z_][\w:.]* +[^|\s]|[^|]*\b[A-Za-z_]\w*:[-\d.]| +\d+:[-\d.]+( [^|]*)?$)"
)
# Formats that are not read: their suffixes, and how their files begin.
OTHER_FORMATS = {
    "Excel": (".xls .xlsx .xlsm", rb"\xd0\xcf\x11\xe0"),
    "OpenDocument": (".ods", None),
    "archive": (".rar .tar .tgz .7z .zst .z", rb"PK\x03\x04|\x1f\x8b|\x28\xb5\x2f\xfd"),
    "JSON": (".json .jsonl .ndjson", rb'\s*(\[\s*)?\{\s*"'),
    "XML or HTML": (".xml .html", rb"\s*<(\?xml|!doctype|html)"),
    "pickle": (".pkl .pickle .joblib .pt", rb"\x80[\x02-\x05]"),
    "MATLAB": (".mat", rb"MATLAB \d"),
    "HDF5": (".h5 .hdf5", rb"\x89HDF"),
    "Feather": (".feather .arrow", rb"ARROW1"),
    "SQLite": (".sqlite", rb"SQLite format"),
    "R": (".rds .rdata .rda", None),
    "SAS, SPSS or Stata": (".sas7bdat .xpt .sav .dta", None),
    "Matrix Market": (".mtx", rb"%%MatrixMarket"),
    "LIBFFM": (".ffm", rb"[-+]?\d+( \d+:\d+:[-\d.e]+){2}"),
    "Vowpal Wabbit": (".vw", VOWPAL_WABBIT_LINE.encode()),
}


def format_of(path: str, encoding: str) -> str:
    suffix = Path(uncompressed_name(path)).suffix.lower()
    for name, format in FORMATS.items():
        if suffix in format.suffixes.split():
            return name
    with open_compressed(path) as file:
        start = file.read(4096)
    for name, format in FORMATS.items():
        if format.first_bytes and start.startswith(format.first_bytes):
            return name
    for name, (suffixes, pattern) in OTHER_FORMATS.items():
        if suffix in suffixes.split() or (pattern and re.match(pattern, start, re.MULTILINE | re.IGNORECASE)):
            advice = "unpack it" if name == "archive" else f"save it as {', '.join(FORMATS)}"
            raise InputError(f"{path}: the {name} format is not read; {advice}, or else set data.format")
    with open_text(path, encoding) as file:
        lines = [line for line in islice(file, 200) if line.strip() and not line.startswith(("#", "%"))]
    if lines and lines[0].lstrip().lower().startswith("@relation"):
        return "arff"
    return "libsvm" if any(LIBSVM_LINE.fullmatch(line.rstrip()) for line in lines[:3]) else "csv"
