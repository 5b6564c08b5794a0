"""A file of any format in, located records out.

`files` opens a source as a `Table` of text, as ratings need it, or as records whose values may
be nested. `columns` says which column holds what, and `values` reads one cell.
"""
