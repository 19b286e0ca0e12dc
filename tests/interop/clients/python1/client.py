"""Drives a2a-sdk 1.x; see ../README.md."""

import asyncio
import json
import sys

import grpc
import httpx
from a2a import types
from a2a.client import ClientCallContext, ClientConfig, create_client
from google.protobuf.json_format import MessageToDict, ParseDict

OPERATIONS = {
    "get": ("get_task", types.GetTaskRequest),
    "list": ("list_tasks", types.ListTasksRequest),
    "cancel": ("cancel_task", types.CancelTaskRequest),
    "set_webhook": ("create_task_push_notification_config", types.TaskPushNotificationConfig),
    "get_webhook": ("get_task_push_notification_config", types.GetTaskPushNotificationConfigRequest),
    "card": ("get_extended_agent_card", types.GetExtendedAgentCardRequest),
}


async def main(url, binding, token=None):
    context = ClientCallContext(service_parameters={"authorization": f"Bearer {token}"} if token else None)
    clients = {}
    for operation in ["send", "stream"]:
        config = ClientConfig(
            streaming=operation == "stream",
            httpx_client=httpx.AsyncClient(timeout=120),
            grpc_channel_factory=grpc.aio.insecure_channel,
            supported_protocol_bindings=[binding],
        )
        clients[operation] = await create_client(url, config)

    async def results(operation, params):
        if operation in OPERATIONS:
            method, request = OPERATIONS[operation]
            yield await getattr(clients["send"], method)(ParseDict(params, request()), context=context)
            return
        if operation == "subscribe":
            events = clients["stream"].subscribe(ParseDict(params, types.SubscribeToTaskRequest()), context=context)
        else:
            events = clients[operation].send_message(ParseDict(params, types.SendMessageRequest()), context=context)
        async for event in events:
            yield event

    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            async for result in results(**json.loads(line)):
                print(json.dumps(MessageToDict(result)), flush=True)
            print("null", flush=True)
        except Exception as error:
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)


asyncio.run(main(*sys.argv[1:]))
