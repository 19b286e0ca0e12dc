use a2a_pb::protojson as pb;
use bytes::{Buf, Bytes};
use prost::Message;
use serde_json::{Value, json};

use crate::script::*;
use crate::support::{Agent, Answer, Authority, Call, Launch, Reply, Sidecar};

fn grpc(sidecar: &Sidecar, method: &str, message: &impl Message) -> Call {
    let message = message.encode_to_vec();
    let call = sidecar.call("POST", &format!("/lf.a2a.v1.A2AService/{method}")).http2();
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    call.header("content-type", "application/grpc").body(body)
}

fn sending(params: Value) -> pb::SendMessageRequest {
    serde_json::from_value(params).unwrap()
}

/// A `SendMessageResponse` reads as a `StreamResponse` too.
fn responses(reply: Answer) -> Vec<Value> {
    assert_eq!(reply.trailers["grpc-status"], "0", "{reply:?}");
    let mut rest: Bytes = reply.bytes;
    let next = || {
        let length = rest.try_get_uint(5).ok()? as usize;
        Some(json!(pb::StreamResponse::decode(rest.split_to(length)).unwrap()))
    };
    std::iter::from_fn(next).collect()
}

#[tokio::test]
async fn a_stream_shares_the_port_and_the_tasks_of_the_other_bindings() {
    let (_agent, sidecar) = start("").await;
    let request = sending(say(json!([{"chunk": "a"}, {"chunk": "b"}, "done"])));
    let events = responses(grpc(&sidecar, "SendStreamingMessage", &request).send().await);
    let chunks = events.iter().map(|event| text(&event["artifactUpdate"]["artifact"]));
    assert_eq!(chunks.collect::<String>(), "ab");
    assert_eq!(state(&events.last().unwrap()["statusUpdate"]), "COMPLETED");
    assert_eq!(answer(&get(&sidecar, &events[0]["task"]).await), "ab");
}

#[tokio::test]
async fn whole_numbers_stay_whole_and_those_too_large_for_a_double_keep_their_digits() {
    let body = r#"{"data": {"id": 9007199254740993, "half": 0.5, "cut": "\ud83d"}}"#;
    let agent = Agent::replying(Reply::new(200, "application/json", body)).await;
    let sidecar = Sidecar::start(&agent, SKILLS).await;
    let request = sending(say_in("parts", &json!([{"data": [42, 1.5]}]), Value::Null));
    let task = &responses(grpc(&sidecar, "SendMessage", &request).send().await)[0]["task"];
    assert!(agent.last().text().contains("[42,1.5]"), "{}", agent.last().text());
    let data = &task["artifacts"][0]["parts"][0]["data"];
    assert_eq!((&data["id"], &data["half"]), (&json!("9007199254740993"), &json!(0.5)));
    assert!(data["cut"].as_str().unwrap().starts_with('\u{fffd}'));
}

#[tokio::test]
async fn a_message_of_very_many_fields_is_refused_before_it_fills_memory() {
    let (_agent, sidecar) = start("").await;
    // Two messages end to end are one, and field 5 of field 2 is a part.
    let empty_part = [0x12, 2, 0x2a, 0];
    let message = empty_part.repeat(1_000_000);
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let reply = grpc(&sidecar, "SendMessage", &()).body(body).send().await;
    assert!(reply.header("grpc-message").unwrap().contains("too many fields"), "{reply:?}");
}

#[tokio::test]
async fn a_refusal_is_a_grpc_status() {
    let (_agent, sidecar) = start(&tokens()).await;
    let request = pb::GetTaskRequest { id: "nothing".into(), ..Default::default() };
    let call = |method| grpc(&sidecar, method, &request).bearer(ALICE);
    for (call, status) in [
        (grpc(&sidecar, "GetTask", &request), "16"),
        (call("GetTask"), "5"),
        (call("GetTask").header("a2a-version", "0.3"), "9"),
        (call("Shout"), "12"),
        (call("GetTask").body(vec![0, 0, 0, 0, 9, 1]), "3"),
        (call("GetTask").body(vec![0, 0, 0, 0, 1, 0xff]), "3"),
    ] {
        let reply = call.send().await;
        assert_eq!((reply.status, reply.header("grpc-status")), (200, Some(status)), "{reply:?}");
        assert!(reply.header("grpc-message").is_some());
    }
}

#[tokio::test]
async fn with_tls_the_card_names_an_address_at_which_grpc_answers() {
    let (agent, authority) = (Agent::start(play).await, Authority::new());
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    let launch = Launch::new(&format!("tls: {{ cert: cert.pem, key: key.pem }}{SKILLS}"));
    let sidecar =
        launch.file("cert.pem", certificate).file("key.pem", key).agent(&agent).start().await;
    let tls = a2a_sidecar::http::tls::client(Some(&authority.pem()), None).unwrap();

    let card =
        sidecar.call("GET", "/.well-known/agent-card.json").tls(tls.clone()).send().await.json;
    assert_eq!(card["url"], format!("https://{}/", sidecar.address));
    assert_eq!(card["supportedInterfaces"][2]["url"], sidecar.address.to_string());
    let request = sending(say(json!([{"answer": "hi"}])));
    let reply = grpc(&sidecar, "SendMessage", &request).tls(tls).send().await;
    assert_eq!(answer(&responses(reply)[0]["task"]), "hi");
}
