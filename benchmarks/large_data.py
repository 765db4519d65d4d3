"""Time and memory on large files, which are generated in a temporary folder (5 GB).

python benchmarks/large_data.py [SPAM.arff]
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import dog_mpi, execute
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

PIECE_ROWS = 250_000


def susy_like(scratch: Path) -> None:
    """Label first, 18 features, 19 digits each. One piece is repeated, since formatting numbers is slow."""
    random, piece = np.random.default_rng(0), io.BytesIO()
    features = random.normal(size=(PIECE_ROWS, 18))
    np.savetxt(
        piece, np.column_stack([features.sum(axis=1) + random.normal(size=PIECE_ROWS) > 0, features]), delimiter=","
    )
    for rows in (500_000, 5_000_000):
        path, shards = scratch / "susy.csv", scratch / f"shards-{rows}"
        with path.open("wb") as file:
            file.writelines([piece.getvalue()] * (rows // PIECE_ROWS))
        _, pandas_seconds, *_ = execute(
            None, sys.executable, "-c", f"import pandas; pandas.read_csv('{path}', header=None)"
        )
        words = f"data.path={path}", "data.label=0", "data.split=cluster", "nodes=64", "--out", shards
        _, seconds, peaks, _ = execute(None, sys.executable, "-m", "dog_mpi", "split", *words, watch=True)
        print(f"{rows:,} rows: {seconds:.1f} s ({seconds / pandas_seconds:.2f}x pandas), {max(peaks) / 1e6:,.0f} MB")
        run = dog_mpi(2, f"data.path={shards}", "step.size=0.03", watch=True)
        print(f"  run: {run.wall:.1f} s, a rank's heap {max(run.heap_peaks) / 1e6:.0f} MB")


def wide_libsvm(scratch: Path) -> None:
    random = np.random.default_rng(0)
    matrix = sparse.csr_matrix(sparse.random_array((20_000, 50_000), density=0.001, rng=random))
    dump_svmlight_file(
        matrix, np.sign(matrix @ random.normal(size=50_000)), str(scratch / "wide.svm"), zero_based=False
    )
    run = dog_mpi(
        2, f"data.path={scratch}/wide.svm", f"data.cache={scratch}", "nodes=20", "step.size=0.001", watch=True
    )
    passes = run.summary["regret"]["static_passes"]
    print(
        f"LIBSVM, 20,000 x 50,000, on 2 ranks: {run.wall:.0f} s ({passes} passes), {sum(run.peaks) / 1e6:.0f} MB in all"
    )


def burst(scratch: Path) -> None:
    """300 nodes have a row in each of 10 ticks. 30,000 more are spread evenly, or fall in one node's one tick."""
    random, rows = np.random.default_rng(0), np.arange(33_000)
    even = pd.DataFrame(random.normal(size=(len(rows), 10))).add_prefix("x")
    even = even.assign(site=rows % 300, tick=rows // 300 % 10, label=np.sign(even.x0 + random.normal(size=len(rows))))
    in_a_burst = even.copy()
    in_a_burst.loc[3000:, ["site", "tick"]] = 7, 4
    for name, table in {"even": even, "burst": in_a_burst}.items():
        table.to_parquet(path := scratch / f"{name}.parquet")
        keys = f"data={{path: {path}, cache: {scratch}, split: column, split_column: site, time: tick, tick: 1}}"
        run = dog_mpi(1, "nodes=300", keys, watch=True)
        print(f"33,000 rows on a clock, {name}: {run.wall:.1f} s, {sum(run.peaks) / 1e6:.0f} MB")


def spam(scratch: Path, path: str) -> None:
    config = Path(__file__).parent.parent / "configs/spam.yaml"
    run = dog_mpi(4, config, f"data.path={path}", f"data.cache={scratch}", "regret.path_budget=10", watch=True)
    print(f"spam with dynamic regret, on 4 ranks: {run.wall:.0f} s, {sum(run.peaks) / 1e6:.0f} MB in all")


with tempfile.TemporaryDirectory() as folder:
    wide_libsvm(Path(folder))
    susy_like(Path(folder))
    burst(Path(folder))
    for path in sys.argv[1:]:
        spam(Path(folder), path)
