"""Progress on standard error: a bar on a terminal, sparse lines in a log."""

import sys
import time
from typing import Self

FIRST_LINE_SECONDS = 2.0
LONGEST_SILENCE_SECONDS = 300.0


class Progress:
    def __init__(self, title: str, total: int | None, unit: str, *, shown: bool = True, done: int = 0) -> None:
        self._title, self._total, self._unit, self._shown = title, total, unit, shown
        self._began = time.monotonic()
        self._next_line = FIRST_LINE_SECONDS
        self._bar = None
        if shown and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=title, total=total, initial=done, unit=f" {unit}", leave=False, dynamic_ncols=True)

    def update(self, done: int, remark: str = "") -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(remark, refresh=False)
            self._bar.update(done - self._bar.n)
        elif self._shown and (elapsed := time.monotonic() - self._began) >= self._next_line:
            self._next_line = elapsed + min(elapsed, LONGEST_SILENCE_SECONDS)
            of_total = f" of {self._total:,}" if self._total else ""
            line = f"{self._title}: {done:,}{of_total} {self._unit} after {elapsed:.0f} s  {remark}"
            print(line.rstrip(), file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
