"""The user's own codec, and quantize with one bit."""

import runpy
from functools import partial

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.cli import main
from dog_mpi.comm.codecs import make_codec, with_codec
from dog_mpi.config.schema import GossipKeys
from helpers.launch import ROOT
from oracle.methods import Wire

EXAMPLE = ROOT / "examples/codec.py"
Sign, RandomK = map(runpy.run_path(EXAMPLE).get, ("Sign", "RandomK"))
QUICK = "nodes=5", "rounds=20", "regret.static=false", "step.size=0.1"
RING = [oracle.metropolis(nx.cycle_graph(5))]


class Halves(dog_mpi.Codec):
    is_harsh = False

    def encode(self, rows):
        return rows.astype(np.float16)

    def decode(self, halves):
        return halves


def round_trip(kind, rows, nodes, round=1, draw=0):
    codec = make_codec(with_codec(GossipKeys(), kind), rows.shape[1], 7, np.array(nodes), rows.dtype)
    codec.encode(rows, encoded := np.zeros((len(rows), codec.row_bytes), np.uint8), round, draw)
    codec.decode(encoded, decoded := np.empty_like(rows))
    return decoded, codec.row_bytes


@pytest.mark.parametrize(
    ("algorithm", "gossip", "codec", "size"),
    [
        ("choco", {"codec": f"{EXAMPLE}:Sign"}, "sign", 6),
        ("choco", {"codec": "quantize", "bits": 1}, "sign", 6),
        ("choco", {"codec": RandomK, "codec_options": {"keep": 1}, "delay": 2}, "random-k", 5),
        ("dog", {"codec": Halves}, "float16", 20),
        ("cog", {"codec": Halves}, "float16", 20),
    ],
    ids=["sign", "one bit", "random-k", "halves", "mean"],
)
def test_the_models_and_the_bytes_are_the_oracles(run, algorithm, gossip, codec, size):
    wire = Wire(RING, codec=codec, delay=gossip.get("delay", 0))
    expected = oracle.learn(oracle.synthetic(5, 20), None, algorithm, 0.1, wire=wire)[1][-1]
    result = run(*QUICK, algorithm=algorithm, gossip=gossip)
    np.testing.assert_allclose(result.models, expected, atol=1e-12)
    assert result.summary["communication"]["model_bytes"] == size * wire.messages
    assert "no effect" not in str(result.summary["notes"])


def test_with_one_bit_choco_learns_as_well_as_with_whole_rows(run):
    words = "nodes=8", "rounds=300", "data.features=100", "algorithm=choco", "regret.static=false", "step.size=0.1"
    signs, whole = (run(*words, more) for more in ("gossip={codec: quantize, bits: 1}", "gossip.codec=none"))
    assert signs.summary["average_loss"] < 1.05 * whole.summary["average_loss"]
    assert signs.rounds["disagreement"][-1] < 2 * whole.rounds["disagreement"][-1]


class TwoCodecs(dog_mpi.Algorithm):
    uses_edges = True

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.signs, self.by_edge = gossip.open(10, codec=Sign), gossip.open_edges(4, codec=partial(RandomK, keep=3))

    def learn(self, gradient, step):
        self.signs.send(self.models)
        self.signs.mix(self.models, gradient, step)
        self.by_edge.send(rows := np.ones((2 * len(self.models), 4)))
        self.by_edge.receive(rows)
        assert (rows.sum(axis=1) == 3).all()


def test_an_algorithm_gives_its_channels_their_own_codecs(run):
    result = run(*QUICK, algorithm=TwoCodecs)
    assert [channel["bytes"] for channel in result.summary["communication"]["channels"]] == [0, 200 * 6, 200 * 15]
    expected = oracle.learn(oracle.synthetic(5, 20), RING, step=0.1, codec="sign")[1][-1]
    np.testing.assert_allclose(result.models, expected, atol=1e-12)


@given(st.integers(0, 5), st.integers(1, 40), st.sampled_from([np.float32, np.float64]))
def test_arrays_of_any_type_and_shape_arrive_whole_in_the_fewest_bytes(count, width, row_type):
    class Parts(dog_mpi.Codec):
        def encode(self, rows):
            return rows[:, 0] > 0, np.abs(rows).astype(np.int16), np.stack([rows > 0, rows < 0], axis=1), rows[:, 0]

        def decode(self, is_positive, sizes, signs, first):
            assert np.array_equal(is_positive, first > 0) and first.dtype == row_type
            return sizes * signs[:, 0] - sizes * signs[:, 1]

    rows = np.random.default_rng(width).integers(-999, 999, (count, width)).astype(row_type)
    decoded, size = round_trip(Parts, rows, np.zeros(count, dtype=int))
    assert np.array_equal(decoded, rows) and size == 1 + 2 * width + -(-width // 4) + rows.itemsize


def test_random_numbers_follow_the_sender_and_the_exchange():
    class Draws(Halves):
        def encode(self, rows):
            context = self.context
            return np.hstack([context.uniform(1), context.uniform(1, draw=1), context.normal(1, draw=2)])

    def draws(*arguments):
        return round_trip(Draws, np.zeros((len(arguments[0]), 3)), *arguments)[0]

    assert np.array_equal(draws([3, 9, 3])[[1, 2]], draws([9, 3]))
    assert len(np.unique([draws([3, 9]), draws([3, 9], 2), draws([3, 9], 1, 256)])) == 18


def test_a_resume_notices_an_edit_and_graph_counts_the_bytes(run, write, capsys):
    write("mine.py", EXAMPLE.read_text())
    words = *QUICK, "algorithm=choco", "gossip.codec=mine.py:RandomK", "gossip.codec_options.keep=3"
    stopped = run(*words, "output.block_rounds=4", "checkpoint.wall_seconds=1e-9")
    assert not main(["graph", *words]) and "150 bytes in 10 messages" in capsys.readouterr().out
    write("mine.py", EXAMPLE.read_text().replace("float32", "float16"))
    with pytest.raises(InputError, match="codec's code"):
        dog_mpi.resume(stopped.folder)


def codec(encode=Halves.encode, decode=Halves.decode, **attributes):
    def initialise(self):
        vars(self).update(attributes)

    return type("Mine", (Halves,), {"__init__": initialise, "encode": encode, "decode": decode})


def feeds_back(self, rows):
    self.residual += rows.sum() if self.context.round > 9 else 0
    return rows


def in_place(self, rows):
    rows /= 2


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Sign, "dog is not sound with gossip.codec=.*Sign.*is_harsh = False"),
        (dog_mpi.Codec, "defines encode and decode"),
        (codec(lambda self, rows: rows.tobytes()), "Mine.encode must give arrays .* not bytes"),
        (codec(lambda self, rows: (rows, rows.max())), "an entry or a row for each"),
        (codec(lambda self, rows: rows[:, :0]), "at least one byte"),
        (codec(lambda self, rows: rows.astype("f8" if self.context.round < 9 else "f4")), r"and then float32\[10\]"),
        (codec(decode=lambda self, rows: rows[:, :1]), r"decode must give real numbers in the shape \(4, 10\)"),
        (codec(decode=lambda self, rows: rows * self.context.round), "only a codec's encode has"),
        (codec(lambda self, rows: rows / np.abs(rows).max(axis=1, keepdims=True)), "a row of zeros"),
        (codec(lambda self, rows: rows - rows.mean()), "each row by itself"),
        (codec(lambda self, rows: rows + np.random.default_rng().random()), "two results for the same rows"),
        (codec(lambda self, rows: rows + self.draw.random(), draw=np.random.default_rng(0)), "changes self.draw"),
        (codec(feeds_back, residual=np.zeros(1)), "changes self.residual"),
        (codec(in_place), r"Mine.encode failed at .*, line \d+: .*read-only"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_wrong_codec_is_refused(run, kind, message):
    with pytest.raises(InputError, match=message):
        run(*QUICK, gossip={"codec": kind})
