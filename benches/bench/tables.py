"""Every table, with its targets."""

import math
from collections.abc import Callable
from functools import partial

from . import calls, features, footprint, jobs, stored
from .calls import Call
from .grpc import Grpc
from .jobs import KIB, MIB, Job
from .lab import Lab
from .load import Load, Wrk
from .process import Server
from .rows import LoadRow, Row, Table, added_to, delay_added_to, faster_than, ten_times

SMALL = jobs.summary(300, 300)
SIZES = {"300B": SMALL, "32KiB": jobs.summary(32 * KIB, 4 * KIB), "1MiB": jobs.summary(MIB, 256 * KIB)}
STORES = ("memory", "sqlite", "redis")
PER_CHUNK = ("CPU µs/chunk", *Table.columns[1:])


def all_tables() -> list[Table]:
    return [
        Table("POST /a2a/tasks", _platform()),
        Table("SendMessage", _send()),
        Table("Streams", _streams(), PER_CHUNK),
        Table("Bindings", _bindings()),
        Table("Other kinds of input", _inputs()),
        Table("GetTask and ListTasks", _reads()),
        Table("The openai preset: streams", _openai_streams(), PER_CHUNK),
        Table("The openai preset: conversations", _openai_turns()),
        Table("What each feature adds", _features()),
        Table("At 1,000 tasks a second", _latency()),
        Table("At ten times the size", _growth()),
        footprint.table(),
    ]


def _wrk(start: Callable[[Lab], Server], call: Callable[[Job], Call], rate: float = 0) -> Callable[[Lab], Load]:
    return lambda lab: Wrk(lab, start(lab), call(lab.job), rate=rate)


def _on(store: str) -> Callable[[Lab], Server]:
    return lambda lab: lab.sidecar_on(store)


def _platform() -> list[Row]:
    rows: list[Row] = []
    for size, job in SIZES.items():
        rows.append(LoadRow(f"platform/{size}/nginx-plain", job, _wrk(Lab.plain_nginx, calls.untranslated)))
        rows += _beside_lua(f"platform/{size}", job, 1.3 if job is SMALL else 2)
    return rows


def _beside_lua(name: str, job: Job, target: float) -> list[Row]:
    lua = LoadRow(f"{name}/nginx-lua", job, _wrk(Lab.nginx_with_lua, calls.platform))
    return [lua, LoadRow(f"{name}/sidecar", job, _wrk(Lab.sidecar, calls.platform), faster_than(lua, target))]


def _send() -> list[Row]:
    rows: list[Row] = []
    for size, job in SIZES.items():
        rows += _beside_sdk(f"send/{size}", job, {"memory": 1.5 if job is SMALL else 3, "sqlite": 1})
    return rows


def _beside_sdk(name: str, job: Job, targets: dict[str, float], chunks: int = 1) -> list[Row]:
    call: Callable[[Job], Call] = calls.send_streaming_message if job.streams else calls.send_message
    turn = max(LoadRow.turn_seconds, 4 * job.gap * chunks)
    sdk = LoadRow(f"{name}/sdk", job, _wrk(Lab.sdk, call), None, chunks, turn)
    ours = [
        LoadRow(f"{name}/{store}", job, _wrk(_on(store), call), faster_than(sdk, target), chunks, turn)
        for store, target in targets.items()
    ]
    return [sdk, *ours]


def _streams() -> list[Row]:
    return [
        *_beside_sdk("stream/1000-chunks", jobs.stream(1000), {"memory": 2, "sqlite": 2}, 1000),
        *_beside_sdk("stream/50-chunks", jobs.stream(50), {"memory": 2}, 50),
        *_beside_sdk("stream/50-spaced", jobs.stream(50, gap=0.005), {"memory": 2}, 50),
    ]


def _bindings() -> list[Row]:
    rows: list[Row] = []
    for size in ("300B", "1MiB"):
        job, name = SIZES[size], f"binding/{size}"
        base = LoadRow(f"{name}/jsonrpc-1.0", job, _wrk(_on("memory"), calls.send_message))
        rows += [
            base,
            LoadRow(f"{name}/jsonrpc-0.3", job, _wrk(_on("memory"), calls.message_send_0_3), faster_than(base)),
            LoadRow(f"{name}/rest", job, _wrk(_on("memory"), calls.rest), faster_than(base)),
            LoadRow(f"{name}/grpc", job, lambda lab: Grpc(lab, lab.sidecar_on("memory")), faster_than(base)),
        ]
    return rows


def _inputs() -> list[Row]:
    inputs = {
        "deep-data": jobs.deep_data(),
        "file": jobs.base64_file(MIB),
        "escapes": jobs.summary(32 * KIB, 4 * KIB, jobs.ESCAPES),
        "cjk": jobs.summary(32 * KIB, 4 * KIB, jobs.CJK),
        "cjk-escaped": jobs.summary(32 * KIB, 4 * KIB, jobs.CJK, ascii_only=True),
    }
    rows: list[Row] = []
    for kind, job in inputs.items():
        rows += _beside_lua(f"input/{kind}", job, 2) + _beside_sdk(f"input/{kind}", job, {"memory": 3})
    return rows


def _reads() -> list[Row]:
    rows: list[Row] = []
    for store in STORES:
        rows.append(LoadRow(f"read/get/{store}", SMALL, partial(stored.get_task, store=store, stored=500)))
        usual, large = (
            LoadRow(f"read/list/{store}/{count}-stored", SMALL, partial(stored.list_tasks, store=store, stored=count))
            for count in (500, 5000)
        )
        rows += _grown(usual, large)
    return rows


def _openai_streams() -> list[Row]:
    prepare = _wrk(Lab.sidecar, calls.send_streaming_message)
    return _grown(*(LoadRow(f"openai/{n}-chunks", jobs.chat(n), prepare, chunks=n) for n in (1000, 10_000)))


def _openai_turns() -> list[Row]:
    def around(turn: int) -> LoadRow:
        return LoadRow(f"openai/turn-{turn}", job, lambda lab: stored.Turns(lab, lab.sidecar(), turn))

    def first_turn(lab: Lab) -> Load:
        load = Wrk(lab, lab.sidecar(), calls.send_message(job))
        load.connections = stored.Turns.CONNECTIONS
        return load

    job = jobs.chat(20)
    return [LoadRow("openai/turn-1", job, first_turn), *_grown(around(10), around(100))]


def _features() -> list[Row]:
    platform = LoadRow("feature/none", SMALL, _wrk(Lab.sidecar, calls.platform))
    send = LoadRow("feature/send/memory", SMALL, _wrk(_on("memory"), calls.send_message))
    options: dict[str, Callable[[Lab], Load]] = {
        "tls": features.tls,
        "metrics": features.metrics,
        "tracing": features.tracing,
        "token": features.static_token,
        "jwt": features.repeated_jwt,
        "signed": features.SignedRequests,
        "redis": _wrk(_on("redis"), calls.platform),
    }
    return [
        platform,
        *(LoadRow(f"feature/{name}", SMALL, prepare, added_to(platform)) for name, prepare in options.items()),
        send,
        LoadRow("feature/send/redis", SMALL, _wrk(_on("redis"), calls.send_message), added_to(send)),
    ]


def _latency() -> list[Row]:
    """Each row runs without a break, in which a store could catch up."""

    def paced(name: str, start: Callable[[Lab], Server], call: Callable[[Job], Call], target_ms: float | None) -> Row:
        comparison = delay_added_to(direct, target_ms)
        return LoadRow(f"latency/{name}", SMALL, _wrk(start, call, rate=1000), comparison, turn_seconds=math.inf)

    alone = _wrk(lambda lab: lab.agent, calls.untranslated, rate=1000)
    direct = LoadRow("latency/agent-alone", SMALL, alone, turn_seconds=math.inf)
    return [
        direct,
        paced("nginx-plain", Lab.plain_nginx, calls.untranslated, None),
        paced("platform", Lab.sidecar, calls.platform, 1),
        paced("send/memory", _on("memory"), calls.send_message, 1),
        paced("send/sqlite", _on("sqlite"), calls.send_message, 1),
    ]


def _growth() -> list[Row]:
    """Turns and stored tasks grow in their own tables."""

    def with_skills(count: int) -> Callable[[Lab], Server]:
        names = [*(f"skill-{index}" for index in range(1, count)), "summarize"]
        return lambda lab: lab.sidecar({"skills": dict.fromkeys(names, lab.job.skill)})

    send, gather = _wrk(_on("memory"), calls.send_message), _wrk(Lab.sidecar, calls.platform)
    return [
        *_grown(*(LoadRow(f"growth/{n}-parts", jobs.many_parts(n), send) for n in (50, 500))),
        *_grown(*(LoadRow(f"growth/{n}-chunks", jobs.stream(n), gather) for n in (1000, 10_000))),
        *_grown(*(LoadRow(f"growth/{n}-skills", SMALL, _wrk(with_skills(n), calls.platform)) for n in (20, 200))),
    ]


def _grown(usual: LoadRow, large: LoadRow) -> list[Row]:
    large.comparison = ten_times(usual)
    return [usual, large]
