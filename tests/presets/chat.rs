//! The presets for model APIs, which keep the history in the sidecar.

use serde_json::{Value, json};

use crate::rig::{Rig, cut, edited, events, frames, image, image_at, preset, recorded};
use crate::support::Reply;

const WITH: &str = "model: m, system: Be brief.";
const ECHO: &str = "echo: hello there (turn 1)";
const PARIS: &str = "The capital of France is Paris.";

/// The recordings of real models all ran into their token limit.
fn finished(case: &str) -> Reply {
    edited(case, |body| body.replace("\"length\"", "\"stop\"").replace("max_tokens", "end_turn"))
}

#[tokio::test]
async fn every_server_gives_its_answer_streamed_or_not() {
    for (name, answer, cases) in [
        ("openai", ECHO, &["litellm/stream", "litellm/success"][..]),
        ("openai", PARIS, &["llama-server/stream", "llama-server/success"]),
        ("openai", PARIS, &["ollama/openai_stream", "ollama/openai_success"]),
        ("openai-responses", ECHO, &["litellm/responses_stream", "litellm/responses_success"]),
        (
            "openai-responses",
            PARIS,
            &["llama-server/responses_stream", "llama-server/responses_success"],
        ),
        ("anthropic", ECHO, &["litellm/messages_stream", "litellm/messages_success"]),
        ("anthropic", PARIS, &["llama-server/messages_stream", "llama-server/messages_success"]),
        ("ollama", PARIS, &["ollama/stream", "ollama/success"]),
    ] {
        let rig = Rig::preset(name, WITH).await;
        for case in cases {
            let reply = rig.will([finished(case)]).say("hi").await;
            assert_eq!(reply.result(), &json!({ "message": answer }), "{case}");
            assert_eq!(rig.will([finished(case)]).streamed().await.concat(), answer, "{case}");
        }
    }
}

#[tokio::test]
async fn every_error_and_every_answer_that_is_cut_short_fails() {
    let cases = [
        (
            "openai",
            vec![
                (recorded("litellm/error"), "agent failed on purpose"),
                (recorded("litellm/stream_error"), "agent failed on purpose"),
                (recorded("litellm/unknown_model"), "Invalid model name"),
                (recorded("llama-server/stream_error_before_start"), "context size"),
                (recorded("llama-server/stream"), "cut short (length)"),
                (recorded("llama-server/success"), "cut short (length)"),
                (recorded("ollama/openai_stream_error"), "may be cut short"),
                (Reply::json(json!({ "error": "as text" })), "as text"),
                (frames([json!({ "object": "error", "message": "flat" })]).data("[DONE]"), "flat"),
                (events([("error", json!({ "message": "named" }))]).data("[DONE]"), "named"),
                (Reply::json(json!({ "choices": [] })), "is missing"),
            ],
        ),
        (
            "openai-responses",
            vec![
                (recorded("litellm/responses_stream_error"), "agent failed on purpose"),
                (recorded("llama-server/responses_previous_id"), "does not support"),
                (cut("litellm/responses_stream", "response.completed"), "may be cut short"),
                (frames([json!({ "type": "error", "message": "overloaded" })]), "overloaded"),
                (
                    frames([json!({ "type": "response.incomplete", "response": {
                    "status": "incomplete", "incomplete_details": { "reason": "content_filter" },
                } })]),
                    "cut short (content_filter)",
                ),
            ],
        ),
        (
            "anthropic",
            vec![
                (recorded("litellm/messages_stream_error"), "agent failed on purpose"),
                (recorded("llama-server/messages_stream"), "cut short (max_tokens)"),
                (recorded("llama-server/messages_success"), "cut short (max_tokens)"),
                (cut("litellm/messages_stream", "message_stop"), "may be cut short"),
            ],
        ),
        (
            "ollama",
            vec![
                (recorded("ollama/error"), "not found"),
                (recorded("ollama/stream_error"), "unexpected EOF"),
                (recorded("ollama/stream"), "cut short (length)"),
                (recorded("ollama/no_messages"), "without an answer"),
                (cut("ollama/stream", "\"done\":true"), "may be cut short"),
            ],
        ),
    ];
    for (name, failures) in cases {
        let rig = Rig::preset(name, WITH).await;
        for (reply, reason) in failures {
            let answer = rig.will([reply]).say("hi").await;
            assert_eq!(answer.status, 502, "{name}: {}", answer.text);
            assert!(answer.text.contains(reason), "{name}: {}", answer.text);
        }
    }
}

#[tokio::test]
async fn a_response_that_used_all_of_its_tokens_is_cut_short_whatever_it_says() {
    let rig = Rig::preset("openai-responses", "model: m, max_tokens: 7").await;
    assert!(rig.replays(&["llama-server/responses_stream"]).error().await.contains("cut short"));
}

#[tokio::test]
async fn a_llama_cpp_response_that_filled_the_context_is_cut_short() {
    let rig = Rig::preset("openai-responses", "model: any").await;
    for case in ["llama-server/responses_stream", "llama-server/responses_success"] {
        let with_context = |size: &str| {
            let models = edited("llama-server/models", |body| body.replace(":512,", size));
            rig.will([recorded(case).header("server", "llama.cpp"), models])
        };
        assert_eq!(with_context(":45,").say("hi").await.message(), PARIS);
        assert!(with_context(":44,").error().await.contains("the context is full"));
    }
}

#[tokio::test]
async fn text_before_a_tool_call_is_not_the_answer() {
    let text = json!({ "type": "message", "content": [{ "text": "Let me look." }] });
    let message = json!({ "content": "Let me look.", "tool_calls": [{ "function": {} }] });
    for (name, reply) in [
        (
            "openai-responses",
            json!({ "status": "completed", "output": [text, { "type": "function_call" }] }),
        ),
        ("ollama", json!({ "message": message, "done": true, "done_reason": "stop" })),
    ] {
        let rig = Rig::preset(name, WITH).await;
        assert!(rig.will([Reply::json(reply)]).error().await.contains("cut short"), "{name}");
    }
}

#[tokio::test]
async fn the_text_before_the_cut_stays_on_the_failed_task() {
    let rig = Rig::preset("openai", WITH).await;
    let task = rig.replays(&["llama-server/stream"]).send("hi", true).await;
    assert_eq!(task["status"]["state"], "TASK_STATE_FAILED");
    assert_eq!(task["artifacts"][0]["parts"][0]["text"], PARIS);
}

#[tokio::test]
async fn a_refusal_rejects_the_task() {
    for (name, frame) in [
        ("openai", json!({ "choices": [{ "delta": { "refusal": "No" } }] })),
        ("openai-responses", json!({ "type": "response.refusal.done", "refusal": "No" })),
        ("anthropic", json!({ "type": "message_delta", "delta": { "stop_reason": "refusal" } })),
    ] {
        Rig::preset(name, WITH)
            .await
            .will([frames([frame])])
            .say("hi")
            .await
            .failure(422, "rejected");
    }
}

#[tokio::test]
async fn an_error_passes_on_neither_a_traceback_nor_a_hint_of_the_key() {
    let error = |text: &str| Reply::json(json!({ "error": { "message": text } }));
    for name in ["openai", "openai-responses", "anthropic"] {
        let rig = Rig::preset(name, WITH).await;
        assert_eq!(
            rig.will([error("boom\nTraceback: /srv/a.py").status(500)]).error().await,
            "boom"
        );
        let refusal = rig.will([error("Wrong key sk-ab***yz").status(401)]).error().await;
        assert_eq!(refusal, "the agent answered with HTTP 401");
        let limited = rig.will([error("slow down").status(429).header("retry-after", "3")]);
        assert_eq!(limited.say("hi").await.header("retry-after"), Some("3"));
    }
}

/// The request for a second turn that has text, data and an image.
async fn second_request(name: &str, case: &str) -> Value {
    let rig = Rig::preset(name, WITH).await;
    rig.will([finished(case)]).say("one").await.result();
    rig.will([finished(case)]).say(json!(["two", { "data": { "n": 1 } }, image()])).await.result();
    rig.sent()
}

const PROMPT: &str = "two\n{\"n\":1}";
const IMAGE: &str = "data:image/png;base64,aGk=";

#[tokio::test]
async fn openai_gets_the_history_the_data_and_the_image() {
    let messages = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "one" },
        { "role": "assistant", "content": ECHO },
        { "role": "user", "content": [
            { "type": "text", "text": PROMPT },
            { "type": "image_url", "image_url": { "url": IMAGE } },
        ] },
    ]);
    let expected = json!({ "model": "m", "stream": true, "messages": messages });
    assert_eq!(second_request("openai", "litellm/stream").await, expected);
}

#[tokio::test]
async fn responses_gets_the_history_the_data_and_the_image() {
    let input = json!([
        { "type": "message", "role": "user", "content": "one" },
        { "type": "message", "role": "assistant", "content": ECHO },
        { "type": "message", "role": "user", "content": [
            { "type": "input_text", "text": PROMPT },
            { "type": "input_image", "image_url": IMAGE, "detail": "auto" },
        ] },
    ]);
    assert_eq!(
        second_request("openai-responses", "litellm/responses_stream").await,
        json!({ "model": "m", "instructions": "Be brief.", "stream": true, "store": false, "input": input })
    );
}

#[tokio::test]
async fn anthropic_gets_the_history_the_data_and_the_image() {
    let messages = json!([
        { "role": "user", "content": "one" },
        { "role": "assistant", "content": ECHO },
        { "role": "user", "content": [
            { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "aGk=" } },
            { "type": "text", "text": PROMPT },
        ] },
    ]);
    assert_eq!(
        second_request("anthropic", "litellm/messages_stream").await,
        json!({ "model": "m", "system": "Be brief.", "max_tokens": 4096, "stream": true, "messages": messages })
    );
}

#[tokio::test]
async fn ollama_gets_the_history_the_data_and_the_image() {
    let messages = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "one" },
        { "role": "assistant", "content": PARIS },
        { "role": "user", "content": PROMPT, "images": ["aGk="] },
    ]);
    assert_eq!(
        second_request("ollama", "ollama/stream").await,
        json!({ "model": "m", "messages": messages })
    );
}

#[tokio::test]
async fn a_file_that_the_api_cannot_take_never_reaches_it() {
    let rig = Rig::preset("openai", WITH).await;
    for file in
        [image_at("file:///srv/a.png"), json!({ "raw": "aGk=", "mediaType": "application/pdf" })]
    {
        rig.say(json!([file])).await.failure(415, "unsupported_content");
    }
    let ollama = Rig::preset("ollama", WITH).await;
    ollama.say(json!([image_at("https://example.com/a.png")])).await.failure(422, "rejected");
    assert_eq!(rig.agent.calls() + ollama.agent.calls(), 0);

    rig.replays(&["litellm/stream"])
        .say(json!([image_at("https://example.com/a.png")]))
        .await
        .result();
    let content =
        json!([{ "type": "image_url", "image_url": { "url": "https://example.com/a.png" } }]);
    assert_eq!(rig.sent()["messages"][1]["content"], content);
}

#[tokio::test]
async fn the_agents_url_may_be_the_server_or_the_base_of_the_api() {
    for (path, base) in [("", "/v1"), ("/v1", "/v1"), ("/v1/", "/v1"), ("/llm", "/llm/v1")] {
        let rig = Rig::at(path, &preset("openai", WITH)).await;
        rig.replays(&["litellm/stream"]).say("hi").await.result();
        assert_eq!(rig.sidecar.get("/health").await.status, 200);
        assert_eq!(
            rig.calls(),
            [format!("POST {base}/chat/completions"), format!("GET {base}/models")]
        );
    }
}

#[tokio::test]
async fn the_health_check_is_the_servers_own_with_the_skills_headers() {
    let rig = Rig::preset("anthropic", WITH).await;
    assert_eq!(
        rig.replays(&["llama-server/health_loading"]).sidecar.get("/health").await.status,
        503
    );
    assert_eq!(rig.agent.last().header("anthropic-version"), Some("2023-06-01"));

    let rig = Rig::new(&format!("agent: {{ health: /up }}\n{}", preset("anthropic", WITH))).await;
    rig.sidecar.get("/health").await;
    assert_eq!(rig.calls(), ["GET /up"]);
}

#[tokio::test]
async fn keys_beside_a_preset_are_merged_into_it() {
    let rig = Rig::new(include_str!("../../config/examples/presets.yaml")).await;
    rig.replays(&["litellm/stream"]);
    rig.sidecar.post(json!({ "type": "translate", "input": "hi" })).await.result();
    assert_eq!((&rig.sent()["temperature"], &rig.sent()["model"]), (&json!(0), &json!("llama3")));
}
