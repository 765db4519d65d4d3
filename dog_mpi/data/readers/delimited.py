"""CSV and TSV. The first lines settle the layout; Arrow parses the rest."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import IO

import pyarrow as pa
from pyarrow import csv as arrow_csv

from dog_mpi.data.readers.cells import LOOKS_LIKE_TIME, LOOKS_NUMERIC, NUMBER, ArrowTable, looks_numeric, tidy
from dog_mpi.data.readers.quotes import find_open_quote
from dog_mpi.data.readers.table import ColumnKind, NoRowsError
from dog_mpi.errors import InputError
from dog_mpi.support.delimited import (
    MAY_BE_THOUSANDS,
    PREAMBLE,
    SplitError,
    is_title,
    possible_delimiters,
    single_spaced,
    split_rows,
    usual_length,
)

SAMPLE_LINES = 500
SAMPLE_CHARACTERS = 1 << 20
CHUNK_CHARACTERS = 1 << 22
LONGEST_QUOTE_LINES = 1000


class DelimitedTable(ArrowTable):
    def find_columns(self) -> None:
        path, options = self.path, self.options
        self.empty_rows: list[int] = []
        with self.text() as file:
            lines = list(islice(file, options.skip_rows, options.skip_rows + 20))
            lines += file.readlines(SAMPLE_CHARACTERS)[:SAMPLE_LINES]
        if any("\0" in line for line in lines):
            raise UnicodeError
        preamble = next((n for n, line in enumerate(lines) if not PREAMBLE.match(line)), len(lines))
        self._skipped, lines = options.skip_rows + preamble, lines[preamble:]
        if not lines:
            raise NoRowsError(path)
        try:
            self._delimiter = self._choose_delimiter(lines)
            (first, first_end), *later = split_rows(lines, self._delimiter)
        except SplitError as error:
            raise InputError(f"{path}, line {self._skipped + error.line}: {error.problem}") from error
        # A row that an open quote has cut short says nothing of the layout. It is refused when it is read.
        later = [(row, end) for row, end in later if len(row) >= len(first) or not any("\n" in cell for cell in row)]
        self._rows = [row for row, _ in later]
        self._fields = usual_length(self._rows or [first])
        self._refuse_titles([(first, first_end), *later])
        self._rows = [row for row in self._rows if len(row) == self._fields]
        self.has_names = self._is_header(first) if options.header is None else options.header
        if self.has_names:
            self._skipped += first_end
        else:
            self._rows.insert(0, first + [""] * (self._fields - len(first)))
        self._name_columns(first)
        self.decimal, self.grouped = options.decimal or self._choose_decimal(), options.decimal is not None

    def _choose_delimiter(self, lines: list[str]) -> str:
        if (given := self.options.delimiter) is not None:
            delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(given.lower(), given)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
                raise InputError(f"data.delimiter must be one character, tab or space, not {given!r}")
            return delimiter
        if found := next(possible_delimiters(lines), None):
            return found
        raise InputError(f"{self.path}: cannot tell what separates the columns; set data.delimiter or data.format")

    def _refuse_titles(self, rows: list[tuple[list[str], int]]) -> None:
        start = next(
            (place for place, (row, _) in enumerate(rows) if not is_title(row, self._fields, looks_numeric)), 0
        )
        if start:
            raise InputError(
                f"{self.path}: line {self._skipped + 1} does not fill the table's {self._fields} columns; "
                f"if it is a title, set data.skip_rows={self._skipped + rows[start][1] - 1}"
            )

    def _is_header(self, first: list[str]) -> bool:
        def is_value(cell: str) -> bool:
            return looks_numeric(cell) or bool(LOOKS_LIKE_TIME.fullmatch(tidy(cell)))

        cells, label = [tidy(cell) for cell in first], tidy(self.options.label)
        if self.by_header and label.removeprefix("-").isdecimal():
            raise InputError(
                f"{self.path}: under privacy.epsilon no row may decide if there is a header; set data.header"
            )
        if len(first) != self._fields or (label in cells and label and not is_value(label)):
            return not all(is_value(cell) or not cell for cell in cells)
        above_values = [
            cell
            for place, cell in enumerate(cells)
            if cell not in self.missing_words
            and (not self._rows or any(is_value(row[place]) for row in self._rows[:20]))
        ]
        counts_up = len(cells) > 2 and [cell for cell in cells if cell][:3] == ["0", "1", "2"]
        if _are_numbered_titles(above_values):
            return True
        if above_values and len(verdicts := set(map(is_value, above_values))) == 1 and not counts_up:
            return not verdicts.pop()
        raise InputError(f"{self.path}: cannot tell whether the first row holds names or values; set data.header")

    def _name_columns(self, first: list[str]) -> None:
        names = [cell.strip() for cell in first] if self.has_names else [str(n) for n in range(self._fields)]
        while len(names) > self._fields and not names[-1]:
            names.pop()
        ends_empty = bool(self._rows) and not any(row[-1].strip() for row in self._rows)
        self._offset = int(len(names) == self._fields - 1 and not ends_empty)  # R leaves its row names unnamed.
        if self._offset and len({row[0] for row in self._rows}) == len(self._rows):
            self.hidden = (("(first field)", ColumnKind.NAME.value),)
        elif self._offset or len(names) > self._fields:
            raise InputError(f"{self.path}: the header has {len(names)} names, but the rows have {self._fields} fields")
        if ends_empty and not (self.has_names or self.by_header):
            names.pop()
        self.names = [name or f"unnamed column {place}" for place, name in enumerate(names)]

    def _choose_decimal(self) -> str:
        if self.by_header:
            return "point"
        cells = {tidy(cell) for row in self._rows for cell in row if "," in cell or self._delimiter == ";"}
        commas = [cell for cell in cells if "," in cell and re.fullmatch(NUMBER, cell.replace(",", "."))]
        marked = commas or [cell for cell in cells if "." in cell and re.fullmatch(NUMBER, cell)]
        if marked and all(map(MAY_BE_THOUSANDS.fullmatch, marked)):
            raise InputError(f"{self.path}: is {min(marked)!r} a decimal or thousands? Set data.decimal=point or comma")
        return "comma" if commas else "point"

    def sample(self, place: int) -> list[str]:
        return [row[place + self._offset] for row in self._rows]

    def batches(self, places: list[int]) -> Iterator[dict[int, pa.Array]]:
        fields = [str(field) for field in range(self._fields)]
        wanted = [fields[place + self._offset] for place in places]
        as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted)
        uneven: list[arrow_csv.InvalidRow] = []

        def note(row: arrow_csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        parsing = arrow_csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=note)
        done, self.empty_rows = 0, []
        with self.text() as file:
            for text in self._texts(file):
                if len(text := self._without_blank_rows(text, done)) <= 1:
                    continue
                encoded = text.encode()
                reading = arrow_csv.ReadOptions(column_names=fields, use_threads=False, block_size=len(encoded) + 1)
                table = arrow_csv.read_csv(pa.py_buffer(encoded), reading, parsing, as_text)
                if '"' in text and table.num_rows != text.count("\n") - 1:
                    self._refuse_open_quote(text, done)
                if uneven:
                    raise InputError(
                        f"{self.path}, data row {self.row_numbers(done + uneven[0].number - 1)}: "
                        f"{uneven[0].actual_columns} fields where the other rows have {self._fields}: "
                        f"{uneven[0].text[:80]!r}"
                    )
                for batch in table.to_batches():
                    yield dict(zip(places, batch.columns, strict=True))
                done += table.num_rows

    def _refuse_open_quote(self, text: str, rows_before: int) -> None:
        numeric = [
            field
            for field in range(self._fields)
            if self._rows and all(looks_numeric(row[field]) for row in self._rows[:20])
        ]

        def is_row(line: str) -> bool:
            cells = line.split(self._delimiter)
            fits = len(cells) == self._fields and bool(numeric)
            return fits and all(looks_numeric(cells[field]) for field in numeric)

        if (row := find_open_quote(text, self._delimiter, is_row)) is not None:
            raise InputError(
                f"{self.path}, data row {self.row_numbers(rows_before + row)}: a quote is opened and not closed, "
                "which would hide the rows after it; close it or remove it"
            )

    def _texts(self, file: IO[str]) -> Iterator[str]:
        """Runs of whole rows, each with a line break before it and after it."""
        for _ in range(self._skipped):
            file.readline()
        while text := file.read(CHUNK_CHARACTERS):
            text += file.readline()
            quotes = text.count('"')
            for _ in range(LONGEST_QUOTE_LINES):
                if quotes % 2 == 0:
                    break
                line = file.readline()
                text, quotes = text + line, quotes + line.count('"')
            yield f"\n{text}\n"

    def _without_blank_rows(self, text: str, rows_before: int) -> str:
        """A row of bare delimiters keeps its number, as in a spreadsheet or in pandas."""
        parts = re.split(rf'(\n[ \t"\x1a{re.escape(self._delimiter)}]*)(?=\n)', text)
        kept, blanks = parts[::2], parts[1::2]
        if self._delimiter != " " and self._delimiter in "".join(blanks):
            for rows, blank in zip(kept, blanks, strict=False):
                rows_before += re.sub('"[^"]*"', "", rows).count("\n")
                self.empty_rows += [rows_before] * (self._delimiter in blank)
        return single_spaced("".join(kept)) if self._delimiter == " " else "".join(kept)


def _are_numbered_titles(cells: list[str]) -> bool:
    """Whether evenly rising whole numbers and a word stand over columns of numbers, as in 0,1,target."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    words = [cell for cell in cells if re.fullmatch(r"[^\W\d][\w .:-]*", cell) and not LOOKS_NUMERIC.fullmatch(cell)]
    steps = {second - first for first, second in pairwise(numbers)}
    is_even = steps == {1} or (len(steps) == 1 and len(numbers) > 3 and min(steps) > 0)
    return bool(words) and is_even and len(words) + len(numbers) == len(cells)
