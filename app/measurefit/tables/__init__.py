"""Files, JSON rows and data frames to typed cells.

Each package imports only those below it:

    scoring, dataset   Rows to score, and the stored dataset. An upload starts at `dataset.ingest`.
    inference          Each column's type and cell format.
    formats            CSV, Excel, Parquet, JSON, ARFF and LIBSVM files to columns of raw cells.
    columns            A column of raw cells to typed cells, in bulk.
    cells              One cell to its value. A cell becomes a number in `cells.numbers.read_number`.
"""
