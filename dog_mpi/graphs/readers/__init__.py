"""One reader for each family of graph formats, all behind `read_graph_file`."""

import re
import tarfile
from pathlib import Path, PurePosixPath

from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs.readers.base import USE_DISCONNECTED, GraphFile
from dog_mpi.graphs.readers.edge_list import read_edge_list
from dog_mpi.graphs.readers.lines import split_lines
from dog_mpi.graphs.readers.matrices import read_matrix_market, read_mixing_matrix, read_numpy_matrix
from dog_mpi.graphs.readers.networkx_formats import read_with_networkx
from dog_mpi.graphs.readers.text_matrix import read_text_matrix
from dog_mpi.support.compressed import READ_ERRORS, open_compressed, uncompressed_name

SUFFIXES = {
    ".graphml": "graphml",
    ".xml": "graphml",
    ".gml": "gml",
    ".adjlist": "adjacency-list",
    ".mtx": "matrix-market",
    ".npy": "matrix",
    ".npz": "matrix",
}
FIRST_WORDS = {
    rb"%+MatrixMarket": "matrix-market",
    rb"(<\?xml[^>]*>\s*)?<graphml": "graphml",
    rb"(Creator\s.*\s*)?(Version\s.*\s*)?graph\s*\[": "gml",
}
# Some of these would pass for an edge list, and give a wrong graph.
OTHER_FORMATS = {
    rb"(?i)\*(vertices|network)\s": "Pajek",
    rb"(strict\s+)?(di)?graph\s[^\n]*\{\s": "DOT",
    rb"(<\?xml[^>]*>\s*)?<gexf": "GEXF",
    rb"(c( .*)?\r?\n)*p \w+ \d+ \d+": "DIMACS",
    rb'\{\s*"|\[\s*[\[{]': "JSON",
    rb"MATLAB \d": "MATLAB",
}


def read_graph_file(path: str, topology: Topology, nodes: int | None) -> GraphFile:
    """`nodes`, where it is known, settles whether a first line of names is a header."""
    try:
        name, content = _unpack(path)
        format = topology.format or _format_of(path, name, content)
        if format == "matrix-market":
            return read_matrix_market(path, content, topology)
        if format in ("graphml", "gml", "adjacency-list"):
            return read_with_networkx(path, content, format, topology)
        if format == "mixing-matrix":
            return read_mixing_matrix(path, content, topology)
        if name.lower().endswith((".npy", ".npz")):
            return read_numpy_matrix(path, content, topology)
        lines = split_lines(path, content.decode("utf-8-sig"))
    except READ_ERRORS as error:
        raise InputError(f"cannot read the graph {path}: {getattr(error, 'strerror', None) or error}") from error
    except UnicodeError as error:
        raise InputError(f"the graph {path} is not UTF-8 text; save it as UTF-8") from error
    if not lines.rows:
        raise InputError(f"the graph {path} has no edges{USE_DISCONNECTED}")
    matrix = None if format == "edges" else read_text_matrix(path, lines, topology, nodes)
    return matrix or read_edge_list(path, lines, topology, nodes)


def _unpack(path: str) -> tuple[str, bytes]:
    """The name and content of the file itself, or of the graph within an archive."""
    name = uncompressed_name(path)
    if not name.lower().endswith((".tar", ".tgz")):
        with open_compressed(path) as file:
            return name, file.read()
    with tarfile.open(path) as archive:
        files = {PurePosixPath(member.name): member for member in archive if member.isfile()}
        # KONECT's graph is NAME/out.NAME, and SuiteSparse's is NAME/NAME.mtx; other files describe it.
        graphs = [file for file in files if file.name.startswith("out.") or file.name == f"{file.parent.name}.mtx"]
        if len(graphs := graphs or list(files)) != 1:
            raise InputError(f"{path} holds {listing(graphs) or 'no file'}; unpack it, and name one graph")
        member = archive.extractfile(files[graphs[0]])
        return graphs[0].name, member.read() if member else b""


def _format_of(path: str, name: str, content: bytes) -> str | None:
    """None for a table of text, which may be an edge list or a matrix."""
    start = content[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, format in OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise InputError(f"{path} is in the {format} format, which is not read; save it as GraphML or an edge list")
    by_content = (format for pattern, format in FIRST_WORDS.items() if re.match(pattern, start))
    return next(by_content, SUFFIXES.get(Path(name).suffix.lower()))
