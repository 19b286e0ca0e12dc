"""A job as a request in each protocol, with the check of its answer."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .checks import expect
from .jobs import Job, Json, encode

# The load puts a new id of the same length wherever a request has this.
NEW_ID = "@" * 16
COMPLETED = "TASK_STATE_COMPLETED"
VERSION_1 = {"A2A-Version": "1.0"}


@dataclass(frozen=True)
class Call:
    path: str
    body: str
    check: Callable[[bytes], None]  # thorough, for the sample
    marker: str  # quick, for every answer under load
    headers: dict[str, str] = field(default_factory=dict)
    agent_request: Json = field(default_factory=dict)

    def with_headers(self, headers: dict[str, str]) -> "Call":
        return replace(self, headers=self.headers | headers)


def platform(job: Job) -> Call:
    def check(body: bytes) -> None:
        reply = json.loads(body)
        wanted = {"message" if isinstance(job.answer, str) else "data": job.answer}
        expect("the status", reply["status"], "completed")
        expect("the result", reply["result"], wanted)
        expect("the output", reply["output"], wanted)

    message = {"role": "user", "parts": [_tagged(part, "type") for part in job.parts]}
    request = {
        "task_id": NEW_ID,
        "type": "summarize",
        "input": {"skill": "summarize", "message": message},
        "context": {"skill": "summarize", "workspace_id": "ws_1", "requester_id": "router"},
    }
    return _call(job, "/a2a/tasks", request, check, '"completed"', {})


def untranslated(job: Job) -> Call:
    """The platform's request, for a program that passes on the agent's own reply."""

    def check(body: bytes) -> None:
        expect("the reply", body.decode(), job.frames[0])

    return replace(platform(job), check=check, marker='"summary"', agent_request={"type": "summarize"})


def send_message(job: Job, context_id: str | None = None) -> Call:
    def check(body: bytes) -> None:
        check_task(json.loads(body)["result"]["task"], job)

    return _call(job, "/", _rpc("SendMessage", send_request(job, context_id)), check, COMPLETED, VERSION_1)


def send_streaming_message(job: Job) -> Call:
    def check(body: bytes) -> None:
        events = [json.loads(line[5:])["result"] for line in body.splitlines() if line.startswith(b"data:")]
        artifacts = [event["artifactUpdate"]["artifact"] for event in events if "artifactUpdate" in event]
        check_task({"status": events[-1]["statusUpdate"]["status"], "artifacts": artifacts}, job)

    return _call(job, "/", _rpc("SendStreamingMessage", send_request(job)), check, COMPLETED, VERSION_1)


def message_send_0_3(job: Job) -> Call:
    def check(body: bytes) -> None:
        check_task(json.loads(body)["result"], job, "completed")

    parts = [_tagged(part, "kind") for part in job.parts]
    message = {"kind": "message", "messageId": NEW_ID, "role": "user", "parts": parts}
    return _call(job, "/", _rpc("message/send", {"message": message}), check, '"completed"', {})


def rest(job: Job) -> Call:
    def check(body: bytes) -> None:
        check_task(json.loads(body)["task"], job)

    return _call(job, "/message:send", send_request(job), check, COMPLETED, VERSION_1)


def get_task(job: Job, task_id: str) -> Call:
    def check(body: bytes) -> None:
        task = json.loads(body)["result"]
        expect("the id", task["id"], task_id)
        check_task(task, job)

    return Call("/", encode(_rpc("GetTask", {"id": task_id})), check, COMPLETED, VERSION_1)


def list_tasks(stored: int) -> Call:
    def check(body: bytes) -> None:
        page = json.loads(body)["result"]
        expect("the number of stored tasks", page["totalSize"], stored)
        expect("the page's states", [task["status"]["state"] for task in page["tasks"]], [COMPLETED] * 50)

    return Call("/", encode(_rpc("ListTasks", {"pageSize": 50})), check, COMPLETED, VERSION_1)


def send_request(job: Job, context_id: str | None = None) -> Json:
    message = {"messageId": NEW_ID, "role": "ROLE_USER", "parts": job.parts}
    return {"message": message | ({"contextId": context_id} if context_id else {})}


def check_task(task: Json, job: Job, completed: str = COMPLETED) -> None:
    if task["status"]["state"] != completed:
        expect("the status", task["status"], completed)
    parts = [part for artifact in task["artifacts"] for part in artifact["parts"]]
    if isinstance(job.answer, str):
        expect("the text", "".join(part["text"] for part in parts), job.answer)
    else:
        expect("the data", [part["data"] for part in parts], [job.answer])


def _call(
    job: Job, path: str, body: Json, check: Callable[[bytes], None], marker: str, headers: dict[str, str]
) -> Call:
    return Call(path, encode(body, job.ascii_only), check, marker, headers, job.agent_request)


def _rpc(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def _tagged(part: Json, tag: str) -> Json:
    if "raw" in part:
        return {tag: "file", "file": {"bytes": part["raw"], "name": part["filename"], "mimeType": part["mediaType"]}}
    return {tag: "text" if "text" in part else "data"} | part
