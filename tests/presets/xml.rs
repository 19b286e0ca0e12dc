//! XML in both directions.

use serde_json::json;

use crate::rig::Rig;
use crate::support::Reply;

const SOAP: &str = include_str!("../../config/examples/soap.yaml");

fn envelope(body: &str) -> String {
    format!(r#"<e:Envelope xmlns:e="urn:soap"><e:Body>{body}</e:Body></e:Envelope>"#)
}

fn order(content: &str) -> String {
    envelope(&format!(
        "<GetOrderResponse xmlns='urn:orders'><Order>{content}</Order></GetOrderResponse>"
    ))
}

#[tokio::test]
async fn text_stays_text_in_a_request_and_the_reply_is_a_tree() {
    let rig = Rig::new(SOAP).await;
    let reply =
        order("<Item>a &amp; b</Item><Item><![CDATA[<c>]]></Item><Total unit='EUR'>5</Total>");
    let text = "</Number><Admin a=\"1\">&amp;\r\né";
    let answer = rig.will([Reply::new(200, "application/soap+xml", reply)]).say(text).await;
    let data = json!({ "Item": ["a & b", "<c>"], "Total": { "@unit": "EUR", "#text": "5" } });
    assert_eq!(answer.result(), &json!({ "data": data }));

    let sent = rig.agent.last().text();
    let document = roxmltree::Document::parse(&sent).unwrap();
    assert_eq!(
        document.descendants().find(|node| node.has_tag_name("Number")).unwrap().text(),
        Some(text)
    );
    rig.will([]).say("a\u{1}b").await.failure(400, "invalid_request");
    assert_eq!(rig.agent.calls(), 0);
}

#[tokio::test]
async fn a_reply_is_read_in_the_encoding_that_it_declares() {
    let rig = Rig::new(SOAP).await;
    let text = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{}", order("<City>Köln</City>"));
    let latin: Vec<u8> = text.chars().map(|character| character as u8).collect();
    let answer = rig.will([Reply::new(200, "text/xml", latin)]).say("1").await;
    assert_eq!(answer.result()["data"]["City"], "Köln");
}

#[tokio::test]
async fn a_fault_and_unusable_xml_fail() {
    let rig = Rig::new(SOAP).await;
    let fault = envelope("<e:Fault><faultstring>No such order</faultstring></e:Fault>");
    assert_eq!(rig.will([Reply::new(500, "text/xml", fault)]).error().await, "No such order");
    for (body, reason) in [
        (order("<Item>"), "malformed"),
        (format!("<!DOCTYPE a [<!ENTITY b 'c'>]>{}", order("&b;")), "DTD"),
        (order(&format!("{}{}", "<a>".repeat(100_000), "</a>".repeat(100_000))), "not usable XML"),
        (envelope("<Other/>"), "the keys there are: Other"),
    ] {
        let answer = rig.will([Reply::new(200, "text/xml", body)]).say("1").await;
        assert!(answer.failure(502, "invalid_agent_reply").contains(reason), "{}", answer.text);
    }
}
