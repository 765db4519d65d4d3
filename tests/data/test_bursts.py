"""A site that reports many rows in one tick costs its own rows, and no padding at the other sites."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

NODES, TICKS = 60, 10
KEYS = f"nodes={NODES}", "data={split: column, split_column: site, time: tick, tick: 1}", "step.size=0.01"


def readings(burst, is_even=False, features=8):
    random, rows = np.random.default_rng(0), NODES * TICKS + burst
    frame = pd.DataFrame(random.normal(size=(rows, features))).add_prefix("x")
    frame = frame.assign(site=np.arange(rows) % NODES, tick=np.arange(rows) // NODES % TICKS)
    if not is_even:
        frame.loc[NODES * TICKS :, ["site", "tick"]] = 7, 4
    return frame.assign(label=np.sign(frame.x0 + random.normal(size=rows)))


@pytest.mark.parametrize(
    "words",
    [
        ["algorithm=auto", "output.predictions={folder}/{{node}}.csv"],
        ["loss=squared", "regret.global_loss=true"],
        ["loss=plugins_for_tests:ScaledLogistic", "loss.options.factor=1"],
        ["regret.path_budget=1", "regret.max_passes=2"],
    ],
)
def test_a_burst_takes_no_more_memory_than_its_rows(run, words):
    peaks = {}
    for name, burst in {"first": 60, "even": 6000, "burst": 6000}.items():  # The first run pays for the imports.
        readings(burst, is_even=name != "burst").to_parquet(f"{name}.parquet")
        tracemalloc.start()
        run(*KEYS, f"data.path={name}.parquet", *(word.format(folder=name) for word in words))
        peaks[name] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peaks["burst"] < 1.5 * peaks["even"] + 4e6  # Padding would take 26 MB for each copy.


@pytest.mark.parametrize("loss", ["squared", "plugins_for_tests:PlainSquared"])
def test_a_burst_is_one_batch(run, loss):
    frame = readings(300).drop(index=range(70, 200))
    frame.to_parquet("all.parquet")
    result = run(
        *KEYS, "data.path=all.parquet", "data.standardize=false", "algorithm=local", "loss.l2=0", f"loss={loss}"
    )
    models, errors = np.zeros((NODES, 9)), pd.Series(0.0, frame.index)
    for (site, _), batch in frame.groupby(["site", "tick"]):
        rows = np.column_stack([batch.filter(like="x"), np.ones(len(batch))])
        errors[batch.index] = own = rows @ models[site] - batch.label.to_numpy()
        models[site] -= 0.01 * own @ rows / len(batch)
    np.testing.assert_allclose(result.models, models, atol=1e-14)
    np.testing.assert_allclose(result.nodes["mean_absolute_error"], errors.abs().groupby(frame.site).mean())
    np.testing.assert_allclose(result.nodes["baseline_mean_squared_error"], frame.groupby("site").label.var(ddof=0))


def test_sparse_rows_in_a_burst_give_the_dense_result(run, write):
    frame = readings(200, features=1).drop(index=range(70, 200))
    values = sparse.random_array((len(frame), 150), density=0.03, rng=0).toarray()
    frame = pd.concat([pd.DataFrame(values, frame.index).add_prefix("x"), frame.drop(columns="x0")], axis=1)
    frame.to_parquet("dense.parquet")
    rows = ("{" + ",".join(f"{at} {value}" for at, value in enumerate(row) if value) + "}" for row in frame.to_numpy())
    write("sparse.arff", "\n".join(["@relation a", *(f"@attribute {name} real" for name in frame), "@data", *rows]))
    words = *KEYS, "data.standardize=false", "gossip.every=4"
    dense, thin = (run(*words, f"data.path={name}") for name in ("dense.parquet", "sparse.arff"))
    np.testing.assert_allclose(thin.models, dense.models, atol=1e-14)
    np.testing.assert_allclose(thin.nodes["f1"], dense.nodes["f1"])
