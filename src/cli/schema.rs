use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Value, json};

use crate::config::{Settings, preset_names};
use crate::mapping::spec::Skill;

/// Print the JSON schema of the settings, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:
  a2a-sidecar schema > a2a-sidecar.schema.json

Then start the YAML file with this line:
  # yaml-language-server: $schema=a2a-sidecar.schema.json")]
pub(super) struct PrintSchema;

/// In draft 7, which every editor reads.
pub(super) fn text() -> String {
    let mut generator = SchemaSettings::draft07().into_generator();
    generator.subschema_for::<Skill>();
    let of_skills = generator.definitions().clone();
    let mut schema = generator.into_root_schema_for::<Settings>();
    schema.insert("title".into(), "a2a-sidecar".into());
    RecursiveTransform(allow_numbers).transform(&mut schema);
    let mut schema = schema.to_value();
    for (name, exact) in of_skills {
        schema["definitions"][name] = exact;
    }
    let mut presets: Vec<_> = preset_names().collect();
    presets.sort_unstable();
    schema["definitions"]["Skill"]["properties"]["preset"]["enum"] = json!(presets);
    format!("{schema:#}\n")
}

/// Outside `skills` a number is read as it is spelled, so `version: 1.0` is good text.
fn allow_numbers(schema: &mut Schema) {
    let Some(types) = schema.get_mut("type") else { return };
    if *types == "string" {
        *types = json!(["string"]);
    }
    if let Value::Array(types) = types
        && types.contains(&"string".into())
    {
        types.retain(|name| name != "integer");
        types.insert(1, "number".into());
    }
}
