use serde_json::json;

use crate::script::*;
use crate::support::{Call, Sidecar};

fn rest(sidecar: &Sidecar, method: &str, target: &str) -> Call {
    sidecar.call(method, target).header("a2a-version", "1.0")
}

#[tokio::test]
async fn a_task_is_sent_read_listed_followed_and_cancelled() {
    let (_agent, sidecar) = start("").await;
    let params = say_in("contextId", &json!("a b&c"), json!([{"ask": "Who?"}]));
    let mut sent = rest(&sidecar, "POST", "/message:stream").json(params).open().await;
    let path = format!("/tasks/{}", sent.next().await.unwrap()["task"]["id"].as_str().unwrap());
    assert_eq!(state(&sent.rest().await[0]["statusUpdate"]), "INPUT_REQUIRED");

    let task = rest(&sidecar, "GET", &format!("{path}?historyLength=0&id=other")).send().await.json;
    assert_eq!((state(&task), task.get("history")), ("INPUT_REQUIRED", None));
    let query = "/tasks?contextId=a+b%26c&status=TASK_STATE_INPUT_REQUIRED&includeArtifacts=true&historyLength=0";
    assert_eq!(rest(&sidecar, "GET", query).send().await.json["tasks"], json!([task]));

    let subscribe = format!("{path}:subscribe");
    let subscribers = [
        rest(&sidecar, "GET", &subscribe).open().await,
        rest(&sidecar, "POST", &subscribe).open().await,
    ];
    assert_eq!(
        state(&rest(&sidecar, "POST", &format!("{path}:cancel")).send().await.json),
        "CANCELED"
    );
    for mut subscriber in subscribers {
        assert_eq!(state(&subscriber.rest().await[1]["statusUpdate"]), "CANCELED");
    }
}

#[tokio::test]
async fn the_reply_has_a2as_own_media_type_only_if_the_request_names_it() {
    let (_agent, sidecar) = start("").await;
    for label in ["application/json", "application/a2a+json"] {
        let call = rest(&sidecar, "POST", "/message:send").json(say(json!([{"answer": "hi"}])));
        let reply = call.header("content-type", label).send().await;
        assert_eq!(
            (reply.header("content-type"), &*answer(&reply.json["task"])),
            (Some(label), "hi")
        );
    }
}

#[tokio::test]
async fn an_error_has_its_http_status_and_its_reason() {
    let (_agent, sidecar) = start(&tokens()).await;
    let call = |method, target| rest(&sidecar, method, target).bearer(ALICE);
    for (call, status, reason) in [
        (rest(&sidecar, "GET", "/tasks"), 401, "UNAUTHORIZED"),
        (call("GET", "/tasks/nothing"), 404, "TASK_NOT_FOUND"),
        (call("GET", "/tasks?pageSize=many"), 400, "INVALID_PARAMS"),
        (call("GET", "/tasks").header("a2a-version", "0.3"), 400, "VERSION_NOT_SUPPORTED"),
        (call("POST", "/message:send").body("{"), 400, "INVALID_REQUEST"),
        (
            call("POST", "/message:send").header("content-type", "text/plain"),
            415,
            "CONTENT_TYPE_NOT_SUPPORTED",
        ),
    ] {
        let reply = call.send().await;
        let error = &reply.json["error"];
        assert_eq!((reply.status, &error["code"]), (status, &json!(status)), "{}", reply.text);
        assert_eq!(error["details"][0]["reason"], reason);
    }
}
