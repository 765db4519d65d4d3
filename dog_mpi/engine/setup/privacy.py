"""What the `privacy` keys ask of the other parts of a run."""

from pathlib import Path
from typing import NamedTuple

from dog_mpi.comm.team import Team
from dog_mpi.config.schema import PrivacyKeys
from dog_mpi.engine.storage.privacy_account import AccountFile
from dog_mpi.learning.noise import GaussianMechanism, make_mechanism


class Privacy(NamedTuple):
    mechanism: GaussianMechanism | None  # What clips the gradients and adds the noise, with privacy.epsilon.
    reports_losses: bool
    reads_by_header: bool  # Whether the columns and classes come from the keys and the files' headers, and from no row.

    @classmethod
    def of(cls, team: Team, keys: PrivacyKeys, folder: Path) -> "Privacy":
        """All ranks call this together. A resumed run reads its files as its account says that it began to."""
        mechanism = make_mechanism(keys)
        by_header = mechanism is not None and team.from_root(lambda: AccountFile.read(folder).hides_rows)
        return cls(mechanism, keys.report_losses, by_header)

    @property
    def rows_have_a_say(self) -> bool:
        """Whether what the ranks agree on, such as a step, a scaling or a stop, may depend on a row without noise."""
        return self.mechanism is None

    @property
    def withholds_counts(self) -> bool:
        """Whether not even rank 0 may learn how many values were ignored."""
        return self.reads_by_header and not self.reports_losses

    @property
    def allows_site_check(self) -> bool:
        """It tells all ranks of the sites' columns, and rank 0 of their faults."""
        return self.rows_have_a_say and self.reports_losses
