use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::Launch;

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

async fn printed() -> String {
    Launch::empty().output(&["schema"]).await.stdout
}

async fn complaints(yaml: &str) -> Vec<String> {
    let schema = serde_json::from_str(&printed().await).unwrap();
    let settings: Value = serde_saphyr::from_str(yaml).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    validator.iter_errors(&settings).map(|error| error.to_string()).collect()
}

#[tokio::test]
async fn the_schema_file_is_current() {
    assert!(
        fs::read_to_string(Path::new(CONFIG).join("schema.json")).unwrap() == printed().await,
        "the settings have changed; run `cargo run -q -- schema > config/schema.json`"
    );
}

#[tokio::test]
async fn every_example_fits_the_schema() {
    let folders = [Path::new(CONFIG).to_owned(), Path::new(CONFIG).join("examples")];
    let examples: Vec<_> = folders
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .collect();
    assert!(!examples.is_empty());
    for path in examples {
        let found = complaints(&fs::read_to_string(&path).unwrap()).await;
        assert!(found.is_empty(), "{}: {found:?}", path.display());
    }
}

#[tokio::test]
async fn the_schema_and_check_agree() {
    let good = "agent: { url: 'http://127.0.0.1:1' }\nskills: { a: { request: { path: /a }, reply: { message: '{{ raw }}' } } }\n";
    for (yaml, is_fine) in [
        (good.to_owned(), true),
        (format!("{good}version: 1.10\nlisten: 9000\nlimits: {{ tasks: 5 }}"), true),
        (format!("{good}auth: {{ tokens: {{ me: 12345678 }} }}"), true),
        (format!("{good}auth: none"), true),
        (format!("{good}auth: nobody"), false),
        (format!("{good}lisen: 9000"), false),
        (good.replace("message:", "mesage:"), false),
        (good.replace("path: /a", "path: 5"), false),
        (good.replace("request:", "preset: unheard-of, request:"), false),
        (good.replace("request:", "format: xml, request:"), false),
    ] {
        let checked = Launch::new(&yaml).output(&["check"]).await;
        assert_eq!(checked.code == Some(0), is_fine, "{yaml}\n{}", checked.stderr);
        let found = complaints(&yaml).await;
        assert_eq!(found.is_empty(), is_fine, "{yaml}\n{found:?}");
    }
}
