"""What a sample submission asks for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from foldwise.competition.delimited import ID_NAME
from foldwise.competition.long_tables import LongTable, read_long
from foldwise.competition.lookup import ImageIndex
from foldwise.competition.tables import Table
from foldwise.competition.tasks import refuse_by_columns
from foldwise.errors import UserError
from foldwise.names import folded, key, number

_REMARKS = frozenset({"remark", "remarks", "comment", "comments", "notes"})


@dataclass(frozen=True)
class Sample:
    table: Table  # with a row for each image, even if the file is long
    id_column: str
    long: LongTable | None = None

    @property
    def name(self) -> str:
        return self.table.name

    @cached_property
    def ids(self) -> list[str]:
        return [cell for cell in self.table.columns[self.id_column] if cell]

    @cached_property
    def answers(self) -> list[str]:
        others = {self.id_column, *self.table.unnamed, *self.remarks}
        return [name for name in self.table.header if name not in others]

    @cached_property
    def remarks(self) -> list[str]:
        """Columns that a reader added. A class of such a name would hold numbers."""
        columns = {name: cells for name, cells in self.table.columns.items() if name != self.id_column}
        named = [name for name in columns if key(name) in _REMARKS and len(columns) > 1]
        return [name for name in named if any(cell and number(cell) is None for cell in columns[name])]

    @cached_property
    def cells(self) -> set[str]:
        """The example answers."""
        ids = self.table.columns[self.id_column]
        columns = (zip(self.table.columns[name], ids, strict=True) for name in self.answers[:20])
        return {cell for column in columns for cell, image_id in column if cell and image_id}

    @cached_property
    def labels(self) -> set[str | float]:
        """The examples as `plain` labels, both whole and as the items of a list."""
        return {plain(name) for cell in self.cells for name in with_items(cell)}

    @cached_property
    def has_fractions(self) -> bool:
        return any((number(cell) or 0) % 1 for cell in self.cells)

    def classes_by_column(self, classes: Collection[str]) -> dict[str, str]:
        unmatched = sorted(classes)
        found: dict[str, str] = {}
        for spelling in (str, folded, plain, _without_prefix):
            free = {spelling(column): column for column in self.answers if column not in found}
            found |= {free.pop(spelling(name)): name for name in unmatched if spelling(name) in free}
            matched = set(found.values())
            unmatched = [name for name in unmatched if name not in matched]
        return found


def read_sample(table: Table, indexes: Sequence[ImageIndex], given: str | None) -> Sample:
    """`indexes` hold the images that it may list, the likeliest first."""
    refuse_by_columns(table)
    if table.repeated:
        raise UserError(f"{table.name} has the column {table.repeated[0]} twice. Delete one.")
    if not len(table):
        raise UserError(f"{table.name} lists no test images. Name the sample submission with --sample.")
    named = [column for column in table.header if column not in table.unnamed] or table.header
    distinct = {column: len(set(table.columns[column])) for column in table.header}
    for index in indexes:
        if long := read_long(table, index.matches):
            return Sample(long.wide, long.id_column, long)
        column = (table.find(given) if given else None) or index.id_column(table)
        # An example answer such as 1 can be an image's name too.
        if column and distinct[column] * 2 > max(distinct.values()):
            if index.is_image(column):
                raise UserError(f"{table.name} has no header: it starts with the image {column}. Put the header back.")
            return Sample(table, column)
    return Sample(table, max(named, key=lambda column: (distinct[column], bool(ID_NAME.fullmatch(key(column))))))


def plain(label: str) -> str | float:
    """The same for all spellings of a label."""
    value = number(label)
    return key(label) if value is None else value


def with_items(cell: str) -> set[str]:
    return {cell} if number(cell) is not None else {cell, *re.split(r"\s*[;|,]\s*", cell), *cell.split()}


def _without_prefix(name: str) -> str | float:
    """The column `c3` or `Class_3` is for the label 3, and `prob_cat` for cat."""
    return plain(re.sub(r"^(c(?=\d)|(class|label)[ _]?(?=\d)|(class|label|p|prob|probability)[ _])", "", folded(name)))
