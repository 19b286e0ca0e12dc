//! The real binary, in a folder of its own.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Agent, Answer, Call, eventually};

/// How to start the binary. A clone uses the same folder, and so the same files and store.
#[derive(Clone)]
pub struct Launch {
    folder: Arc<TempDir>,
    env: Vec<(String, String)>,
    args: Vec<String>,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Killed when it is dropped.
pub struct Sidecar {
    pub address: SocketAddr,
    pub launch: Launch,
    child: Child,
    logs: [PathBuf; 2],
}

impl Launch {
    /// An empty folder, and a free port.
    pub fn empty() -> Self {
        Self { folder: Arc::new(TempDir::new().unwrap()), env: Vec::new(), args: Vec::new() }
            .env("A2A_SIDECAR_LISTEN", "127.0.0.1:0")
    }

    pub fn new(yaml: &str) -> Self {
        Self::empty().file("a2a-sidecar.yaml", yaml)
    }

    /// Sets `agent.url`.
    pub fn agent(self, agent: &Agent) -> Self {
        self.env("A2A_SIDECAR_AGENT__URL", &agent.url)
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.retain(|(known, _)| known != name);
        self
    }

    /// In place of `run`.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args = args.iter().map(|&arg| arg.to_owned()).collect();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self) -> Command {
        let binary = std::env::var_os("SIDECAR_BIN");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_a2a-sidecar").into()));
        command.args(&self.args).args(self.args.is_empty().then_some("run"));
        command
            .current_dir(self.folder.path())
            .env_remove("RUST_LOG")
            .env("XDG_STATE_HOME", self.path("state"))
            .envs(self.env.clone())
            .stdin(Stdio::null());
        command
    }

    /// Runs a command that ends by itself.
    pub async fn output(&self, args: &[&str]) -> Output {
        let mut command = tokio::process::Command::from(self.clone().args(args).command());
        let output = tokio::time::timeout(super::PATIENCE, command.kill_on_drop(true).output())
            .await
            .expect("the command ends")
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub async fn start(&self) -> Sidecar {
        let run = rand::random::<u32>();
        let logs = ["out", "err"].map(|stream| self.path(&format!("{run}.{stream}")));
        let [stdout, stderr] = logs.each_ref().map(|path| fs::File::create(path).unwrap());
        let child = self.command().stdout(stdout).stderr(stderr).spawn().unwrap();
        let mut sidecar =
            Sidecar { address: ([127, 0, 0, 1], 0).into(), launch: self.clone(), child, logs };
        eventually("the sidecar listens", async || {
            assert!(
                sidecar.child.try_wait().unwrap().is_none(),
                "the sidecar ended: {}",
                sidecar.log()
            );
            !sidecar.logged("listening").is_empty()
        })
        .await;
        sidecar.address.set_port(
            sidecar.logged("listening")[0]["address"]
                .as_str()
                .unwrap()
                .parse::<SocketAddr>()
                .unwrap()
                .port(),
        );
        sidecar
    }
}

impl Sidecar {
    pub async fn start(agent: &Agent, yaml: &str) -> Self {
        Launch::new(yaml).agent(agent).start().await
    }

    pub fn call(&self, method: &str, target: &str) -> Call {
        Call::new(self.address, method, target)
    }

    pub async fn get(&self, target: &str) -> Answer {
        self.call("GET", target).send().await
    }

    /// A task for the platform route, not yet sent.
    pub fn posting(&self, task: Value) -> Call {
        self.call("POST", "/a2a/tasks").json(task)
    }

    pub async fn post(&self, task: Value) -> Answer {
        self.posting(task).send().await
    }

    pub async fn ask(&self, text: &str) -> Answer {
        self.post(json!({ "input": { "message": text } })).await
    }

    /// An A2A 1.0 JSON-RPC call, not yet sent.
    pub fn rpc(&self, method: &str, params: Value) -> Call {
        self.call("POST", "/")
            .header("a2a-version", "1.0")
            .json(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.logs[0]).unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.logs[1]).unwrap()).into_owned()
    }

    /// The log lines with this message.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        self.log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|line| line["message"] == message)
            .collect()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the sidecar has ended", async || !self.is_running()).await;
        self.child.wait().unwrap()
    }

    /// `kill -9`, and then the same launch on the same port.
    pub async fn crash_and_restart(self) -> Self {
        let launch = self.launch.clone().env("A2A_SIDECAR_LISTEN", &self.address.to_string());
        drop(self);
        launch.start().await
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the end of the sidecar's log:\n{}",
                log.lines()
                    .skip(log.lines().count().saturating_sub(20))
                    .collect::<Vec<_>>()
                    .join("\n")
            );
        }
    }
}
