"""Rows of cells: delimited text, workbooks, Parquet, ARFF and DataFrames."""
