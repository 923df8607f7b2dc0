"""The LLM server as a Dagster resource."""

from contextlib import AbstractContextManager
from pathlib import Path

import dagster as dg
from pydantic import Field

from altcg_core.errors import AltcgError
from altcg_core.text.servers import Endpoint, llm_endpoint
from altcg_core.text.settings import LlmSettings, check_url


class LlmServer(dg.ConfigurableResource):
    """The endpoint of `[llm]`, or a server that lives from an asset's first uncached reply to that asset's end."""

    url: str | None = Field(default=None, description="A running endpoint of the same model, to use for this run.")

    def endpoint(
        self, settings: LlmSettings, logs: Path, device: str, threads: int
    ) -> AbstractContextManager[Endpoint]:
        if self.url:
            try:
                check_url(self.url)
            except ValueError as error:
                raise AltcgError(f"The `llm` resource: {error}.") from None
            settings = settings.model_copy(update={"server": "endpoint", "url": self.url})
        return llm_endpoint(settings, logs, device, threads)
