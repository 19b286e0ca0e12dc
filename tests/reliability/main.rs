//! The sidecar under faults and floods, and properties that hold for any input.

// These two read a process's memory and descriptors from /proc.
#[cfg(target_os = "linux")]
mod chaos;
#[cfg(target_os = "linux")]
mod floods;
mod histories;
mod parsers;
#[path = "../support/mod.rs"]
mod support;
mod text;

use proptest::test_runner::{Config, RngSeed};

/// A skill that takes a whole `reply`, or a stream of `delta`s.
#[cfg(target_os = "linux")]
const PLAIN_OR_STREAMED: &str = r#"
skills:
  chat:
    request: { body: { message: "{{ text }}" } }
    reply:
      - { when: body.reply, message: "{{ body.reply }}" }
      - append: "{{ body.delta }}"
      - { when: "raw == '[DONE]'", done: true }
"#;

/// The same cases in every run, unless `PROPTEST_RNG_SEED` says otherwise.
fn seeded(cases: u32) -> Config {
    let usual = Config::default();
    let rng_seed =
        if usual.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { usual.rng_seed };
    Config { cases, rng_seed, failure_persistence: None, ..usual }
}

/// A figure in KiB from the process's status, such as `VmRSS`.
#[cfg(target_os = "linux")]
fn kibibytes(sidecar: &support::Sidecar, figure: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", sidecar.pid())).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix(figure)?.split_whitespace().nth(1)?.parse().ok())
        .unwrap()
}

#[cfg(target_os = "linux")]
fn descriptors(sidecar: &support::Sidecar) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", sidecar.pid())).unwrap().count()
}
