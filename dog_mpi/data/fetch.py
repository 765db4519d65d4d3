"""Downloads the paper's public data sets."""

import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pooch

from dog_mpi.errors import InputError, JobError


class Archive(NamedTuple):
    url: str
    sha256: str
    members: tuple[str, ...]


ARCHIVES = {
    "occupancy": Archive(
        "https://archive.ics.uci.edu/static/public/357/occupancy+detection.zip",
        "4ae3f46aa98eedff564a9f6924d1635173e2fd2c816004342a9be93076d3a81a",
        ("datatest.txt", "datatraining.txt", "datatest2.txt"),
    ),
    "susy": Archive(
        "https://archive.ics.uci.edu/static/public/279/susy.zip",
        "dd20f2a756677d369415ef0596c89266e2c5a175958056c22a36cb5321754169",
        ("SUSY.csv.gz",),
    ),
}
BY_HAND = {"usenet2": "usenet/usenet2.arff", "spam": "spam/spam_data.arff"}
BY_HAND_PAGE = "http://mlkd.csd.auth.gr/concept_drift.html"


def fetch(name: str, root: Path, url: str | None = None, sha256: str | None = None) -> list[Path]:
    """Download, verify and unpack into `root / name`. Files that are there already are kept."""
    archive, folder = ARCHIVES[name], root / name
    paths = [folder / member for member in archive.members]
    missing = [path for path in paths if not path.exists()]
    if not missing:
        return paths
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}") from error
    url = url or archive.url
    with TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
        pooch.get_logger().setLevel("WARNING")
        download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60)
        try:
            zipped = pooch.retrieve(url, f"sha256:{sha256 or archive.sha256}", "archive.zip", scratch, None, download)
            with zipfile.ZipFile(zipped) as members:
                for path in missing:
                    Path(members.extract(path.name, scratch)).rename(path)
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise JobError(f"cannot fetch {name} from {url} into {folder}: {error}") from error
    return paths
