//! `init`.

use model::{
    Error, Seed,
    text::{clipped, printable},
};
use serde_json::{Map, Value, json};

use super::{
    Status, print,
    provider_args::{self, KnownProvider, ProviderArgs},
    shared::{Out, conclude},
};
use crate::analyses::provider_schema::{
    self, Properties,
    sample::{self, Fill, REVISION},
};

/// Unless `--type` names them.
const MOST_TYPES: usize = 1;
/// Of the optional inputs and settings, how many are shown in comments.
const MOST_HINTS: usize = 15;

const ENDING: &str = "\
steps:
  - preview
  - up
  # Nothing has changed, so a diff here is a perpetual-diff.
  - up
  - up:
      set: {revision: 2}
  - destroy
";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress init --provider kubernetes --type ConfigMap --out stress")]
pub struct Args {
    #[command(flatten)]
    provider: ProviderArgs,
    #[command(flatten)]
    out: Out,
}

pub fn run(Args { provider, out }: Args) -> Result<Status, Error> {
    let mut runner = out.runner()?;
    let Some(known) = provider.read_schema(&mut runner)? else { return conclude(&mut runner) };
    let mut limits = json!({});
    provider.limits.add_to(&mut limits);
    let text = scenario(&known, Seed::new(provider.seed)) + &entries(&limits, 0);
    let file = provider_args::save(runner.path(), "scenario", &text)?;
    let (file, types) = (file.display(), printable(&known.chosen(MOST_TYPES).join(", ")));
    print(&format!("Wrote {file}, with {types}.\nRun it with: pulumi-stress run {file}\n"))?;
    Ok(Status::Pass)
}

fn scenario(known: &KnownProvider, seed: Seed) -> String {
    let KnownProvider { package, name, .. } = known;
    let mut text = String::from(
        "# Made from the provider's schema. The inputs have the right types, but the provider may want more of them.\n",
    );
    text += &yaml::to_string(&json!({"version": 1, "name": name}));
    text += &format!(
        "variables:\n  # Try --set copies=1000. An input that must be unique then needs ${{index}} in it.\n  copies: 1\n  {REVISION}: 1\n"
    );

    let mut keys = known.publishable(&json!({"providers": {name: known.keys}}))["providers"][name].take();
    let config = keys.as_object_mut().and_then(|keys| keys.shift_remove("config")).unwrap_or_else(|| json!({}));
    text += &format!("providers:\n{}", heading(name, 2));
    text += &entries(&keys, 4);
    if keys["inherit_env"].is_null() {
        text += "    # It gets none of your environment, and so none of your credentials, unless you name them here.\n";
        text += "    # inherit_env: []\n";
    }
    text += "    config:\n";
    text += &described(known, &package.config.variables, &package.config.required, &config, seed);

    text += "resources:\n";
    let mut names = Map::from_iter([("copies".to_owned(), Value::Null)]);
    for token in known.chosen(MOST_TYPES) {
        let (resource, name) =
            (&package.resources[token], sample::resource_name(token, |name| names.contains_key(name)));
        let mut inputs = package.sample(token, Fill::Typical, seed.with(&name));
        provider_schema::merge(&mut inputs, &known.publishable(&json!({"properties": known.inputs}))["properties"]);
        text += &comment(&resource.description, 2);
        text += &heading(&name, 2);
        text += &entries(&json!({"type": token, "count": "${copies}"}), 4);
        text += "    properties:\n";
        text += &described(known, &resource.input_properties, &resource.required_inputs, &inputs, seed);
        names.insert(name, Value::Null);
    }
    text + ENDING
}

/// The `values`, each under its description, and then other properties as comments.
fn described(
    known: &KnownProvider,
    properties: &Properties,
    required: &[String],
    values: &Value,
    seed: Seed,
) -> String {
    let mut text = String::new();
    for (key, value) in values.as_object().into_iter().flatten() {
        text += &comment(properties.get(key).map_or("", |property| &property.description), 6);
        text += &entries(&json!({key: value}), 6);
    }
    let mut others: Vec<_> =
        properties.iter().filter(|(key, property)| values.get(key).is_none() && !property.is_constant()).collect();
    others.sort_by_key(|(key, _)| !required.contains(key));
    for (key, property) in others.iter().take(MOST_HINTS) {
        let example = clipped(&known.package.example(key, property, seed).to_string(), 200);
        let need = if required.contains(key) { "Required. " } else { "" };
        let about = format!("{need}{}", summary(&property.description));
        text += &comment_line(format!("{key}: {example}  # {about}").trim_end_matches([' ', '#']), 6);
    }
    if others.len() > MOST_HINTS {
        text += &comment_line(&format!("The schema has {} more.", others.len() - MOST_HINTS), 6);
    }
    text
}

fn heading(key: &str, indent: usize) -> String {
    entries(&json!({key: null}), indent).replace(": null\n", ":\n")
}

fn entries(map: &Value, indent: usize) -> String {
    let text = if *map == json!({}) { String::new() } else { yaml::to_string(map) };
    text.lines().map(|line| format!("{:indent$}{line}\n", "")).collect()
}

/// The first sentence.
fn summary(description: &str) -> String {
    let line = description.trim().lines().next().unwrap_or_default();
    clipped(line.split_inclusive(". ").next().unwrap_or_default().trim(), 100)
}

fn comment(description: &str, indent: usize) -> String {
    let text = summary(description);
    if text.is_empty() { text } else { comment_line(&text, indent) }
}

/// Whatever a schema says stays inside the comment.
fn comment_line(text: &str, indent: usize) -> String {
    let breaks = ['\n', '\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'];
    format!("{:indent$}# {}\n", "", printable(text).replace(breaks, " "))
}
