// Drives @a2a-js/sdk 1.x; see ../README.md.

import { argv, exit, stdin, stdout } from "node:process";
import { createInterface } from "node:readline";

import * as a2a from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";

const [url, binding, token] = argv.slice(2);
const transports = [new JsonRpcTransportFactory(), new RestTransportFactory(), new GrpcTransportFactory()];
const factory = new ClientFactory({ transports: transports.filter((each) => each.protocolName === binding) });
const client = await factory.createFromUrl(`${url}/`);
const options = token ? { serviceParameters: { authorization: `Bearer ${token}` } } : {};

/** @param {unknown} value */
function print(value) {
  stdout.write(`${JSON.stringify(value)}\n`);
}

/** @param {AsyncIterable<a2a.StreamResponse>} events */
async function printAll(events) {
  for await (const event of events) print(a2a.StreamResponse.toJSON(event));
}

/** @param {{operation: string, params: unknown}} command */
async function run({ operation, params }) {
  const Webhook = a2a.TaskPushNotificationConfig;
  switch (operation) {
    case "send": {
      const result = await client.sendMessage(a2a.SendMessageRequest.fromJSON(params), options);
      return print("messageId" in result ? a2a.Message.toJSON(result) : a2a.Task.toJSON(result));
    }
    case "stream":
      return printAll(client.sendMessageStream(a2a.SendMessageRequest.fromJSON(params), options));
    case "subscribe":
      return printAll(client.resubscribeTask(a2a.SubscribeToTaskRequest.fromJSON(params), options));
    case "get":
      return print(a2a.Task.toJSON(await client.getTask(a2a.GetTaskRequest.fromJSON(params), options)));
    case "cancel":
      return print(a2a.Task.toJSON(await client.cancelTask(a2a.CancelTaskRequest.fromJSON(params), options)));
    case "list":
      return print(a2a.ListTasksResponse.toJSON(await client.listTasks(a2a.ListTasksRequest.fromJSON(params), options)));
    case "set_webhook":
      return print(Webhook.toJSON(await client.createTaskPushNotificationConfig(Webhook.fromJSON(params), options)));
    case "get_webhook": {
      const request = a2a.GetTaskPushNotificationConfigRequest.fromJSON(params);
      return print(Webhook.toJSON(await client.getTaskPushNotificationConfig(request, options)));
    }
    case "card":
      return print(a2a.AgentCard.toJSON(await client.getAgentCard(options)));
    default:
      throw new Error(`no operation ${operation}`);
  }
}

for await (const line of createInterface({ input: stdin })) {
  await run(JSON.parse(line)).then(
    () => print(null),
    (error) => print({ error: `${error.name}: ${error.message}` }),
  );
}
exit(0);
