import json
import re
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from altcg_core.components import FoldContext
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.runtime.processes import free_port
from altcg_core.sources.queries import SEARCH_QUERIES
from altcg_core.text.generation import query_writer
from altcg_core.text.servers import llm_endpoint, server_command
from altcg_core.text.settings import LlmSettings, QuerySettings
from altcg_dagster.llm import LlmServer
from tests.builders import catalog_of, view_of
from tests.scripted_llm import ANGLES, completion, good_answer, good_queries, refusal, scripted_llm

KEY = "sk-kept-secret"


def cabins(count):
    return [{"title": f"Number {n}", "property_type": "cabin", "city": f"Town{n}"} for n in range(count)]


def write(listings, url, cache=None, queries=None, **llm):
    settings = LlmSettings(**{"model": "m", "url": url, "retries": 2} | llm)
    endpoint = partial(llm_endpoint, settings, Path())
    with query_writer(QuerySettings(**queries or {}), settings, endpoint, cache) as writer:
        return writer.write(listings), writer.counts


def origins(queries):
    return [query.origin for query in queries]


def build_step(view, folder, resource=None, **given):
    sections = {kind: kind(**given.get(kind.section, {})) for kind in SEARCH_QUERIES.uses}
    result = SEARCH_QUERIES.build(
        FoldContext(view, sections, cache=folder / "cache", resources={"llm": resource or LlmServer()}), folder
    )
    return result, pq.read_table(folder / "queries.parquet").to_pandas()


@pytest.fixture
def server():
    with scripted_llm() as running:
        yield running


def test_the_request_is_the_papers(server, monkeypatch):
    monkeypatch.setenv("ALTCG_LLM_KEY", KEY + "\n")
    (queries,), _ = write(cabins(1), server.url, extra={"seed": 3})
    assert queries == [(f"Town0 cabin {angle}", "model") for angle in ANGLES]
    (request,) = server.requests
    assert request.pop("messages")[0]["content"].endswith("<listing>\nNumber 0\ncabin in Town0\n</listing>")
    searches = request.pop("response_format")["json_schema"]["schema"]["properties"]["searches"]
    fits = [bool(re.search(searches["items"]["pattern"], text)) for text in (queries[0].text, "cabin for a weekend")]
    assert (searches["minItems"], searches["maxItems"], fits) == (12, 12, [True, False])
    sent = {"model": "m", "temperature": 0.4, "max_tokens": 300, "seed": 3}
    assert request == sent | {"path": "/v1/chat/completions", "authorization": f"Bearer {KEY}"}


def test_a_server_that_refuses_schemas_is_asked_without_them(server):
    server.script = lambda prompt: refusal(400) if "response_format" in server.requests[-1] else good_answer(prompt)
    queries, _ = write(cabins(3), server.url, concurrency=1)
    assert [origins(own) for own in queries] == [["model"] * 12] * 3 and len(server.requests) == 4


def test_nothing_of_another_service_is_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Gateway: {KEY}\nUser-Agent: {KEY}")
    monkeypatch.setenv("ALTCG_LLM_KEY", "own")
    write(cabins(1), server.url)
    assert KEY not in str(server.headers) and server.requests[0]["authorization"] == "Bearer own"


@pytest.mark.parametrize("code", ["unsupported_parameter", "unsupported_value"])
def test_a_reasoning_model_gets_no_temperature_and_room_to_think(server, code):
    def reasoning_model(prompt):
        if "temperature" in (request := server.requests[-1]):
            return refusal(400, code=code, param="temperature")
        return good_answer(prompt) if request["max_completion_tokens"] > 2_000 else completion("", "length")

    server.script = reasoning_model
    queries, _ = write(cabins(3), server.url, max_tokens_field="max_completion_tokens", concurrency=1)
    assert [origins(own) for own in queries] == [["model"] * 12] * 3 and len(server.requests) == 4


def test_replies_that_are_all_useless_are_soon_no_longer_paid_for(server, tmp_path):
    server.script = lambda _prompt: completion("", "length")
    for _ in range(2):
        with pytest.raises(AltcgError, match=r"usable query.*llm\.max_tokens"):
            write(cabins(300), server.url, tmp_path, concurrency=4)
        assert 32 <= len(server.requests) < 36


def test_a_listing_that_is_refused_is_padded_but_a_refusal_of_everything_fails(server, tmp_path):
    server.script = lambda _prompt: refusal(400, "No such field: sede")
    with pytest.raises(AltcgError, match="sede"):
        write(cabins(3), server.url, tmp_path)
    server.script = lambda prompt: (
        refusal(400) if "Town1" in prompt else good_answer(prompt + "\ncabin in Oslo" * ("Town" not in prompt))
    )
    for calls in (3, 0):
        queries, counts = write(cabins(3), server.url, tmp_path)
        assert [origins(own)[0] for own in queries] == ["model", "metadata", "model"] and counts["llm_calls"] == calls


def test_runs_take_turns_on_the_card_that_they_chose(tmp_path, monkeypatch):
    program = tmp_path / "vllm"
    program.write_text(f"""#!{sys.executable}
import os, socket, sys, time
with socket.create_server(("127.0.0.1", int(sys.argv[-1]))), open("{tmp_path}/events", "a", 1) as events:
    try:
        print("up on", os.environ["CUDA_VISIBLE_DEVICES"], file=events)
        time.sleep(60)
    finally:
        print("down", file=events)
""")
    program.chmod(0o755)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def run(home):
        with llm_endpoint(LlmSettings(server="vllm", program=str(program)), tmp_path / home, "cuda:1"):
            time.sleep(0.3)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, "ab"))
    assert (tmp_path / "events").read_text().splitlines() == ["up on 6", "down"] * 2


@pytest.mark.parametrize("fault", [429, 500, "time-out"])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_never_cached(server, tmp_path, fault):
    released = threading.Event()

    def faulty(_prompt):
        return released.wait() and refusal(500) if fault == "time-out" else refusal(fault)

    ask = partial(write, cabins(1), server.url, tmp_path, retries=1, timeout_seconds=1 if fault == "time-out" else 60)
    server.script = faulty
    with pytest.raises(
        AltcgError, match={429: "requests_per_minute", 500: "500", "time-out": "timeout_seconds"}[fault]
    ):
        ask()
    assert len(server.requests) == 2
    server.script = lambda prompt: faulty(prompt) if len(server.requests) == 3 else good_answer(prompt)
    assert origins(ask()[0][0]) == ["model"] * 12
    released.set()


@pytest.mark.parametrize(
    ("answer", "from_model", "counted"),
    [
        (completion("Town0 cabin for couples\nTown0 cabin with a sau", "length"), 1, "cut_off_replies"),
        (completion(None), 0, "empty_replies"),
        (completion(" \n"), 0, "empty_replies"),
        (refusal(400, code="content_filter"), 0, "empty_replies"),
    ],
)
def test_poor_replies_are_padded_counted_and_paid_for_once(server, tmp_path, answer, from_model, counted):
    server.script = lambda _prompt: answer
    for calls in (1, 0):
        (queries,), counts = write(cabins(1), server.url, tmp_path)
        assert origins(queries) == ["model"] * from_model + ["metadata"] * (12 - from_model)
        assert (counts[counted], counts["llm_calls"]) == (1, calls)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (refusal(401, f"Incorrect key {KEY}"), r"refused the key.*\$ALTCG_LLM_KEY"),
        (refusal(404, f"No model m for {KEY}"), r"No model m for \[key\]"),
        ((200, {"error": "overloaded"}), "not a chat completion"),
        (completion("Town0 cab", "abort"), "gave up"),
    ],
)
def test_a_failure_is_explained_without_the_key_and_keeps_finished_work(server, tmp_path, monkeypatch, answer, message):
    monkeypatch.setenv("ALTCG_LLM_KEY", KEY)
    server.script = lambda prompt: answer if "Town3" in prompt else good_answer(prompt)
    with pytest.raises(AltcgError, match=message) as caught:
        write(cabins(6), server.url, tmp_path, concurrency=1)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert len(server.requests) == 4
    server.script = good_answer
    assert write(cabins(6), server.url, tmp_path)[1]["llm_calls"] == 3
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_spent_quota_is_not_called_a_rate_limit(server):
    server.script = lambda _prompt: refusal(429, code="insufficient_quota")
    with pytest.raises(AltcgError, match="quota is used up"):
        write(cabins(1), server.url)


def test_a_server_that_is_down_fails_the_run_unless_all_is_cached(tmp_path):
    with scripted_llm() as server:
        before, _ = write(cabins(2), server.url, tmp_path)
    assert write(cabins(2), server.url, tmp_path)[0] == before
    with pytest.raises(AltcgError, match="cannot be reached"):
        write(cabins(3), server.url, tmp_path, retries=0)


def test_concurrency_is_reached_and_never_passed(server):
    together, places, over = threading.Barrier(4), threading.Semaphore(4), []

    def script(prompt):
        over.append(not places.acquire(blocking=False))
        together.wait(60)
        places.release()
        return good_answer(prompt)

    server.script = script
    write(cabins(20), server.url, concurrency=4)
    assert over == [False] * 20


def test_the_rate_limit_spaces_requests_and_retries(server):
    server.script = lambda prompt: refusal(429) if len(server.requests) < 3 else good_answer(prompt)
    start = time.monotonic()
    write(cabins(3), server.url, requests_per_minute=600, concurrency=1)
    assert len(server.requests) == 5
    assert time.monotonic() - start >= 0.4  # A lower bound, which a slow machine cannot break.


def test_only_what_changed_is_asked_again(server, tmp_path):
    def calls(listings, **changes):
        return write(listings, server.url, tmp_path, **changes)[1]["llm_calls"]

    listings = cabins(4)
    assert calls([*listings, listings[0], {}]) == 4
    assert calls(listings, concurrency=2, queries={"hits": 5}) == 0
    assert calls([listings[0] | {"description": "Now with a sauna."}, *listings[1:]]) == 1
    assert calls(listings, queries={"prompt": "Searches for {listing}"}) == 4
    assert calls(listings, model="other") == calls(listings, temperature=0) == 4
    assert calls(listings, model="ab", queries={"prompt": "c{listing}"}) == 4
    assert calls(listings, model="a", queries={"prompt": "bc{listing}"}) == 4


def test_a_killed_run_resumes(server, tmp_path):
    script = """
import json, sys
from pathlib import Path
from altcg_core.text.generation import query_writer
from altcg_core.text.servers import llm_endpoint
from altcg_core.text.settings import LlmSettings, QuerySettings
llm = LlmSettings(model="m", url=sys.argv[1], concurrency=1)
with query_writer(QuerySettings(), llm, lambda: llm_endpoint(llm, Path()), Path(sys.argv[2])) as writer:
    writer.write(json.loads(sys.argv[3]))
"""
    run = subprocess.Popen([sys.executable, "-c", script, server.url, tmp_path, json.dumps(cabins(9))])

    def kill_at_the_sixth(prompt):
        if len(server.requests) == 6:
            run.kill()
        return good_answer(prompt)

    server.script = kill_at_the_sixth
    assert run.wait() == -9
    queries, counts = write(cabins(9), server.url, tmp_path)
    assert counts["llm_calls"] == 4
    assert queries == write(cabins(9), server.url)[0]


def test_a_damaged_cache_is_named(server, tmp_path):
    write(cabins(1), server.url, tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(b"damaged" * 1_000)
    with pytest.raises(AltcgError, match=f"{file.name}.*Delete it"):
        write(cabins(1), server.url, tmp_path)


@pytest.fixture
def view():
    catalog = catalog_of("abcde", property_type=["cabin"] * 5, city=["Oslo"] * 5, title=list("ABCDE"))
    return view_of(catalog, [(1, "a"), (1, "b"), (1, "c"), (2, "a"), (2, "d")])


def test_the_budget_goes_to_the_shortest_ibknn_lists(server, view, tmp_path):
    given = {"llm": {"model": "m", "url": server.url}, "queries": {"budget": 2}}
    for calls in (2, 0):
        result, table = build_step(view, tmp_path, **given)
        assert set(table.listing_id[table.origin == "model"]) == {"d", "e"}
        assert result.summary.items() >= {"llm_calls": calls, "model_share": 0.4, "metadata_share": 0.6}.items()
    assert result.notices == ["Search queries: 40.0% by m, 60.0% from metadata."]


def test_the_llm_is_asked_about_a_sample_of_references_alone(server, view, tmp_path):
    result, _ = build_step(view, tmp_path, llm={"model": "m", "url": server.url}, references={"sample": 3})
    assert result.summary["llm_calls"] == 3


def test_without_an_llm_every_query_is_marked_as_metadata(view, tmp_path):
    result, table = build_step(view, tmp_path)
    assert result.summary == {"rows": 60, "model_share": 0, "metadata_share": 1}
    assert "No LLM is configured" in result.notices[0]
    assert set(table.origin) == {"metadata"}
    assert table.groupby("listing_id")["query"].nunique().tolist() == [12] * 5


def test_the_resource_starts_nothing_that_is_not_needed(server, view, tmp_path):
    llm = {"model": "m", "server": "vllm", "program": str(tmp_path / "absent")}
    with pytest.raises(AltcgError, match=r"Cannot find .*absent.*llm\.program"):
        build_step(view, tmp_path, llm=llm)
    _, table = build_step(view, tmp_path, LlmServer(url=server.url), llm=llm)
    assert table["query"][:12].tolist() == good_queries("cabin in Oslo")
    assert build_step(view, tmp_path, llm=llm)[1].equals(table)


def test_the_vllm_command():
    settings, port = LlmSettings(server="vllm", program=sys.executable, arguments=("--dtype", "half")), free_port()
    assert " ".join(server_command(settings, port, "auto")[1:]) == (
        "serve meta-llama/Llama-3.2-3B-Instruct --enable-prefix-caching --max-model-len 4096 "
        f"--gpu-memory-utilization 0.8 --generation-config vllm --dtype half --host 127.0.0.1 --port {port}"
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"llm": {"url": "http://127.0.0.1/v1"}}, "must name the model"),
        ({"llm": {"model": "m", "url": f"http://me:{KEY}@127.0.0.1/v1"}}, "environment"),
        ({"llm": {"model": "m", "url": f"http://127.0.0.1/v1?api-key={KEY}"}}, "environment"),
        ({"llm": {"key_variable": KEY}}, "never the key"),
        ({"llm": {"server": "vllm", "url": "http://127.0.0.1/v1"}}, "not both"),
        ({"queries": {"prompt": "Write searches."}}, "must hold {listing}"),
    ],
)
def test_unsound_settings_are_refused_without_quoting_a_key(given, message):
    with pytest.raises(AltcgError, match=message) as caught:
        Settings(given)
    assert KEY not in str(caught.value)
