"""Read Parquet files as records."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from gradgram.errors import GradgramError, extra
from gradgram.text.blocks import Block, Frame, Origin, Record, field_of, no_field

_MOST_ROWS = 1 << 14  # in a block


@dataclass(frozen=True)
class ArrowRows(Block):
    table: Any  # a pyarrow.Table
    field: str
    column: str  # the one that holds the field
    compression: str
    origin: Origin
    size: int

    @property
    def frame(self) -> Frame:
        return Frame("Parquet", columns=self.table.schema, compression=self.compression)

    def values(self) -> list[Any]:
        values: list[Any] = self.table[self.column].to_pylist()
        try:
            return values if self.column == self.field else [field_of({self.column: v}, self.field) for v in values]
        except (LookupError, TypeError):
            raise no_field(self.origin.path, self.field, self.table.flatten().column_names) from None

    def place(self, index: int) -> str:
        return str(self.origin.after(index))

    def records(self) -> list[Record]:
        """Python has no type for a time in nanoseconds, so times come as ISO 8601 text."""
        arrow = extra("pyarrow", "parquet")
        columns = [_with_times_as_text(arrow, column).to_pylist() for column in self.table.columns]
        return [dict(zip(self.table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def _with_times_as_text(arrow: Any, column: Any) -> Any:
    def as_text(kind: Any) -> Any:
        if arrow.types.is_temporal(kind):
            return arrow.string()
        if arrow.types.is_struct(kind):
            return arrow.struct([field.with_type(as_text(field.type)) for field in kind])
        if arrow.types.is_map(kind):
            return arrow.map_(as_text(kind.key_type), as_text(kind.item_type))
        return arrow.large_list(as_text(kind.value_type)) if arrow.types.is_nested(kind) else kind

    return column.cast(as_text(column.type))


@contextmanager
def opened(path: str, source: str | IO[bytes]) -> Iterator[Any]:
    parquet, arrow = extra("pyarrow.parquet", "parquet"), extra("pyarrow", "parquet")
    try:
        with parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as table:
            yield table
    except (arrow.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise GradgramError(f"{path} cannot be read as Parquet ({cause}). Check that it is whole.") from None


def read(table: Any, path: str, field: str, size: int, whole_rows: bool, groups: slice) -> Iterator[ArrowRows]:
    """Some row groups of an open file, in blocks of about `size` bytes. `whole_rows` keeps the other columns."""
    arrow, names = extra("pyarrow", "parquet"), table.schema_arrow.names
    column = field if field in names else field.partition(".")[0]
    if column not in names:
        raise no_field(path, field, names)
    every = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    done = sum(group.num_rows for group in every[: groups.start or 0])
    for index in range(len(every))[groups]:
        group = every[index]
        compression = group.column(0).compression.replace("UNCOMPRESSED", "NONE").removesuffix("_RAW")
        at_once = min(size * group.num_rows // max(group.total_byte_size, 1) + 1, _MOST_ROWS)
        for batch in table.iter_batches(at_once, [index], None if whole_rows else [column], use_threads=False):
            step = size * len(batch) // max(batch.nbytes, 1) + 1  # repeated values take more room here than in the file
            for low in range(0, len(batch), step):
                rows = arrow.Table.from_batches([batch.slice(low, step)])
                origin = Origin(path, done + low + 1, "row")
                yield ArrowRows(rows, field, column, compression, origin, rows[column].nbytes)
            done += len(batch)
