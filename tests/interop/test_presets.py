"""Each preset in front of the server that it is for."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness import App, wait_until

KEY = {"Authorization": "Bearer sk-echo-local-test-only"}
TOOL = {"tool": "chat", "argument": "message"}
PRESETS = {
    "openai": ("litellm", {"model": "echo", "system": "Be brief."}),
    "openai-responses": ("litellm", {"model": "echo", "system": "Be brief."}),
    "anthropic": ("litellm", {"model": "echo", "system": "Be brief."}),
    "langserve": ("langserve", {"path": "/chat"}),
    "langgraph": ("langgraph", {"assistant": "agent"}),
    "adk": ("adk", {"app": "echo"}),
    "gradio": ("gradio", {"endpoint": "/chat"}),
    "mcp": ("mcp", TOOL),
    "mcp-stateless": ("mcp", TOOL | {"conversation": "conversation"}),
}
SLOW = "slow " + "word " * 300  # five minutes, which is longer than any test waits


@pytest.fixture
def before(app, sidecar):
    """A sidecar with this preset, in front of its server."""

    def before(preset, url=None, **values):
        name, defaults = PRESETS[preset]
        agent = {"url": url or app(name).url, "headers": KEY if name == "litellm" else {}}
        skill = {"preset": preset, "with": defaults | values}
        return sidecar(json.dumps({"agent": agent, "skills": {"chat": skill}}))

    return before


def new_context():
    return str(uuid.uuid4())


def answer(reply):
    assert reply["status"] == "completed", reply
    return reply["result"]["message"]


def failure(reply, code="agent_error"):
    assert reply["status"] == "failed" and reply["error"]["code"] == code, reply
    return reply["error"]["message"]


def rpc(method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return {"json": body, "headers": {"A2A-Version": "1.0"}, "timeout": 180}


def stream(running, text, context):
    message = {"messageId": new_context(), "contextId": context, "role": "ROLE_USER", "parts": [{"text": text}]}
    with httpx.stream("POST", running.url, **rpc("SendStreamingMessage", message=message)) as reply:
        yield from (json.loads(line[5:])["result"] for line in reply.iter_lines() if line.startswith("data:"))


def until_it_speaks(events):
    """Reads until the agent has sent a word, and gives the task's id."""
    task = next(events)["task"]
    next(event for event in events if "artifactUpdate" in event or "echo" in json.dumps(event))
    return task["id"]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_conversation_lasts_across_turns_and_a_crash(before, preset):
    running, context = before(preset), new_context()
    wait_until(lambda: httpx.get(f"{running.url}/health", timeout=30).status_code == 200, "a healthy agent")
    assert running.task("héllo there", context_id=context)["result"] == {"message": "echo: héllo there (turn 1)"}
    assert answer(running.task("again", context_id=context)) == "echo: again (turn 2)"
    assert answer(running.task("hello", context_id=new_context())) == "echo: hello (turn 1)"
    running.kill()
    running.restart()
    assert answer(running.task("still there?", context_id=context)) == "echo: still there? (turn 3)"


@pytest.mark.parametrize("preset", PRESETS)
def test_an_exception_in_the_middle_of_the_answer_fails_the_task(before, preset):
    assert "Traceback" not in failure(before(preset).task("please fail now"))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_cancelled_task_has_streamed_and_leaves_the_conversation_usable(before, preset):
    running, context = before(preset), new_context()
    events = stream(running, SLOW, context)
    task_id = until_it_speaks(events)
    httpx.post(running.url, **rpc("CancelTask", id=task_id))
    assert list(events)[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_CANCELED"
    # LangGraph and Gradio queue this behind the slow run, so it ends only if that one really stopped.
    assert answer(running.task("next", context_id=context)).startswith("echo: next (turn ")
    assert "cancel request" not in running.log()


@pytest.mark.parametrize("preset", ["langgraph", "adk", "gradio", "mcp"])
def test_turns_that_arrive_together_get_their_own_answers(before, preset):
    running, context = before(preset), new_context()
    assert answer(running.task("first", context_id=context)) == "echo: first (turn 1)"
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda word: answer(running.task(word, context_id=context)), ["a", "b", "c"]))
    assert [text[:7] for text in answers] == ["echo: a", "echo: b", "echo: c"]
    assert sorted(text[7:] for text in answers) == [" (turn 2)", " (turn 3)", " (turn 4)"]


@pytest.mark.parametrize("preset", ["langgraph", "adk", "mcp-stateless"])
def test_a_question_is_answered_after_a_restart(before, preset):
    running, task = before(preset), {"task_id": "t-1", "context_id": new_context()}
    assert "Which colour?" in failure(running.task("ask me", **task), "input_required")
    running.restart()
    assert answer(running.task("blue", **task)) == "echo: blue (turn 2)"


def test_a_late_answer_to_langgraph_does_not_get_the_result_of_another_turn(before):
    running, context = before("langgraph"), new_context()
    failure(running.task("ask me", task_id="t-1", context_id=context), "input_required")
    assert answer(running.task("never mind", context_id=context)) == "echo: never mind (turn 2)"
    assert "moves on" in failure(running.task("blue", task_id="t-1", context_id=context))


@pytest.mark.parametrize(("text", "is_paid"), [("Yes", True), ("no", False)])
def test_an_adk_tool_runs_only_when_it_is_confirmed(before, text, is_paid):
    running, task = before("adk"), {"task_id": "t-1", "context_id": new_context()}
    assert "call refund?" in failure(running.task("refund me", **task), "input_required")
    assert ("paid 5" in answer(running.task(text, **task))) == is_paid


@pytest.mark.parametrize(
    ("preset", "values", "text", "reason"),
    [
        ("openai", {"model": "nope"}, "hi", "nope"),
        ("langgraph", {"assistant": "nope"}, "hi", "Invalid assistant"),
        ("adk", {"app": "nope"}, "hi", "does not know this app"),
        ("adk", {}, "refuse this", "model refused on purpose"),
        ("gradio", {}, "fail visibly now", "agent failed on purpose"),
        ("gradio", {"endpoint": "nope"}, "hi", "HTTP 500"),
        ("langserve", {"path": "/nope"}, "hi", "HTTP 404"),
        ("mcp", {}, "fail visibly now", "agent failed on purpose"),
        ("mcp", {}, "ask me", "licitation"),
        ("mcp-stateless", {"tool": "nope"}, "hi", "nope"),
    ],
)
def test_a_failure_names_its_cause(before, preset, values, text, reason):
    assert reason in failure(before(preset, **values).task(text))


def test_a_run_that_is_cancelled_at_the_langgraph_server_is_not_a_whole_answer(app, before):
    server = httpx.Client(base_url=app("langgraph").url, timeout=60)
    events = stream(before("langgraph"), SLOW, new_context())
    until_it_speaks(events)
    for thread in server.post("/threads/search", json={"status": "busy"}).json():
        for run in server.get(f"/threads/{thread['thread_id']}/runs").json():
            server.post(f"/threads/{run['thread_id']}/runs/{run['run_id']}/cancel")
    status = list(events)[-1]["statusUpdate"]["status"]
    assert status["state"] == "TASK_STATE_FAILED"
    assert "cut short" in status["message"]["parts"][0]["text"]


@pytest.mark.parametrize("streams", [True, False])
def test_langserve_finds_out_that_a_chain_takes_a_plain_string(app, before, streams):
    running = before("langserve", url=f"{app('langserve').url}/echo", path="", stream=streams)
    assert answer(running.task([{"text": "see"}, {"data": {"n": 1}}])) == 'echo: see\n{"n":1} (turn 1)'


def test_an_mcp_session_that_the_server_lost_is_made_again(start, before, tmp_path):
    server = start(App("mcp", tmp_path))
    running, context = before("mcp", url=f"{server.url}/mcp"), new_context()
    assert answer(running.task("one", context_id=context)) == "echo: one (turn 1)"
    server.kill()
    server.restart()
    assert answer(running.task([{"data": {"message": "two"}}], context_id=context)) == "echo: two (turn 1)"


@pytest.mark.parametrize(
    ("server", "preset", "limit"),
    [
        ("ollama", "ollama", {"with": {"options": {"num_predict": 3}}}),
        ("llama-server", "openai", {"request": {"body": {"max_tokens": 3}}}),
        ("llama-server", "openai-responses", {"with": {"max_tokens": 3}}),
        ("llama-server", "anthropic", {"with": {"max_tokens": 3}}),
    ],
)
def test_a_real_model_remembers_and_is_not_passed_off_as_done_at_its_token_limit(app, sidecar, server, preset, limit):
    chat = {"preset": preset, "with": {"model": "smol", "system": "Answer in one short sentence."}}
    limited = chat | limit | {"with": chat["with"] | limit.get("with", {})}
    running = sidecar(json.dumps({"agent": {"url": app(server).url}, "skills": {"chat": chat, "limited": limited}}))
    context = new_context()
    assert "Paris" in answer(running.task("What is the capital of France?", context_id=context))
    assert "Rome" in answer(running.task("And of Italy?", context_id=context))
    assert "cut short" in failure(running.task("Tell a long story about a cat.", skill="limited"))
