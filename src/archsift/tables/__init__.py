"""Reading and writing users' results files."""

from archsift.tables.results import Results, read_results
from archsift.tables.writing import write_csv

__all__ = ["Results", "read_results", "write_csv"]
