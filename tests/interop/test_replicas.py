"""Replicas that share a real Valkey."""

import contextlib
import itertools
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from replicas import CONFIG, Agent, Valkey, answer, call, events, get, http, message, post, rpc, send, state

from harness import ROOT, free_port, wait_until

# After this many seconds without a heartbeat, a replica is taken for dead.
LEASE = 10


@pytest.fixture
def agent():
    agent = Agent()
    yield agent
    agent.release.set()
    agent.shutdown()


@pytest.fixture
def valkey(start, tmp_path):
    return start(Valkey(tmp_path))


@pytest.fixture
def replica(sidecar, agent):
    def replica(store, name="Chat"):
        admin = free_port()
        running = sidecar(CONFIG.format(name=name, agent=agent.url, store=store, admin=admin))
        running.readiness = lambda: http.get(f"http://127.0.0.1:{admin}/readyz")
        running.metrics = lambda: http.get(f"http://127.0.0.1:{admin}/metrics").text
        return running

    return replica


def ready(replica):
    wait_until(lambda: replica.readiness().status_code == 200 and "store_up 1" in replica.metrics(), "readiness")
    return replica


def ended(replica, task):
    wait_until(lambda: state(get(replica, task)) != "WORKING", "the task to end")
    return get(replica, task)


def test_the_store_suite_passes(valkey):
    command = ["cargo", "test", "--test", "store", "suite::redis", "--", "--ignored", "--test-threads", "8"]
    env = os.environ | {"TEST_REDIS_URL": valkey.url}
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0 and " 0 passed" not in result.stdout, result.stdout + result.stderr


def test_any_replica_carries_on_a_task_and_its_conversation(replica, valkey, agent):
    a, b, stranger = replica(valkey.url), replica(valkey.url), replica(valkey.url, name="Other")
    task = send(a, "ask", contextId="c")
    assert state(get(b, task)) == "INPUT_REQUIRED"
    assert answer(send(b, "this", taskId=task["id"])) == answer(get(a, task)) == "<this>"
    later = send(a, "more", contextId="c")
    assert agent.histories["more"] == [["ask", "which one?", "this", "<this>"]]
    assert [found["id"] for found in call(b, "ListTasks", contextId="c")["tasks"]] == [later["id"], task["id"]]
    assert rpc(stranger, "GetTask", id=task["id"])["error"]["code"] == -32001


def test_any_replica_subscribes_and_cancels(replica, valkey, agent):
    a, b = replica(valkey.url), replica(valkey.url)
    followed, cancelled = send(a, "hold 1", wait=False), send(a, "hold 2", wait=False)
    wait_until(lambda: answer(get(b, followed)) == answer(get(b, cancelled)) == "<", "the text so far")
    stream = events(b, "SubscribeToTask", id=followed["id"])
    assert answer(next(stream)["task"]) == "<"

    assert state(call(b, "CancelTask", id=cancelled["id"])) == "CANCELED"
    wait_until(lambda: agent.cut_off == {"hold 2"}, "the agent's call to be closed")
    agent.release.set()
    chunk, last = stream
    assert chunk["artifactUpdate"]["append"] and chunk["artifactUpdate"]["artifact"]["parts"] == [{"text": "hold 1>"}]
    assert state(last["statusUpdate"]) == "COMPLETED"
    assert state(get(a, cancelled)) == "CANCELED"


def test_a_retry_through_another_replica_does_not_run_the_agent_again(replica, valkey, agent):
    a, b = replica(valkey.url), replica(valkey.url)
    with ThreadPoolExecutor() as pool:
        replies = pool.map(lambda through: post(through, "hold", "t-1").json(), [a, b, a, b])
        wait_until(lambda: agent.calls("hold"), "the first call")
        time.sleep(2)
        agent.release.set()
        assert [reply["result"]["message"] for reply in replies] == ["<hold>"] * 4
    assert agent.calls("hold") == 1

    with contextlib.suppress(httpx.TimeoutException):
        post(a, "slow", "t-2", timeout=0.3)
    time.sleep(1)
    assert post(b, "slow", "t-2").json()["result"]["message"] == "<slow>"
    assert agent.calls("slow") == 1


def test_one_task_id_can_be_used_for_many_tasks(replica, valkey, agent):
    a = replica(valkey.url)
    for number in [*range(20), 0, 0]:
        assert post(a, f"task {number}", "same").json()["result"]["message"] == f"<task {number}>"
    assert agent.calls("task 0") == 3


def test_an_outage_refuses_new_tasks_and_spares_running_ones(replica, valkey, agent):
    valkey.stop()
    a, b = replica(valkey.url), replica(valkey.url)
    refused = post(a, "refused", "t-1")
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert "task store is not available" in refused.json()["error"]["message"]
    assert "task store is not available" in rpc(a, "SendMessage", message=message("refused"))["error"]["message"]
    assert a.readiness().status_code == 503 and "store" in a.readiness().text
    assert agent.calls("refused") == 0

    valkey.start()
    ready(a), ready(b)
    long, short = send(a, "hold", wait=False), send(b, "slow", wait=False)
    valkey.kill()
    time.sleep(LEASE + 1)
    assert a.readiness().status_code == 200 and "store_up 0" in a.metrics()
    # The other replica is back first, and finds a heartbeat that is older than the lease.
    a.child.send_signal(signal.SIGSTOP)
    valkey.start()
    assert answer(ended(ready(b), short)) == "<slow>"
    time.sleep(2)
    a.child.send_signal(signal.SIGCONT)
    assert state(get(ready(a), long)) == "WORKING"
    agent.release.set()
    assert answer(ended(b, long)) == "<hold>"


def test_a_task_whose_first_write_got_no_reply_is_not_left_working(replica, valkey, agent):
    a = ready(replica(valkey.url))
    valkey.child.send_signal(signal.SIGSTOP)
    start = {"message": message("lost"), "configuration": {"returnImmediately": True}}
    refused = rpc(a, "SendMessage", **start)
    valkey.child.send_signal(signal.SIGCONT)
    assert "task store is not available" in refused["error"]["message"]

    task = {"id": wait_until(lambda: valkey.cli("KEYS", "*:task:*"), "the write").rpartition(":")[2]}
    wait_until(lambda: "failed a task" in a.log(), "the task to be failed")
    assert state(get(a, task)) == "FAILED"
    assert agent.calls("lost") == 0


def test_a_full_server_refuses_tasks_until_it_has_room(replica, valkey):
    a = replica(valkey.url)
    task = send(a, "before")
    valkey.cli("CONFIG", "SET", "maxmemory", "1")
    assert "no room left" in post(a, "refused", "t-1").json()["error"]["message"]
    assert answer(get(a, task)) == "<before>"
    valkey.cli("CONFIG", "SET", "maxmemory", "0")
    assert post(a, "after", "t-1").json()["result"]["message"] == "<after>"


def test_keys_of_a_newer_format_are_left_alone(replica, valkey):
    valkey.cli("HSET", "a2a-sidecar:{Chat}:state", "format", "99")
    a = replica(valkey.url)
    assert post(a, "refused", "t-1").status_code == 503
    assert "format 99" in a.log()
    assert valkey.cli("DBSIZE") == "1"


def test_tls_and_a_password_work_and_the_password_is_never_shown(replica, start, tmp_path):
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    subject = ["-subj", "/CN=valkey", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    openssl = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, *subject]
    subprocess.run(openssl, check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert]
    start(Valkey(tmp_path, *tls, "--requirepass", "hunter/2"))

    files = f"cert={cert}&key={key}"
    good = replica(f"rediss://:hunter%2F2@127.0.0.1:{port}?ca={cert}&{files}")
    wrong = replica(f"rediss://:hunter3@127.0.0.1:{port}?ca={cert}&{files}")
    untrusting = replica(f"rediss://:hunter%2F2@127.0.0.1:{port}?{files}")
    assert answer(get(good, send(good, "hello"))) == "<hello>"
    for refused, cause in [(wrong, "WRONGPASS"), (untrusting, "certificate")]:
        assert post(refused, "hello", "t-1").status_code == 503
        assert cause in refused.log()
    for running in [good, wrong, untrusting]:
        assert "hunter" not in running.log() + running.readiness().text


class Load:
    """Callers of every kind, behind a balancer that sends nothing to a replica that is out of service."""

    def __init__(self, replicas):
        self.serving = list(replicas)
        self.in_flight = {replica: set() for replica in replicas}
        self.turns = itertools.count()
        self.stopped = threading.Event()
        self.killed = None
        self.accepted = []
        self.lock = threading.Lock()

    def run(self, kind):
        while not self.stopped.wait(0.02):
            with self.lock:
                number = next(self.turns)
                replica = self.serving[number % len(self.serving)]
                self.in_flight[replica].add(number)
            try:
                kind(replica, number)
            except httpx.TransportError:
                assert replica is self.killed
            finally:
                self.in_flight[replica].discard(number)

    def blocking(self, replica, number):
        self.accept(replica, f"quick {number}", send(replica, f"quick {number}"))

    def background(self, replica, number):
        self.accept(replica, f"slow {number}", send(replica, f"slow {number}", wait=False))

    def streaming(self, replica, number):
        stream = events(replica, "SendStreamingMessage", message=message(f"slow {number}"))
        self.accept(replica, f"slow {number}", next(stream)["task"])
        self.in_flight[replica].discard(number)
        assert state(list(stream)[-1]["statusUpdate"]) == "COMPLETED"

    def asking(self, replica, number):
        self.accept(replica, f"ask {number}", send(replica, f"ask {number}"))

    def platform(self, replica, number):
        assert post(replica, f"job {number}", f"t-{number}").json()["result"]["message"] == f"<job {number}>"

    def accept(self, replica, text, task):
        self.accepted.append((replica, text, task))

    def withdraw(self, replica):
        """Calls that were already routed to it get their first reply; its streams and tasks run on."""
        with self.lock:
            self.serving.remove(replica)
        wait_until(lambda: not self.in_flight[replica], "its calls to end")

    def wait_for_more(self):
        wanted = len(self.accepted) + 40
        wait_until(lambda: len(self.accepted) >= wanted, "more tasks")


def test_no_task_is_lost_repeated_or_left_working_through_a_rollout_and_a_crash(replica, valkey, agent):
    replicas = [replica(valkey.url) for _ in range(3)]
    survivor, _, victim = replicas
    load = Load(replicas)
    with ThreadPoolExecutor(5) as pool:
        kinds = [load.blocking, load.background, load.streaming, load.asking, load.platform]
        callers = [pool.submit(load.run, kind) for kind in kinds]
        try:
            for restarted in replicas:
                load.wait_for_more()
                load.withdraw(restarted)
                load.background(restarted, f"at {restarted.port}")
                assert restarted.stop() == 0
                since_restart = len(load.accepted)
                load.serving.append(ready(restarted.start()))

            load.wait_for_more()
            doomed, spared = send(victim, "hold 1", wait=False), send(survivor, "hold 2", wait=False)
            load.killed, killed_at = victim, time.monotonic()
            victim.kill()
            load.withdraw(victim)
            failed = ended(survivor, doomed)
            print(f"failed {time.monotonic() - killed_at:.1f} s after the kill")
        finally:
            load.stopped.set()
        for caller in callers:
            caller.result()

    assert state(failed) == "FAILED" and "sidecar stopped" in failed["status"]["message"]["parts"][0]["text"]
    agent.release.set()
    assert answer(ended(survivor, spared)) == "<hold 2>"
    for position, (through, text, told) in enumerate(load.accepted):
        task = ended(survivor, told)
        if state(told) != "WORKING":
            assert task == told
        if state(task) == "INPUT_REQUIRED":
            assert answer(send(survivor, f"so {text}", taskId=task["id"])) == f"<so {text}>"
        elif state(task) == "FAILED":
            assert through is victim and position >= since_restart and state(told) == "WORKING"
        else:
            assert (state(task), answer(task)) == ("COMPLETED", f"<{text}>")
    assert {agent.calls(text) for text in agent.histories} == {1}
    assert not valkey.cli("KEYS", "*:running:*")
    print(f"{len(load.accepted)} A2A tasks, {len(agent.histories)} calls of the agent")
