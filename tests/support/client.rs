//! A client on hyper alone, with a new connection for each call.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::either::Either;

use super::PATIENCE;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct Call {
    address: SocketAddr,
    request: Request<Bytes>,
    tls: Option<Arc<rustls::ClientConfig>>,
    is_http2: bool,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub trailers: HeaderMap,
    pub bytes: Bytes,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

/// A reply that is read as it comes. Dropping it hangs up.
pub struct Events {
    pub status: u16,
    pub headers: HeaderMap,
    body: Incoming,
    buffer: Vec<u8>,
    _connection: JoinSet<()>,
}

impl Call {
    pub fn new(address: SocketAddr, method: &str, target: &str) -> Self {
        let request = Request::builder()
            .method(method)
            .uri(target)
            .header("host", address.to_string())
            .body(Bytes::new())
            .unwrap();
        Self { address, request, tls: None, is_http2: false }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.request
            .headers_mut()
            .insert(name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.request.body_mut() = body.into();
        self
    }

    pub fn json(self, body: Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    pub fn http2(self) -> Self {
        Self { is_http2: true, ..self }
    }

    pub fn tls(self, config: Arc<rustls::ClientConfig>) -> Self {
        Self { tls: Some(config), ..self }
    }

    pub async fn send(self) -> Answer {
        self.try_send().await.expect("the call gets an answer")
    }

    pub async fn try_send(self) -> Result<Answer, Error> {
        let whole = async {
            let (response, _connection) = self.connect().await?;
            let (head, body) = response.into_parts();
            let body = body.collect().await?;
            let (trailers, bytes) = (body.trailers().cloned().unwrap_or_default(), body.to_bytes());
            let (text, json) = (
                String::from_utf8_lossy(&bytes).into_owned(),
                serde_json::from_slice(&bytes).unwrap_or_default(),
            );
            Ok(Answer {
                status: head.status.as_u16(),
                headers: head.headers,
                trailers,
                bytes,
                text,
                json,
            })
        };
        tokio::time::timeout(PATIENCE, whole).await?
    }

    pub async fn open(self) -> Events {
        let (response, connection) =
            tokio::time::timeout(PATIENCE, self.connect()).await.unwrap().unwrap();
        let (head, body) = response.into_parts();
        Events {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            buffer: Vec::new(),
            _connection: connection,
        }
    }

    async fn connect(self) -> Result<(Response<Incoming>, JoinSet<()>), Error> {
        let (stream, mut request) =
            (TcpStream::connect(self.address).await?, self.request.map(Full::new));
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let stream = TokioIo::new(match self.tls {
            None => Either::Left(stream),
            Some(config) => {
                let mut config = Arc::unwrap_or_clone(config);
                config.alpn_protocols = vec![if self.is_http2 { "h2" } else { "http/1.1" }.into()];
                Either::Right(
                    tokio_rustls::TlsConnector::from(Arc::new(config))
                        .connect(self.address.ip().into(), stream)
                        .await?,
                )
            }
        });
        let mut running = JoinSet::new();
        if self.is_http2 {
            let host = request.headers_mut().remove("host").ok_or("no host")?;
            *request.uri_mut() =
                format!("{scheme}://{}{}", host.to_str()?, request.uri()).parse()?;
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            running.spawn(async { drop(connection.await) });
            return Ok((sender.send_request(request).await?, running));
        }
        let (mut sender, connection) = http1::handshake(stream).await?;
        running.spawn(async { drop(connection.await) });
        Ok((sender.send_request(request).await?, running))
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The result of a platform task, which must have completed.
    #[track_caller]
    pub fn result(&self) -> &Value {
        assert_eq!(
            (self.status, self.json["status"].as_str()),
            (200, Some("completed")),
            "{}",
            self.text
        );
        assert_eq!(self.json["result"], self.json["output"]);
        assert!(self.json["execution_time_ms"].is_u64());
        &self.json["result"]
    }

    #[track_caller]
    pub fn message(&self) -> &str {
        self.result()["message"].as_str().expect("the result has a message")
    }

    /// The error message of a platform task, which must have failed in this way.
    #[track_caller]
    pub fn failure(&self, status: u16, code: &str) -> &str {
        assert_eq!(
            (self.status, self.json["status"].as_str(), self.json["error"]["code"].as_str()),
            (status, Some("failed"), Some(code)),
            "{}",
            self.text
        );
        assert!(self.json["execution_time_ms"].is_u64() && !self.json["task_id"].is_null());
        self.json["error"]["message"].as_str().unwrap()
    }
}

impl Events {
    /// The next line, comments included; none at the end.
    pub async fn line(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.buffer.iter().position(|&byte| byte == b'\n') {
                return Some(
                    String::from_utf8(self.buffer.drain(..=end).collect())
                        .unwrap()
                        .trim_end()
                        .to_owned(),
                );
            }
            let frame = tokio::time::timeout(PATIENCE, self.body.frame())
                .await
                .expect("the stream goes on")?;
            self.buffer.extend(frame.ok()?.into_data().unwrap_or_default());
        }
    }

    /// The data of the next server-sent event.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(data) = self.line().await?.strip_prefix("data:") {
                return Some(serde_json::from_str(data).unwrap());
            }
        }
    }

    pub async fn rest(&mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}
