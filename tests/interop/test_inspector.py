"""The inspector in headless Chromium, and `send` on a terminal.

INSPECTOR_PICTURE=docs/inspector.png, as an absolute path, keeps the picture that the README shows.
"""

import json
import os
import pty
import re
import select
import subprocess
import time

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from harness import debian, sidecar_bin, wait_until

CONFIG = """
name: Support agent
store: memory
agent:
  url: URL
  headers: { authorization: "Bearer {{ env.AGENT_KEY }}" }
skills:
  chat:
    description: Answers as it thinks
    request: { path: /chat/stream, body: { message: "{{ text }}", session_id: "{{ conversation }}" } }
    reply:
      - when: body.error
        fail: "{{ body.error }}"
      - when: body.delta
        append: "{{ body.delta }}"
      - when: raw == '[DONE]'
        done: true
  lookup:
    request: { path: /chat, body: { message: "{{ text }}" } }
    reply:
      - when: text is endingwith('?')
        ask: Which order?
      - message: "{{ body.answer }}"
"""
FIXED = CONFIG.replace("body.answer", "body.reply")
AGENT_KEY = "sk-not-for-the-page"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=debian("chromium"))


@pytest.fixture
def dev(app, sidecar):
    def dev(config=CONFIG):
        text = config.replace("URL", app("fastapi").url)
        running = sidecar(text, args=["--dev", "--dev-port", 0], env={"AGENT_KEY": AGENT_KEY})
        running.inspector = wait_until(lambda: re.search(r"inspector is at (\S+)\n", running.log()))[1]
        return running

    return dev


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the page's policy, or a request that leaves this machine."""
    context = browser.new_context(
        viewport={"width": 1440, "height": 860}, permissions=["clipboard-read", "clipboard-write"]
    )
    page = context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: re.search("Content Security|Trusted", line.text) and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    context.close()
    assert faults == []


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")
    expect(page.locator(".bubble.user").last).to_contain_text(text)
    expect(page.get_by_role("button", name="Send", exact=True)).to_be_enabled()
    return page.locator(".bubble.agent").last


def copied(page, panel):
    page.locator(panel).get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_a_task_appears_with_its_translation(dev, page, tmp_path):
    running = dev()
    page.goto(running.inspector)
    expect(page.get_by_text("Waiting for a task")).to_be_visible()
    running.task("Reset my password")
    running.task("Order 1042", skill="lookup")
    running.task("Translate this", skill="translate")
    expect(page.locator("#list li")).to_have_count(3)
    expect(page.locator(".outcome")).to_contain_text("the skills are: chat, lookup")

    expect(say(page, "Where is my parcel")).to_have_text("echo: Where is my parcel (turn 1)")
    expect(page.locator("#arrived")).to_contain_text("SendStreamingMessage")
    expect(page.locator("#variables")).to_contain_text('text"Where is my parcel"')
    expect(page.locator("#sent")).to_contain_text('"message": "Where is my parcel"')
    expect(page.locator("#received .item").filter(has_text="parcel")).to_contain_text("rule 2: append")
    expect(page.locator("#received .item").last).to_contain_text("rule 3: done")
    expect(page.locator("#answered")).to_contain_text("completed")
    expect(page.locator(".lane.agent .tick")).to_have_count(page.locator("#received .item").count() - 1)
    assert "Bearer [hidden]" in page.content() and AGENT_KEY not in page.content()

    colours = set()
    for scheme in ["dark", "light"]:
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.screenshot(path=tmp_path / f"{scheme}.png")
    assert len(colours) == 2
    if picture := os.environ.get("INSPECTOR_PICTURE"):
        page.screenshot(path=picture)

    page.get_by_label("Filter").fill("failed")
    page.locator("#list button:visible").click()
    expect(page.locator(".outcome")).to_contain_text("the keys there are: reply")
    page.locator("#received").get_by_role("button", name="Enlarge").click()
    expect(page.locator("#arrived")).to_be_hidden()
    expect(page.locator(".fatal")).to_be_in_viewport()
    page.get_by_role("button", name="Follow").click()
    expect(page.locator(".badge")).to_have_text("completed")
    page.get_by_role("button", name="Agent card").click()
    expect(page.get_by_role("dialog")).to_contain_text("Answers as it thinks")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_text("Waiting for a task")).to_be_visible()


def test_a_mapping_is_fixed_and_the_task_sent_again(dev, page, app):
    running = dev()
    running.task("Order 1042", skill="lookup")
    page.goto(running.inspector)
    expect(page.locator(".badge")).to_have_text("failed")

    fixed = FIXED.replace("URL", app("fastapi").url)
    running.config.write_text(fixed.replace("ask:", "aks:"))
    expect(page.get_by_role("alert")).to_contain_text("unknown key `aks`")
    running.config.write_text(fixed)
    page.get_by_role("button", name="Send again").click()
    expect(page.locator(".outcome")).to_contain_text("echo: Order 1042")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_chat_speaks_each_protocol_and_answers_questions(dev, page):
    running = dev("auth: { tokens: { me: open-sesame } }" + FIXED)
    page.goto(running.inspector.split("#")[0])
    expect(page.get_by_role("alert")).to_contain_text("#key=")
    page.goto(running.inspector)
    page.get_by_label("Skill").select_option("lookup")
    titles = page.get_by_label("Protocol").locator("option").all_inner_texts()
    assert len(titles) == 6
    for title in titles:
        page.get_by_label("Protocol").select_option(label=title)
        expect(say(page, "Is it late?")).to_have_text("Which order?")
        expect(say(page, "1042")).to_contain_text("echo: 1042")
        expect(page.locator(".head .facts")).to_contain_text(title)


def test_text_stays_text_on_the_page_and_in_a_copied_command(dev, page, tmp_path):
    running = dev("auth: { tokens: { me: open-sesame } }" + FIXED)
    text = '<img src=x onerror=alert(1)> it\'s $(touch made) `touch made` \\ "quoted" 9007199254740993'
    running.task(
        text, skill="lookup", metadata={"n": 9007199254740993}, headers={"authorization": "Bearer open-sesame"}
    )
    page.goto(running.inspector)
    expect(page.locator(".outcome")).to_contain_text(text)
    expect(page.locator("#variables")).to_contain_text('{"n": 9007199254740993}')
    assert page.locator("img").count() == 1

    debian("curl")
    environment = os.environ | {"A2A_SIDECAR_TOKEN": "open-sesame"}
    for panel, answer in [
        ("#arrived", lambda reply: reply["result"]["message"]),
        ("#sent", lambda reply: reply["reply"]),
    ]:
        printed = subprocess.check_output(
            ["bash", "-c", copied(page, panel)], cwd=tmp_path, env=environment, timeout=120
        )
        assert answer(json.loads(printed)).startswith(f"echo: {text}")
    assert not (tmp_path / "made").exists()


def test_a_page_of_another_origin_can_neither_read_nor_send(dev, browser, app):
    running = dev()
    running.task("private")
    page = browser.new_page()
    page.goto(f"{app('fastapi').url}/health")
    attempts = """async (base) => {
        const body = JSON.stringify({protocol: "platform", text: "hi"}), headers = {"x-inspector-key": ""};
        const read = (route, options) => fetch(base + route, options).then((reply) => reply.text(), () => "");
        return [
            await read("api/calls"),
            await read("api/calls", {headers}),
            await read("api/chat", {method: "POST", body, headers}),
            await read("api/chat", {method: "POST", body, mode: "no-cors"}),
        ];
    }"""
    assert page.evaluate(attempts, running.inspector) == [""] * 4
    page.close()
    assert len(httpx.get(f"{running.inspector}api/calls", headers={"x-inspector-key": ""}).json()["calls"]) == 1


def test_send_on_a_terminal_spins_and_prompts(dev):
    slow = """
      - { progress: looking it up, next: answer, after: 3s }
    steps:
      answer:
        request: { path: /chat, body: { message: "{{ text }}" } }
        reply: { message: "{{ body.reply }}" }
    """
    running = dev(CONFIG.replace('      - message: "{{ body.answer }}"', slow))
    ours, theirs = pty.openpty()
    command = [sidecar_bin(), "send", "--url", running.url, "--skill", "lookup"]
    child = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    seen = b""

    def wait_for(pattern):
        nonlocal seen
        deadline = time.monotonic() + 120
        while not (found := re.search(pattern.encode(), seen, re.DOTALL)):
            assert time.monotonic() < deadline, seen
            if select.select([ours], [], [], 1)[0]:
                seen += os.read(ours, 4096)
        seen = seen[found.end() :]

    try:
        wait_for(">")
        os.write(ours, b"Is it late?\n")
        wait_for(r"\? Which order\?.*>")
        os.write(ours, b"1042\n")
        wait_for(r"\d\.\ds looking it up.*echo: 1042.*✓.*>")
        os.write(ours, b"\x04")
        assert child.wait(60) == 0
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)
