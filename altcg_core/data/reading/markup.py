"""SQL that turns HTML into plain text."""

import html

from altcg_core.data.reading.database import Connection

ENTITY = r"&#?\w{1,32};"
HIDDEN = r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>"
INLINE_TAG = r"(?i)</?(a|b|i|u|em|strong|span|font|sup|sub)(\s[^<>]*)?>"
# Exports that cut descriptions to a length often end one in the middle of a line break.
TAG = r"</?[a-zA-Z][a-zA-Z0-9:]*(\s[^<>]*)?/?>|<br ?/?$"


def plain_text(db: Connection, text: str, relation: str) -> str:
    """SQL for `text` without tags, and with entities decoded. Python decodes each one that `relation` holds."""
    query = (
        f"SELECT DISTINCT unnest(regexp_extract_all({text}, '{ENTITY}')) FROM {relation} WHERE contains({text}, '&')"
    )
    entities = [entity for (entity,) in db.execute(query).fetchall()]
    meanings = [html.unescape(entity) for entity in entities]
    db.execute("SET VARIABLE entities = map($1::VARCHAR[], $2::VARCHAR[])", [entities, meanings])
    untagged = text
    for pattern, replacement in ((HIDDEN, " "), (INLINE_TAG, ""), (TAG, " ")):
        untagged = f"regexp_replace({untagged}, '{pattern}', '{replacement}', 'g')"
    decoded = f"""CASE WHEN contains({text}, '&') THEN array_to_string(list_transform(
        regexp_extract_all({untagged}, '{ENTITY}|[^&]+|&'),
        lambda piece: coalesce(getvariable('entities')[piece], piece)), '') ELSE {untagged} END"""
    return rf"""CASE WHEN contains({text}, '<') OR (contains({text}, '&') AND regexp_matches({text}, '{ENTITY}'))
        THEN nullif(trim(regexp_replace({decoded}, '[\s\p{{Zs}}]{{2,}}|\x{{a0}}', ' ', 'g')), '') ELSE {text} END"""
