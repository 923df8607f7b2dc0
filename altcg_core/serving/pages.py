"""The explorer: plain files that load nothing from elsewhere."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC = Path(__file__).parent / "static"
_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"}


def add_explorer(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def explorer() -> FileResponse:
        return FileResponse(_STATIC / "explorer.html", headers=_HEADERS)

    app.mount("/static", StaticFiles(directory=_STATIC))
