mod agent;

use std::net::Ipv4Addr;
use std::process::ExitCode;

use super::Error;
use super::inspect::InspectorPort;
use super::run::{Sidecar, listen};
use crate::config::{Flags, Source};

const MAPPING: &str = include_str!("../../config/demo.yaml");

const SAMPLE: &str = "Bees carry pollen between flowers. The weather was mild. Without bees and their pollen, many flowers would bear no fruit. Lunch is at noon.";

/// Start a small built-in agent with the sidecar in front of it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  a2a-sidecar demo --listen 127.0.0.1:9000")]
pub(super) struct Demo {
    /// Where to listen [default: 127.0.0.1:8011]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    port: InspectorPort,
}

impl Demo {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        let listener = listen((Ipv4Addr::LOCALHOST, 0).into())?;
        let agent_url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(agent::serve(listener));
        let mapping = MAPPING.replace("http://127.0.0.1:8000", &agent_url);
        let flags =
            Flags { agent: Some(agent_url.clone()), listen: self.listen, ..Flags::default() };
        let sidecar =
            Sidecar::start(Source::text("demo", mapping.clone(), flags), Some(self.port)).await?;
        println!(
            "\nAn agent that knows nothing of A2A is at {agent_url}. This is all that the sidecar is told:\n"
        );
        mapping.lines().for_each(|line| println!("    {line}"));
        println!("\nSend it a task:\n");
        println!(
            "    curl http://{}/a2a/tasks -d '{{\"type\": \"summarize\", \"input\": {{\"message\": \"{SAMPLE}\"}}}}'\n",
            sidecar.address
        );
        println!("Or over A2A:\n\n    a2a-sidecar send --url {} \"{SAMPLE}\"\n", sidecar.address);
        sidecar.inspector.iter().for_each(|url| println!("The inspector is at {url}\n"));
        sidecar.serve().await
    }
}
