"""The records that describe a table and its columns, and the options for reading a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeAlias

from pydantic import Field

from measurefit.problems import InputError, Notice, Record, suggestion
from measurefit.tables.names import find_names

ColumnType: TypeAlias = Literal["number", "category", "text", "datetime", "vector"]
DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Assumption: TypeAlias = Literal["decimal", "date_order", "first_year", "time_format"]
Choices: TypeAlias = dict[str, str | bool | int | None]


@dataclass(frozen=True)
class SourceFile:
    path: Path
    filename: str
    """The name that the user knows the file by."""


class ReadOptions(Record):
    """How to read a file. What is left out is worked out from the file."""

    format: str | None = None
    """`csv` (any delimited text), `excel`, `parquet`, `json` (lines or an array), `arff` or `libsvm`."""
    delimiter: str | None = None
    """One character, or `comma`, `semicolon`, `tab`, `pipe` or `space` (any run of spaces)."""
    decimal: DecimalMark | None = None
    """The decimal mark, which settles whether 1,234 is about one or about a thousand."""
    encoding: str | None = None
    """The encoding of a text file that has no byte-order mark and is not UTF-8, such as `windows-1252`."""
    header: bool | None = None
    """Whether the table starts with the names of its columns."""
    sheet: str | None = None
    """The name of a workbook's sheet, or its number from 1."""
    missing: str | None = None
    """More spellings of a missing value, such as `-999,unknown`. If empty, `NA`, `null` and `?` are ordinary words."""
    date_order: DateOrder | None = None
    """The order of day, month and year in dates such as 01/02/2024."""
    types: str | None = None
    """The types of some columns, such as `zip:category,notes:text`."""


class CellFormat(Record):
    """How a column's cells were written, so that later cells are read as these were."""

    decimal: DecimalMark = "."
    unit: str = ""
    """The sign or word beside the numbers, such as $, % or kg."""
    stated_unit: str = ""
    """The column's entry in a row of units under the header."""
    percent_as_shown: bool = False
    """Whether a workbook's cell that shows 90% is `90%` even if the column has no unit. If not, it is 0.9 there."""
    date_order: DateOrder | None = None
    first_year: int = Field(default=1969, ge=1, le=9900)
    """A year of two digits lies in the hundred years that start with this one."""
    time_format: str | None = None
    """In a column that was declared to hold dates: `text`, a unit such as `unix_ms`, or a pattern such as `%Y%m%d`."""
    truth: tuple[str, str] | None = None
    """The spellings of false and true, which stand for all their other spellings."""
    case: Literal["lower", "upper", "capitalize", "title"] | None = None
    """The letter case that values are put in, in a column that wrote one value in several."""
    digits: int | None = None
    """The length of the codes, in a column of codes that are padded with zeros."""
    gaps: tuple[str, ...] | None = None
    """The spellings of a missing value in lower case, where they are not the usual ones."""
    delimiter: str | None = None
    unnamed_columns: int | None = None
    """The number of columns in the file, where it had no header."""


class Frequency(Record):
    value: str
    rows: int


class CellText(Record):
    """What a dataset knows of a column's text, so that a model can read that text in its own way."""

    assumed: tuple[Assumption, ...] = ()
    """The fields of `form` that the reader chose and the values depend on. A model's own choice overrules them."""
    bare: bool = False
    """Whether each cell is empty or a number such as `-12.5`, with no unit, exponent or leading zero."""


class Column(Record):
    name: str
    type: ColumnType
    missing: int = 0
    """The number of missing values."""
    unreadable: int = 0
    """How many of the missing values are cells that could not be read as the column's type."""
    distinct: int = 0
    """The number of different values, exact up to 10,000 (100 in a table of over 1,000 columns)."""
    distinct_capped: bool = False
    """Whether there are more different values than `distinct` counts."""
    min: float | None = None
    """Of numbers, or of dates in seconds since 1970, as are `max` and `mean`."""
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    """The population standard deviation of the cells that are not missing."""
    whole: bool = False
    """Whether this is a column of integers."""
    serial: bool = False
    """Whether these are integers that never repeat, and that only rise, only fall or fill their range."""
    top: tuple[Frequency, ...] = ()
    """The commonest values of a category."""
    width: int | None = None
    """A vector's largest index, plus one."""
    form: CellFormat = Field(default_factory=CellFormat)
    """The cell format."""
    text: CellText | None = None
    """Absent in a dataset of format 1, which kept only the values of numbers and dates."""

    def with_form(self, **changes: object) -> Self:
        if all(getattr(self.form, name) == value for name, value in changes.items()):
            return self
        return self.model_copy(update={"form": self.form.model_copy(update=changes)})

    def bare(self) -> Self:
        """This column without its profile: enough to read cells, and none of their values."""
        return type(self)(name=self.name, type=self.type, whole=self.whole, width=self.width, form=self.form)


class TableInfo(Record):
    rows: int
    columns: list[Column]
    objects: list[str] = Field(default_factory=list)
    """The nested objects whose fields became columns. Each is also stored whole, for a model that reads it so."""
    parse: Choices = Field(default_factory=dict)
    """Each choice that the reader made, under the name of the option that changes it."""
    warnings: list[Notice] = Field(default_factory=list)

    def column(self, name: str) -> Column:
        """The column of this name, or else the one that differs from it only in case and padding."""
        names = [column.name for column in self.columns]
        [position] = find_names([name], names)
        if position is None:
            listing = f" The columns are {', '.join(map(repr, names[:10]))}{', …' if len(names) > 10 else '.'}"
            raise InputError(f"The table has no column {name!r}.{suggestion(name, names) or listing}")
        return self.columns[position]
