use crate::support::{CHAT, Launch};

const AGENT: &str = "agent: { url: http://127.0.0.1:1 }";

async fn mistakes(launch: Launch) -> Vec<String> {
    let output = launch.output(&["check"]).await;
    assert_eq!(output.code, Some(1), "{}", output.stdout);
    output.stderr.lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_lines(found: &[String], expected: &[(&str, &str)]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (line, (place, advice)) in found.iter().zip(expected) {
        assert!(
            line.starts_with(place) && line.contains(advice),
            "wanted {place} and {advice} in {found:#?}"
        );
    }
}

#[tokio::test]
async fn one_run_shows_every_mistake_with_its_line_and_its_fix() {
    let yaml = r#"nmae: Typos
agent:
  url: localhost:8000
  timeout: 30
  headers: { Authorization: "Bearer {{ env.NOT_SET_ANYWHERE }}" }
skills:
  chat:
    request:
      method: PSOT
      body:
        a: "{{ txet }}"
        b: "{{ with.model }} {{ saved.id }}"
        c: "{{ body.reply }}"
        d: "{{ text | uper }}"
        e: "{{ text.upper() }}"
        f: "{{ text"
    reply:
      - mesage: "{{ body.reply }}"
      - when: status ==
        next: strat
      - done: yes
      - { fail: no, message: x }
limits: { body: lots }
"#;
    let expected = [
        (1, "write `name`"),
        (3, "starts with http://"),
        (4, "with its unit"),
        (5, "NOT_SET_ANYWHERE is not set"),
        (9, "write GET, POST"),
        (11, "write `text`"),
        (12, "no rule saves `id`"),
        (12, "has no `model`"),
        (13, "only in `reply`"),
        (14, "no filter `uper`"),
        (15, "use a filter"),
        (16, "not valid"),
        (18, "write `message`"),
        (19, "not a valid expression"),
        (20, "write `start`"),
        (21, "true or false"),
        (22, "two ways"),
        (23, "32MiB"),
    ];
    let places = expected.map(|(line, _)| format!("a2a-sidecar.yaml:{line}: "));
    let expected: Vec<_> =
        places.iter().zip(expected).map(|(place, (_, advice))| (place.as_str(), advice)).collect();
    assert_lines(&mistakes(Launch::new(yaml)).await, &expected);
}

#[tokio::test]
async fn what_is_missing_is_named() {
    assert_lines(
        &mistakes(Launch::new("")).await,
        &[("a2a-sidecar.yaml:1", "agent: { url:"), ("a2a-sidecar.yaml:1", "at least one skill")],
    );
    assert_lines(&mistakes(Launch::empty()).await, &[("cannot read a2a-sidecar.yaml", "init")]);
    let no_end = format!(
        "{AGENT}\nskills:\n  a:\n    request: {{}}\n    reply: {{ append: x }}\n  b:\n    description: x"
    );
    let expected = [
        ("a2a-sidecar.yaml:5", "no rule ends"),
        ("a2a-sidecar.yaml:6", "`reply` is missing"),
        ("a2a-sidecar.yaml:6", "`request` is missing"),
    ];
    assert_lines(&mistakes(Launch::new(&no_end)).await, &expected);
}

#[tokio::test]
async fn broken_yaml_gets_a_hint() {
    for (yaml, line, hint) in [
        ("skills:\n  a:\n    reply:\n      message: {{ body.reply }}\n", 4, "in quotes"),
        ("agent:\n\turl: x\n", 2, "not tabs"),
        ("name: a\nname: b\n", 2, "duplicate"),
        ("name: a\nstore: \"C:\\Users\\me\"\n", 2, "single quotes"),
    ] {
        assert_lines(
            &mistakes(Launch::new(yaml)).await,
            &[(&format!("a2a-sidecar.yaml:{line}:"), hint)],
        );
    }
    let latin1 = Launch::empty().file("a2a-sidecar.yaml", b"name: a\ndescription: caf\xe9\n");
    assert_lines(&mistakes(latin1).await, &[("a2a-sidecar.yaml:2", "save the file as UTF-8")]);
}

#[tokio::test]
async fn the_manifest_must_agree_with_the_skills() {
    let manifest = "project: { name: Bot, version: 1.10 }\ncapabilities:\n  provides:\n    - chat\n    - caht\na2a:\n  upstream_url: http://bot:8011/tasks\nunknown: fine\n";
    let launch =
        Launch::new(&format!("{AGENT}\nmanifest: sekuire.yml{CHAT}")).file("sekuire.yml", manifest);
    assert_lines(
        &mistakes(launch.clone()).await,
        &[("sekuire.yml:5", "write `chat`"), ("sekuire.yml:7", "ending in /a2a/tasks")],
    );

    let launch = launch
        .file("sekuire.yml", manifest.replace("    - caht\n", "").replace("/tasks", "/a2a/tasks"));
    let config =
        a2a_sidecar::config::Source::file(launch.path("a2a-sidecar.yaml"), Default::default())
            .load()
            .unwrap();
    assert_eq!((config.settings.name(), config.settings.version.as_deref()), ("Bot", Some("1.10")));
}

#[tokio::test]
async fn a_mistake_outside_the_file_names_its_variable_and_hides_secrets() {
    let launch = Launch::new(&format!("{AGENT}\nlimits: {{ body: '{{{{ env.KEY }}}}' }}{CHAT}"))
        .env("KEY", "sk-very-secret")
        .env("A2A_SIDECAR_AGENT__TIMEOUT", "soon");
    assert_lines(
        &mistakes(launch).await,
        &[("a2a-sidecar.yaml:2", "`[hidden]`"), ("A2A_SIDECAR_AGENT__TIMEOUT", "with its unit")],
    );
}

#[tokio::test]
async fn a_guard_that_would_be_off_unseen_is_a_mistake() {
    let with = |setting: &str| Launch::new(&format!("{setting}\n{AGENT}{CHAT}"));
    for nothing in ["auth:", "auth: '{{ env.NOT_SET_ANYWHERE | default(none) }}'"] {
        assert!(mistakes(with(nothing)).await[0].contains("no way to sign in"), "{nothing}");
    }
    let misspelt = with("").env("A2A_SIDECAR_AUTH__TOKEN__CI", "a-long-token");
    assert!(mistakes(misspelt).await[0].contains("write `tokens`"));
    let unused = with("auth: none\ntls: { cert: a.pem, key: a.key, client_ca: ca.pem }");
    assert!(mistakes(unused).await.iter().any(|line| line.contains("keeps nobody out")));
}

#[tokio::test]
async fn an_agent_without_a_name_cannot_use_redis() {
    let with = |setting: &str| {
        Launch::new(&format!("store: redis://127.0.0.1:1\n{setting}\n{AGENT}{CHAT}"))
            .file("sekuire.yml", "project: { name: Bot }")
    };
    for unnamed in ["", "name: ''"] {
        assert_lines(&mistakes(with(unnamed)).await, &[("a2a-sidecar.yaml:1", "set `name`")]);
    }
    for named in ["name: Bot", "manifest: sekuire.yml"] {
        assert_eq!(with(named).output(&["check"]).await.code, Some(0), "{named}");
    }
}

#[tokio::test]
async fn a_with_that_is_no_map_leaves_the_defaults_of_a_preset() {
    let skill = |keys: &str| Launch::new(&format!("{AGENT}\nskills:\n  a: {{ {keys} }}"));
    assert_eq!(skill("preset: langserve, with: ").output(&["check"]).await.stderr, "");
    for (with, advice) in [("", "needs `model`"), ("llama3", "keys and values")] {
        let found = mistakes(skill(&format!("preset: ollama, with: {with}"))).await;
        assert_lines(&found, &[("a2a-sidecar.yaml:3", advice)]);
    }
}

#[tokio::test]
async fn a_filter_that_would_unescape_more_than_its_own_value_is_a_mistake() {
    let with = |value: &str| {
        let request = format!(
            "request: {{ headers: {{ content-type: application/json }}, text: '[{{{{ {value} }}}}]' }}"
        );
        Launch::new(&format!("{AGENT}\nskills:\n  a:\n    {request}\n    reply: {{ message: x }}"))
    };
    for value in ["text or \"hi\" | tojson", "text ~ skill | safe"] {
        assert_lines(&mistakes(with(value)).await, &[("a2a-sidecar.yaml:4", "put brackets")]);
    }
    for value in ["(text or \"hi\") | tojson", "data.rows[0] | default(\"a b\") | tojson"] {
        assert_eq!(with(value).output(&["check"]).await.code, Some(0), "{value}");
    }
}
