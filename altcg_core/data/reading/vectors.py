"""SQL that reads an embedding: a list of numbers, or text such as `[0.1, 0.2]`, `[0.1 0.2]` or `0,1;0,2`."""

from altcg_core.data.reading.raw import Column

MAX_DIMENSIONS = 8_192


def vector(column: Column) -> str:
    """SQL over `cells` for the column as floats. It stops the read at a value that is not a list of finite numbers."""
    values = column.sql
    if not column.type.endswith("]"):
        text = rf"regexp_replace({values}::VARCHAR, '^[\[({{\s]+|[\])}}\s]+$', '', 'g')"
        values = rf"""CASE WHEN regexp_matches({text}, '[;|]')
            THEN regexp_split_to_array(replace({text}, ',', '.'), '\s*[;|]\s*')
            ELSE regexp_split_to_array({text}, '\s*,\s*|\s+') END"""
    floats = f"try_cast({values} AS FLOAT[])"
    problem = f"is not a list of 1 to {MAX_DIMENSIONS:,} finite numbers. Write it in full, as in [0.1, -0.2]."
    is_sound = (
        f"len({floats}) <= {MAX_DIMENSIONS} AND list_count({floats}) = len({floats}) AND isfinite(list_sum({floats}))"
    )
    return f"CASE WHEN {is_sound} THEN {floats} ELSE {column.reject(problem)} END"
