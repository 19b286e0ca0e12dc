//! An agent that writes its own HTTP, so that it can misbehave.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

use super::eventually;

/// Stops, with its connections, when it is dropped.
pub struct Agent {
    pub url: String,
    pub address: SocketAddr,
    state: Arc<State>,
    _serving: JoinSet<()>,
}

struct State {
    answer: Box<dyn Fn(&Received) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Received>>,
    gate: Semaphore,
    deaf: Notify,
    connections: AtomicUsize,
    hang_ups: AtomicUsize,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The `message` of a JSON body.
    pub fn message(&self) -> String {
        self.json()["message"].as_str().unwrap_or_default().to_owned()
    }
}

/// What the agent does with a request, step by step.
#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Whole(Vec<u8>),
    Head,
    Chunk(Vec<u8>),
    Raw(Vec<u8>),
    Sleep(Duration),
    Gate,
    CloseWhenIdle(Duration),
    Abort,
}

impl Reply {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), steps: vec![Step::Whole(body.into())] }
            .header("content-type", content_type)
    }

    pub fn json(body: Value) -> Self {
        Self::new(200, "application/json", body.to_string())
    }

    /// A chunked reply, which ends cleanly after its last step.
    pub fn stream(content_type: &str) -> Self {
        Self { steps: vec![Step::Head], ..Self::new(200, content_type, "") }
    }

    pub fn sse() -> Self {
        Self::stream("text/event-stream")
    }

    /// These bytes instead of HTTP, and then a close.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { steps: vec![Step::Raw(bytes.into()), Step::Abort], ..Self::sse() }
    }

    /// Like `raw`, but it closes only as the next request arrives, which is the worst moment.
    pub fn raw_until_next_request(bytes: impl Into<Vec<u8>>) -> Self {
        Self { steps: vec![Step::Raw(bytes.into())], ..Self::sse() }.wait()
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn chunk(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.then(Step::Chunk(bytes.into()))
    }

    /// One unnamed server-sent event.
    pub fn data(self, data: impl std::fmt::Display) -> Self {
        self.chunk(format!("data: {data}\n\n"))
    }

    pub fn sleep(self, milliseconds: u64) -> Self {
        self.then(Step::Sleep(Duration::from_millis(milliseconds)))
    }

    /// Waits here for [`Agent::release`].
    pub fn wait(self) -> Self {
        self.then(Step::Gate)
    }

    /// Sends nothing at all until [`Agent::release`].
    pub fn held(mut self) -> Self {
        self.steps.insert(0, Step::Gate);
        self
    }

    pub fn delayed(mut self, milliseconds: u64) -> Self {
        self.steps.insert(0, Step::Sleep(Duration::from_millis(milliseconds)));
        self
    }

    /// Breaks the connection here.
    pub fn abort(self) -> Self {
        self.then(Step::Abort)
    }

    /// As a server's keep-alive limit does; a request that arrives just then is lost.
    pub fn close_when_idle(self, milliseconds: u64) -> Self {
        self.then(Step::CloseWhenIdle(Duration::from_millis(milliseconds)))
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn head(&self, framing: &str) -> Vec<u8> {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("HTTP/1.1 {} Reply\r\n{headers}{framing}\r\n\r\n", self.status).into()
    }
}

impl Agent {
    pub async fn start(answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1:0", None, answer).await
    }

    pub async fn replying(reply: Reply) -> Self {
        Self::start(move |_| reply.clone()).await
    }

    /// Answers `{"message": X}` with `{"reply": "echo: X"}`.
    pub async fn echo() -> Self {
        Self::start(Self::echo_reply).await
    }

    pub fn echo_reply(request: &Received) -> Reply {
        Reply::json(json!({ "reply": format!("echo: {}", request.message()) }))
    }

    pub async fn start_at(
        address: &str,
        tls: Option<Arc<rustls::ServerConfig>>,
        answer: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let state = Arc::new(State {
            answer: Box::new(answer),
            requests: Mutex::default(),
            gate: Semaphore::new(0),
            deaf: Notify::new(),
            connections: 0.into(),
            hang_ups: 0.into(),
        });
        let tls = tls.map(tokio_rustls::TlsAcceptor::from);
        let (mut serving, shared) = (JoinSet::new(), state.clone());
        serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Some(Ok((stream, _))) = tokio::select! {
                accepted = listener.accept() => Some(accepted),
                () = shared.deaf.notified() => None,
            } {
                let (state, tls) = (shared.clone(), tls.clone());
                state.connections.fetch_add(1, Ordering::SeqCst);
                stream.set_nodelay(true).ok();
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    match tls {
                        Some(tls) => state.serve(tls.accept(stream).await.ok()?).await,
                        None => state.serve(stream).await,
                    }
                });
            }
            drop(listener);
            connections.join_all().await;
        });
        Self { url, address, state, _serving: serving }
    }

    pub fn requests(&self) -> Vec<Received> {
        self.state.requests.lock().unwrap().clone()
    }

    /// The requests so far, which are then forgotten.
    pub fn take_requests(&self) -> Vec<Received> {
        std::mem::take(&mut self.state.requests.lock().unwrap())
    }

    pub fn calls(&self) -> usize {
        self.state.requests.lock().unwrap().len()
    }

    pub fn last(&self) -> Received {
        self.state.requests.lock().unwrap().last().cloned().expect("the agent was called")
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }

    /// How often the sidecar closed a connection in the middle of a reply.
    pub fn hang_ups(&self) -> usize {
        self.state.hang_ups.load(Ordering::SeqCst)
    }

    /// Lets this many waiting replies, now or later, go on.
    pub fn release(&self, count: usize) {
        self.state.gate.add_permits(count);
    }

    /// Refuses new connections, and goes on with those that it has.
    pub async fn stop_listening(&self) {
        self.state.deaf.notify_one();
        let is_refused = async || TcpStream::connect(self.address).await.is_err();
        eventually("the agent no longer listens", is_refused).await;
    }

    pub async fn called(&self, times: usize) {
        eventually(&format!("the agent has had {times} calls"), async || self.calls() >= times)
            .await;
    }
}

impl State {
    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let request = read_request(&mut stream).await?;
            self.requests.lock().unwrap().push(request.clone());
            let reply = (self.answer)(&request);
            for step in &reply.steps {
                if matches!(step, Step::Abort) {
                    return None;
                }
                if let Step::CloseWhenIdle(limit) = step {
                    let started = std::time::Instant::now();
                    tokio::time::timeout(*limit + Duration::from_millis(200), stream.fill_buf())
                        .await
                        .ok()?
                        .ok()
                        .filter(|_| started.elapsed() < *limit)?;
                } else if self.perform(step, &reply, &mut stream).await.is_none() {
                    self.hang_ups.fetch_add(1, Ordering::SeqCst);
                    return None;
                }
            }
            if reply.steps.iter().any(|step| matches!(step, Step::Head)) {
                stream.write_all(b"0\r\n\r\n").await.ok()?;
            }
        }
    }

    async fn perform(
        &self,
        step: &Step,
        reply: &Reply,
        stream: &mut BufReader<impl AsyncRead + AsyncWrite + Unpin>,
    ) -> Option<()> {
        let bytes = match step {
            Step::Whole(body) => {
                [reply.head(&format!("content-length: {}", body.len())), body.clone()].concat()
            }
            Step::Head => reply.head("transfer-encoding: chunked"),
            Step::Chunk(bytes) if bytes.is_empty() => return Some(()),
            Step::Chunk(bytes) => {
                [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
            }
            Step::Raw(bytes) => bytes.clone(),
            Step::Sleep(time) => {
                return tokio::time::timeout(*time, stream.fill_buf()).await.is_err().then_some(());
            }
            _ => {
                return tokio::select! {
                    permit = self.gate.acquire() => permit.ok().map(|permit| permit.forget()),
                    _ = stream.fill_buf() => None,
                };
            }
        };
        stream.write_all(&bytes).await.ok()?;
        stream.flush().await.ok()
    }
}

async fn read_request(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Received> {
    let first = read_line(stream).await?;
    let mut words = first.split(' ').map(str::to_owned);
    let mut request = Received {
        method: words.next()?,
        target: words.next()?,
        headers: HeaderMap::new(),
        body: Vec::new(),
    };
    while let Some((name, value)) = read_line(stream).await?.split_once(':') {
        request.headers.append(name.parse::<http::HeaderName>().ok()?, value.trim().parse().ok()?);
    }
    if request.header("transfer-encoding").is_none() {
        request.body.resize(
            request.header("content-length").map_or(Some(0), |length| length.parse().ok())?,
            0,
        );
        stream.read_exact(&mut request.body).await.ok()?;
        return Some(request);
    }
    loop {
        let size = u64::from_str_radix(&read_line(stream).await?, 16).ok()?;
        (&mut *stream).take(size).read_to_end(&mut request.body).await.ok()?;
        read_line(stream).await?;
        if size == 0 {
            return Some(request);
        }
    }
}

async fn read_line(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Option<String> {
    let mut line = String::new();
    (stream.read_line(&mut line).await.ok()? > 0).then(|| line.trim_end().to_owned())
}
