"""Whom an algorithm talks to, and all that follows from that. It names its audience in `talks_to`."""

from dog_mpi.config.schema import GossipKeys
from dog_mpi.graphs.layout import Layout
from dog_mpi.learning.soundness import REASONS, Setting


class Audience:
    uses_graph = False  # Whether its channels go over the graph that `topology` names.
    takes_mean = False  # Whether it may call `gossip.mean`.

    @property
    def shares_one_model(self) -> bool:
        return self.takes_mean and not self.uses_graph

    def receives(self, sent: str) -> str:
        """In words, given what the algorithm declares in `sends`."""
        return sent

    def objection(self, sound_with: frozenset[Setting], setting: Setting) -> str | None:
        """Why an algorithm that declares `sound_with` cannot run with the setting, if it cannot."""
        return None if setting in sound_with else REASONS[setting]

    def lay_out(self, layout: Layout, keys: GossipKeys) -> Layout:
        """What travels between the nodes and between the ranks, given what the graph would carry."""
        return layout


class Neighbours(Audience):
    uses_graph = True


class Everyone(Audience):
    takes_mean = True

    def objection(self, sound_with: frozenset[Setting], setting: Setting) -> str | None:
        if setting in ("repeated gossip", "delay", "link failure"):
            return "it takes a mean over all nodes, and has no links"
        if setting == "mixing rule" and setting in sound_with:
            return "it takes a mean over all nodes, which no rule reaches"
        return super().objection(sound_with, setting)

    def lay_out(self, layout: Layout, keys: GossipKeys) -> Layout:
        return layout.as_all_reduce(is_coded=keys.codec != "none")


class Both(Audience):
    uses_graph = takes_mean = True

    def objection(self, sound_with: frozenset[Setting], setting: Setting) -> str | None:
        if setting == "link failure":
            return "it takes a mean over all nodes, which no fault reaches"
        return super().objection(sound_with, setting)


class Nobody(Audience):
    def receives(self, sent: str) -> str:
        return "nothing"

    def objection(self, sound_with: frozenset[Setting], setting: Setting) -> str | None:
        return None if setting in sound_with else "it sends nothing"


AUDIENCES = {"neighbours": Neighbours(), "everyone": Everyone(), "both": Both(), "nobody": Nobody()}
