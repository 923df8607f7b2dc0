"""The places where a table can lie: local files, an object store, a Delta or Iceberg table, or a database.

Each kind is a `Location`, which tells the table's version and hands the reader local files to read.
"""
