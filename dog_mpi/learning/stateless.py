"""The base of the user's classes that no checkpoint covers."""

from typing import Any, Self

from dog_mpi.errors import ContractError


class Stateless:
    """A resume would lose what it kept, and one rule serves all nodes of a rank."""

    _is_sealed = False

    def sealed(self) -> Self:
        """From now on, its attributes cannot be set."""
        self._is_sealed = True
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_sealed:
            raise ContractError(
                f"{type(self).__name__} sets self.{name} after __init__, but a rule or an attack must keep nothing "
                "between calls, since the results would then depend on the ranks and on resumes"
            )
        super().__setattr__(name, value)
