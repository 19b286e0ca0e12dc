//! What people write out of habit from other tools.

use crate::support::Launch;

fn skill(request: &str, reply: &str) -> String {
    format!(
        "agent: {{ url: http://127.0.0.1:1 }}\nskills:\n  chat:\n    request: {request}\n    reply: {reply}\n"
    )
}

#[tokio::test]
async fn a_habit_from_another_tool_is_named_with_what_to_write() {
    let request = |request| skill(request, "{ message: '{{ body.reply }}' }");
    let reply = |reply| skill("{}", reply);
    let setting = |setting| request("{}") + setting;
    for (yaml, advice) in [
        (request("{ body: { input: '{text}' } }"), r#"write "{{ text }}""#),
        (request("{ body: { input: '${data.city}' } }"), r#"write "{{ data.city }}""#),
        (request(r#"{ body: '{"input": "{{ text }}"}' }"#), "leave out the outer quotes"),
        (request("{ headers: { Authorization: Bearer $KEY } }"), "{{ env.NAME }}"),
        (request("{ json: {} }"), "write `body`"),
        (request("{ url: /chat }"), "write `path`"),
        (reply("{ message: body.output }"), r#"write "{{ body.output }}""#),
        (reply("{ message: '$.choices[0].text' }"), r#"write "{{ body.choices[0].text }}""#),
        (reply("{ message: '{{\u{a0}body.output }}' }"), "no-break space"),
        (reply("{ when: body.a = 1, done: true }"), "compare with `==`"),
        (reply("{ when: body.a == 1 && body.b, done: true }"), "write `and`"),
        (reply("{ when: body.a == null, done: true }"), "write `none`"),
        (setting("auth: { tokens: { me: '${TOKEN}' } }"), "{{ env.NAME }}"),
        (setting("auth: { tokens: { me: $TOKEN } }"), "{{ env.NAME }}"),
        (setting("port: 9000"), "write `listen`"),
        ("store:\u{a0}memory\nagent: {}\n".to_owned(), "no-break space"),
    ] {
        let output = Launch::new(&yaml).output(&["check"]).await;
        assert_eq!(output.code, Some(1), "{yaml}");
        assert!(output.stderr.contains(advice), "{yaml}: {}", output.stderr);
    }
}

#[tokio::test]
async fn text_that_only_resembles_a_placeholder_is_fine() {
    let request =
        r#"{ body: { a: "{{ '$KEY' }}", b: $5, c: "Use {context} here", d: body.txt, $ref: x } }"#;
    let output =
        Launch::new(&skill(request, "{ message: body. And soul }")).output(&["check"]).await;
    assert_eq!(output.code, Some(0), "{}", output.stderr);
}

#[tokio::test]
async fn a_file_with_the_short_extension_is_pointed_out() {
    let output = Launch::empty().file("a2a-sidecar.yml", "").output(&["check"]).await;
    assert!(output.stderr.contains("rename a2a-sidecar.yml"), "{}", output.stderr);
}
