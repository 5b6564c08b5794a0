"""Moved to `jaxdial.tables.table`."""

from jaxdial.tables.table import Cases, Row, Table, require_few_rows

__all__ = ["Cases", "Row", "Table", "require_few_rows"]
