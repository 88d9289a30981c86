"""LIBSVM files: on each line a label, then `index:value` for each feature that is not zero."""

import re
from collections.abc import Iterator
from reprlib import repr as abridged

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from measurefit.arrays import Integers, SparseRows
from measurefit.limits import MIB
from measurefit.problems import InputError
from measurefit.tables.cells.numbers import PLAIN
from measurefit.tables.cells.vectors import LARGEST_INDEX
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import Arrow
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.formats.files import File, whole_lines
from measurefit.tables.formats.protocol import Chunk, FileFormat, RawTable, ReadContext

_ENTRY = rf"[0-9]{{1,18}}:{PLAIN}"
_NOT_DATA = re.compile(r"#.*|\bqid:\S+")


def read(file: File, context: ReadContext) -> RawTable:
    pieces, encoding = file.text(context.options.encoding)

    def chunks() -> Iterator[Chunk]:
        lines_before = 0
        for block in whole_lines(pieces, 4 * MIB):
            lines = (_NOT_DATA.sub("", block) if "#" in block or "qid:" in block else block).split("\n")[:-1]
            stripped = [line.strip() for line in lines]
            line_numbers = np.flatnonzero(list(map(bool, stripped))) + lines_before + 1
            lines_before += len(lines)
            if len(line_numbers):
                yield _parse(buffers.from_texts(list(filter(None, stripped))), line_numbers, context)

    return RawTable(["label", "features"], chunks(), {"encoding": encoding})


def _parse(lines: Arrow, line_numbers: Integers, context: ReadContext) -> Chunk:
    """The labels and the vectors of these lines. `line_numbers` are for messages."""
    split = pc.ascii_split_whitespace(lines)
    tokens, line_starts = split.values, buffers.to_numpy(split.offsets, np.int32)
    first_tokens = tokens.take(buffers.from_numpy(line_starts[:-1]))
    labelled = ~buffers.to_flags(pc.match_substring(first_tokens, ":"))
    is_entry = np.ones(len(tokens), np.bool_)
    is_entry[line_starts[:-1][labelled]] = False
    entries, lengths = tokens.filter(buffers.from_numpy(is_entry)), np.diff(line_starts) - labelled
    rows = np.repeat(np.arange(len(lines)), lengths)

    def refuse(entry: int, reason: str) -> InputError:
        line, text = line_numbers[rows[entry]], entries[int(entry)].as_py()
        return InputError(f"Line {line} has {abridged(text)}, which {reason}.")

    if not (valid := buffers.to_flags(pc.match_substring_regex(entries, f"^{_ENTRY}$"))).all():
        raise refuse(int(valid.argmin()), "is not LIBSVM's `index:value`")
    pairs = buffers.to_numpy(pc.split_pattern(entries, ":").values.cast(pa.float64()), np.float64)
    indices, values = pairs[0::2], pairs[1::2]
    if not context.scoring:
        context.limits.enforce("max_sparse_features", int(indices.max(initial=0)), "sparse features")
    if (too_large := np.isinf(values) | (indices > LARGEST_INDEX)).any():
        raise refuse(int(too_large.argmax()), "is too large")
    keys = rows * (LARGEST_INDEX + 1) + indices.astype(np.int64)
    if (np.diff(keys) <= 0).any():
        order = np.argsort(keys, kind="stable")
        if (repeated := np.diff(keys[order]) == 0).any():
            raise refuse(order[repeated.argmax() + 1], "repeats an index")
        indices, values = indices[order], values[order]
    vectors = SparseRows(np.concatenate([[0], lengths]).cumsum(), indices.astype(np.int32), values, 0)
    labels = first_tokens.take(buffers.from_numpy(np.arange(len(lines)), labelled))
    return [RawColumn(labels), RawColumn(buffers.from_sparse(vectors))]


# Comments and rows of zeros may come first. An index has no leading zero, which tells 1:30 from the time 01:30.
FORMAT = FileFormat(
    read,
    aliases=("svm", "svmlight"),
    opening=r"(?:[ \t]*+(?:#.*+|[-+0-9.]++[ \t]*+)?\n)*+[ \t]*(?:[^\s:,;]++[ \t]+|[0-9,]++[ \t]+)?(?:qid:\S+[ \t]+)?"
    rf"(?:(?:0|[1-9][0-9]*+):{PLAIN}(?:[ \t]+(?=[0-9]+:)|[ \t]*(?:\n|#|\Z)))",
)
