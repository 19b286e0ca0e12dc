"""Drives a2a-sdk 0.3.x; see ../README.md. Commands come in the spelling of 1.0."""

import asyncio
import json
import sys

import httpx
from a2a import types
from a2a.client import A2ACardResolver
from a2a.client.transports import JsonRpcTransport


def sending(params):
    message = types.Message(**params["message"] | {"role": "user"})
    if not params.get("configuration", {}).get("returnImmediately"):
        return types.MessageSendParams(message=message)
    return types.MessageSendParams(message=message, configuration=types.MessageSendConfiguration(blocking=False))


async def main(url, binding, token=None):
    http = httpx.AsyncClient(timeout=120, headers={"authorization": f"Bearer {token}"} if token else None)
    card = await A2ACardResolver(http, url).get_agent_card()
    assert card.preferred_transport == binding
    client = JsonRpcTransport(http, card)
    calls = {
        "send": lambda params: client.send_message(sending(params)),
        "get": lambda params: client.get_task(types.TaskQueryParams(**params)),
        "cancel": lambda params: client.cancel_task(types.TaskIdParams(**params)),
        "set_webhook": lambda params: client.set_task_callback(
            types.TaskPushNotificationConfig(task_id=params["taskId"], push_notification_config=params)
        ),
        "get_webhook": lambda params: client.get_task_callback(
            types.GetTaskPushNotificationConfigParams(id=params["taskId"], push_notification_config_id=params["id"])
        ),
        "card": lambda _: client.get_card(),
    }
    streams = {
        "stream": lambda params: client.send_message_streaming(sending(params)),
        "subscribe": lambda params: client.resubscribe(types.TaskIdParams(**params)),
    }

    async def results(operation, params):
        if operation in calls:
            yield await calls[operation](params)
            return
        async for event in streams[operation](params):
            yield event

    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            async for result in results(**json.loads(line)):
                print(result.model_dump_json(exclude_none=True), flush=True)
            print("null", flush=True)
        except Exception as error:
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)


asyncio.run(main(*sys.argv[1:]))
